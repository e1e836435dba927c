//! Copies of a VM: what a clone inherits, new disks for a clone or a restore, and replicas.

use super::{NewDisk, World, new_mac, new_uuid};
use crate::grammar::{self, Nic, bus};
use crate::{Result, Vm, VmConfig, Volume};

impl World {
    /// A source's config as its clone gets it: with a new identity, and without unused disks.
    pub fn inherited_config(&mut self, source: u32, config: &VmConfig) -> VmConfig {
        let mut config = config.clone();
        config.retain(|key, _| key != "template" && bus(key) != "unused");
        for (_, value) in config.iter_mut().filter(|(key, _)| bus(key) == "net") {
            let mac = Some(new_mac(self.next_serial()));
            *value = Nic {
                mac,
                ..Nic::parse(value)
            }
            .to_string();
        }
        let smbios = config.remove("smbios1").unwrap_or_default();
        let kept = smbios
            .split(',')
            .filter(|part| !part.is_empty() && !part.starts_with("uuid="));
        let kept: String = kept.map(|part| format!(",{part}")).collect();
        config.insert("smbios1".into(), format!("uuid={}{kept}", new_uuid()));
        config
            .entry("vmgenid".into())
            .and_modify(|id| *id = new_uuid());
        let name = config.remove("name").unwrap_or_else(|| source.to_string());
        config.insert("name".into(), format!("Copy-of-VM-{name}"));
        config
    }

    /// Gives a VM this config, with a whole copy of its own of each of these disks.
    pub fn fill_with_copies(
        &mut self,
        vmid: u32,
        mut config: VmConfig,
        disks: &[Volume],
    ) -> Result<()> {
        let host = self.vm(vmid)?.host.clone();
        for (key, mut drive) in grammar::drives(&config.clone()) {
            if let Some(disk) = disks.iter().find(|disk| disk.volid == drive.file) {
                drive.file = self.allocate(
                    &host,
                    &NewDisk {
                        vmid,
                        ..NewDisk::like(disk)
                    },
                    None,
                )?;
                config.insert(key.into(), drive.to_string());
            }
        }
        self.vm_mut(vmid)?.config = config;
        Ok(())
    }

    /// The disks that a replication job copies.
    pub fn replicated_volumes(&self, vm: &Vm) -> Vec<Volume> {
        let mut volumes = self.owned_volumes(vm);
        volumes.retain(|volume| volume.host.is_some());
        volumes
    }
}
