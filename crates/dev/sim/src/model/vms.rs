//! The list of guests: finding, adding, moving and removing them.
//!
//! Every change goes through a method that marks the VM for the next statistics.

use super::{NewDisk, World};
use crate::config::GIB;
use crate::error::{ensure, error};
use crate::grammar::{self, Drive, Nic, split_list};
use crate::{Result, StorageKind, Vm, VmSpec, Volume};

pub fn new_uuid() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// A MAC address with Proxmox's prefix, different for each serial number.
pub fn new_mac(serial: u64) -> String {
    let [.., a, b, c] = serial.wrapping_mul(0x9E_3779).to_be_bytes();
    format!("BC:24:11:{a:02X}:{b:02X}:{c:02X}")
}

pub fn check_unlocked(vm: &Vm) -> Result<()> {
    vm.get("lock")
        .map_or(Ok(()), |lock| Err(error!("VM is locked ({lock})")))
}

pub fn check_protection(vm: &Vm, refusal: &str) -> Result<()> {
    ensure!(
        vm.get("protection") != Some("1"),
        "{refusal} - protection mode enabled"
    );
    Ok(())
}

impl World {
    pub fn vms(&self) -> impl Iterator<Item = &Vm> {
        self.vms.values()
    }

    /// Any guest, wherever it is.
    pub fn vm(&self, vmid: u32) -> Result<&Vm> {
        self.vms
            .get(&vmid)
            .ok_or_else(|| error!("no such VM ('{vmid}')"))
    }

    pub fn vm_mut(&mut self, vmid: u32) -> Result<&mut Vm> {
        self.statistics.changed.insert(vmid);
        self.vms
            .get_mut(&vmid)
            .ok_or_else(|| error!("no such VM ('{vmid}')"))
    }

    /// A QEMU VM whose config is on this host.
    pub fn qemu(&self, host: &str, vmid: u32) -> Result<&Vm> {
        let vm = self
            .vms
            .get(&vmid)
            .filter(|vm| vm.host == host && !vm.container);
        vm.ok_or_else(|| {
            error!("Configuration file 'nodes/{host}/qemu-server/{vmid}.conf' does not exist")
        })
    }

    /// The same, with the words of `assert_config_exists_on_node`.
    pub fn qemu_on_node(&self, host: &str, vmid: u32) -> Result<&Vm> {
        self.qemu(host, vmid)
            .map_err(|_| error!("unable to find configuration file for VM {vmid} on node '{host}'"))
    }

    pub fn qemu_mut(&mut self, host: &str, vmid: u32) -> Result<&mut Vm> {
        self.qemu(host, vmid)?;
        self.vm_mut(vmid)
    }

    /// Takes a VMID, and returns the new guest's incarnation.
    pub fn insert_vm(&mut self, mut vm: Vm) -> Result<u64> {
        if let Some(other) = self.vms.get(&vm.vmid) {
            let kind = if other.container { "CT" } else { "VM" };
            return Err(error!(
                "{kind} {} already exists on node '{}'",
                vm.vmid, other.host
            ));
        }
        let incarnation = self.next_serial();
        vm.incarnation = incarnation;
        self.statistics.changed.insert(vm.vmid);
        self.vms.insert(vm.vmid, vm);
        Ok(incarnation)
    }

    /// Removes a config, and the firewall and the ACL entries for it. Its disks stay.
    pub fn remove_config(&mut self, vmid: u32) {
        self.power_off(vmid);
        self.statistics.changed.insert(vmid);
        if let Some(vm) = self.vms.remove(&vmid) {
            self.ha.states.remove(&vm.sid());
            self.destroyed.push(vm);
        }
        self.firewalls.guests.remove(&vmid);
        for token in self.tokens.values_mut() {
            token.acl.remove(&format!("/vms/{vmid}"));
        }
    }

    /// The disks that a VM names and owns; never an ISO, nor another VM's disk.
    pub fn owned_volumes(&self, vm: &Vm) -> Vec<Volume> {
        let ids = vm.volume_ids();
        let volumes = ids
            .iter()
            .filter_map(|volid| self.volume(&vm.host, volid).ok());
        volumes
            .filter(|volume| volume.vmid == Some(vm.vmid))
            .cloned()
            .collect()
    }

    /// Takes a VM out of HA and its rules. A rule without members goes too. Release 9.0 leaves
    /// the rules as they are.
    pub fn purge_from_ha(&mut self, sid: &str) {
        self.ha.resources.remove(sid);
        if self.is_older_than([9, 1]) {
            return;
        }
        self.ha.rules.retain(|_, rule| {
            let members = rule.entry("resources".into()).or_default();
            *members = Vec::from_iter(split_list(members).filter(|m| *m != sid)).join(",");
            !members.is_empty()
        });
    }

    /// Points the drives that name one volume at another.
    pub fn replace_volume(&mut self, vmid: u32, old: &str, new: &str) -> Result<()> {
        let config = &mut self.vm_mut(vmid)?.config;
        for (key, mut drive) in grammar::drives(&config.clone()).filter(|(_, d)| d.file == old) {
            drive.file = new.into();
            config.insert(key.into(), drive.to_string());
        }
        Ok(())
    }

    /// Marks a VM as a template, and turns its disks into base volumes where possible.
    pub fn make_template(&mut self, vmid: u32) -> Result<()> {
        let vm = self.vm_mut(vmid)?;
        vm.config.insert("template".into(), "1".into());
        let vm = vm.clone();
        for mut volume in self.owned_volumes(&vm) {
            let thick = self.storage(volume.storage())?.kind == StorageKind::Lvm;
            let base = volume
                .volid
                .replace(&format!("vm-{vmid}-disk"), &format!("base-{vmid}-disk"));
            if !thick {
                self.remove_volume(&vm.host, &volume.volid);
                self.replace_volume(vmid, &volume.volid, &base)?;
                volume.volid = base;
                self.put_volume(&vm.host, volume);
            }
        }
        Ok(())
    }

    /// Moves a guest at once, with its local disks.
    pub fn relocate(&mut self, vmid: u32, target: &str) -> Result<()> {
        self.host(target)?;
        let vm = self.vm(vmid)?.clone();
        let local = self
            .owned_volumes(&vm)
            .into_iter()
            .filter(|volume| volume.host.is_some());
        let local: Vec<_> = local.collect();
        for volume in &local {
            self.storage_on(target, volume.storage())?;
        }
        for volume in local {
            self.remove_volume(&vm.host, &volume.volid);
            self.put_volume(target, volume);
        }
        self.vm_mut(vmid)?.host = target.into();
        Ok(())
    }

    /// Puts a guest in place as [`VmSpec`] describes.
    pub fn provision(&mut self, spec: VmSpec) -> Result<()> {
        let VmSpec {
            vmid,
            host,
            mut config,
            running,
            container,
            pool,
            snapshots,
        } = spec;
        self.host(&host)?;
        for (_, drive) in grammar::drives(&config) {
            drive
                .storage()
                .map(|storage| self.storage_on(&host, storage))
                .transpose()?;
        }
        self.pools.extend(pool.clone());
        self.insert_vm(Vm {
            vmid,
            host: host.clone(),
            running,
            container,
            pool,
            ..Vm::default()
        })?;
        for (key, value) in &mut config {
            *value = self.provision_value(&host, vmid, key, value)?;
        }
        if !container {
            config
                .entry("smbios1".into())
                .or_insert_with(|| format!("uuid={}", new_uuid()));
            config.entry("vmgenid".into()).or_insert_with(new_uuid);
        }
        self.vm_mut(vmid)?.config = config;
        if self.vm(vmid)?.is_template() {
            self.make_template(vmid)?;
        }
        let vm = self.vm_mut(vmid)?;
        vm.snapshots = snapshots
            .into_iter()
            .map(|name| (name, vm.config.clone()))
            .collect();
        Ok(())
    }

    /// Completes one value as [`VmSpec`] describes.
    pub fn provision_value(
        &mut self,
        host: &str,
        vmid: u32,
        key: &str,
        value: &str,
    ) -> Result<String> {
        if grammar::bus(key) == "net" {
            let mut nic = Nic::parse(value);
            nic.mac.get_or_insert_with(|| new_mac(self.next_serial()));
            return Ok(nic.to_string());
        }
        if !grammar::is_drive(key) && grammar::bus(key) != "unused" {
            return Ok(value.into());
        }
        let mut drive = Drive::parse(value);
        if let Some(disk) = NewDisk::asked_by(&drive, vmid) {
            drive.file = self.allocate(
                host,
                &NewDisk {
                    bootable: true,
                    ..disk.clone()
                },
                None,
            )?;
            if disk.cloudinit {
                drive.options.insert("media".into(), "cdrom".into());
            } else {
                drive.set_size(disk.size);
            }
        } else if drive.storage().is_some()
            && !drive.is_removable()
            && self.volume(host, &drive.file).is_err()
        {
            let size = drive.size().unwrap_or(if drive.is_cloudinit() {
                4 << 20
            } else {
                8 * GIB
            });
            let vmid = owner(&drive.file).unwrap_or(vmid);
            let disk = NewDisk {
                vmid,
                size,
                bootable: true,
                ..NewDisk::default()
            };
            self.put_volume(host, disk.volume(&drive.file));
        }
        Ok(drive.to_string())
    }
}

/// The VMID in a disk's name.
fn owner(volid: &str) -> Option<u32> {
    let name = volid.rsplit([':', '/']).next()?;
    let digits = match name.strip_prefix("pm-") {
        Some(rest) => rest.rsplit('_').next(),
        None => name.split('-').nth(1),
    };
    digits?.parse().ok()
}
