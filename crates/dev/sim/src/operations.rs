//! An administrator's larger operations: clones, backups, restores, migrations, hibernation
//! and replication. Those that hold a lock last until the test ends them.

use crate::error::{ensure, error};
use crate::grammar::{self, bus};
use crate::model::{NewDisk, ROOT, World, check_unlocked, new_uuid};
use crate::{ReplicationJob, Result, Sim, StorageKind, Vm, VmConfig, Volume};

/// A VM as a backup holds it. It outlives the VM.
#[derive(Clone, Debug)]
pub struct Archive {
    config: VmConfig,
    disks: Vec<Volume>,
}

type Ending = Box<dyn FnOnce(&mut World) -> Result<()> + Send + Sync>;

/// A task of `root@pam` that holds a VM's lock. If it is dropped, it runs for ever.
pub struct Operation {
    sim: Sim,
    task: usize,
    ending: Ending,
}

impl Operation {
    /// Ends it well. This fails if its host has gone down meanwhile.
    pub fn finish(self) -> Result<()> {
        let mut world = self.sim.cluster.world();
        ensure!(
            world.active_tasks.contains_key(&self.task),
            "the task was killed"
        );
        let outcome = (self.ending)(&mut world);
        let status = outcome
            .as_ref()
            .map_or_else(ToString::to_string, |()| "OK".into());
        world.end_task(self.task, &status);
        outcome
    }

    /// Kills its worker, which leaves the lock behind.
    pub fn kill(self) {
        self.sim.cluster.world().kill_task(self.task);
    }
}

impl Sim {
    /// Makes a full clone on the source's host, as `qm clone` does. It has a new SMBIOS UUID and
    /// new MAC addresses, and the source's notes, tags and attached ISOs.
    pub fn clone_vm(&self, source: u32, vmid: u32) -> Result<()> {
        let mut world = self.cluster.world();
        let original = world.vm(source)?.clone();
        check_unlocked(&original)?;
        let config = world.inherited_config(source, &original.config);
        let disks = world.owned_volumes(&original);
        world.insert_vm(Vm {
            vmid,
            host: original.host,
            cloned_from: Some(source),
            ..Vm::default()
        })?;
        world.firewalls.inherit(source, vmid);
        world.fill_with_copies(vmid, config, &disks)
    }

    /// What a backup of a VM would hold now.
    pub fn archive(&self, vmid: u32) -> Result<Archive> {
        let world = self.cluster.world();
        let vm = world.vm(vmid)?;
        let mut config = vm.config.clone();
        config.retain(|key, _| key != "lock" && key != "vmstate" && bus(key) != "unused");
        Ok(Archive {
            config,
            disks: world.owned_volumes(vm),
        })
    }

    /// Restores to a free VMID, with the SMBIOS UUID, MAC addresses, notes and tags that were saved.
    pub fn restore(&self, archive: &Archive, vmid: u32, host: &str) -> Result<()> {
        self.begin_restore(archive, vmid, host)?.finish()
    }

    /// The same, but until it is finished there is a `qmrestore` task, and a config with
    /// nothing but `lock: create`.
    pub fn begin_restore(&self, archive: &Archive, vmid: u32, host: &str) -> Result<Operation> {
        let mut world = self.cluster.world();
        world.host(host)?;
        world.insert_vm(Vm {
            vmid,
            host: host.into(),
            config: [("lock".into(), "create".into())].into(),
            ..Vm::default()
        })?;
        let Archive { mut config, disks } = archive.clone();
        config
            .entry("vmgenid".into())
            .and_modify(|id| *id = new_uuid());
        self.begin(
            &mut world,
            host,
            "qmrestore",
            vmid.to_string(),
            move |world| world.fill_with_copies(vmid, config, &disks),
        )
    }

    /// Sets `lock: backup`. A VM that is off gets a paused process meanwhile. The `vzdump` task
    /// names no VMID, like that of any job for several guests.
    pub fn begin_backup(&self, vmid: u32) -> Result<Operation> {
        let mut world = self.cluster.world();
        let vm = world.vm_mut(vmid)?;
        check_unlocked(vm)?;
        vm.config.insert("lock".into(), "backup".into());
        vm.prelaunch = !vm.running;
        let host = vm.host.clone();
        self.begin(&mut world, &host, "vzdump", String::new(), move |world| {
            world.vm_mut(vmid)?.prelaunch = false;
            unlock(world, vmid)
        })
    }

    /// Puts a migration into its last phase: the VM is on the target with `lock: migrate`,
    /// while the `qmigrate` task runs on the source.
    pub fn begin_migration(&self, vmid: u32, target: &str) -> Result<Operation> {
        let source = self.cluster.world().vm(vmid)?.host.clone();
        self.migrate(vmid, target)?;
        self.lock(vmid, "migrate")?;
        let mut world = self.cluster.world();
        self.begin(
            &mut world,
            &source,
            "qmigrate",
            vmid.to_string(),
            move |world| unlock(world, vmid),
        )
    }

    /// Saves a running VM's memory beside its first disk, and stops it with `lock: suspended`.
    pub fn hibernate(&self, vmid: u32) -> Result<()> {
        let mut world = self.cluster.world();
        let vm = world.vm(vmid)?.clone();
        check_unlocked(&vm)?;
        ensure!(vm.running, "VM {vmid} not running");
        let first = world.owned_volumes(&vm).into_iter().next();
        let first = first.ok_or_else(|| error!("VM {vmid} has no storage for its state"))?;
        let name = format!("vm-{vmid}-state-suspend-2025-01-01");
        let volid = match world.storage(first.storage())? {
            storage if storage.kind.holds_files() => format!("{}:{vmid}/{name}.raw", storage.name),
            storage => format!("{}:{name}", storage.name),
        };
        let size = (2 * grammar::memory_mib(&vm.config) + 500) << 20;
        world.put_volume(
            &vm.host,
            NewDisk {
                vmid,
                size,
                ..NewDisk::default()
            }
            .volume(&volid),
        );
        world.power_off(vmid);
        let saved = [
            ("lock", "suspended"),
            ("runningcpu", "kvm64,enforce"),
            ("runningmachine", "pc-i440fx-9.2+pve0"),
            ("vmstate", &volid),
        ];
        world
            .vm_mut(vmid)?
            .config
            .extend(saved.map(|(key, value)| (key.into(), value.into())));
        Ok(())
    }

    /// Adds a replication job that has run once, and returns its ID. The VM's local disks
    /// must be on ZFS.
    pub fn replicate(&self, vmid: u32, target: &str) -> Result<String> {
        let mut world = self.cluster.world();
        let vm = world.vm(vmid)?;
        world.host(target)?;
        ensure!(vm.host != target, "Source and target must not be identical");
        let volumes = world.replicated_volumes(vm);
        ensure!(!volumes.is_empty(), "No replicatable volumes found");
        for volume in &volumes {
            ensure!(
                world.storage_on(target, volume.storage())?.kind == StorageKind::ZfsPool,
                "missing replicate feature on volume '{}'",
                volume.volid
            );
        }
        for volume in volumes {
            world.put_volume(
                target,
                Volume {
                    made_by: None,
                    ..volume
                },
            );
        }
        let mut ids = (0..).map(|number: u32| format!("{vmid}-{number}"));
        let id = ids
            .find(|id| !world.replication.contains_key(id))
            .unwrap_or_default();
        let job = ReplicationJob {
            guest: vmid,
            target: target.into(),
            remove_job: None,
        };
        world.replication.insert(id.clone(), job);
        Ok(id)
    }

    fn begin(
        &self,
        world: &mut World,
        host: &str,
        kind: &'static str,
        id: String,
        ending: impl FnOnce(&mut World) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Operation> {
        let (task, ..) = world.begin_task(host, ROOT, kind, id)?;
        Ok(Operation {
            sim: self.clone(),
            task,
            ending: Box::new(ending),
        })
    }
}

fn unlock(world: &mut World, vmid: u32) -> Result<()> {
    world.vm_mut(vmid)?.config.remove("lock");
    Ok(())
}
