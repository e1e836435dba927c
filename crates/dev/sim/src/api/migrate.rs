//! Migrating a VM, after `migrate_vm` and `QemuMigrate.pm`.
//!
//! The VM is locked throughout, at the end on its target. Local disks are copied and the config moves last, so a
//! failure leaves the VM whole on its source.

use std::sync::Arc;

use serde_json::Value;

use super::route::{Route, post};
use super::{Call, ha_manager};
use crate::error::{ensure, error};
use crate::grammar::types::{COUNT, NODE, TEXT, Type};
use crate::grammar::{self, split_list};
use crate::job::Job;
use crate::locks::FILE_LOCK_WAIT;
use crate::model::{NewDisk, World, check_unlocked, mappings};
use crate::{Error, Result, Vm, Volume};

const STORAGE_PAIR: Type = Type::Format(
    "entry '{}' contains invalid ID",
    "1|[a-zA-Z][a-zA-Z0-9_.-]+(:[a-zA-Z][a-zA-Z0-9_.-]+)?",
);

pub fn routes() -> Vec<Route> {
    let route = post("/nodes/{node}/qemu/{vmid}/migrate", migrate).needs_on_vm(&["VM.Migrate"]);
    vec![
        route
            .takes_since_9(&[("with-conntrack-state?", Type::Bool)])
            .takes(&[
                ("target", NODE),
                ("bwlimit?", COUNT),
                ("migration_network?", TEXT),
                ("migration_type?", Type::OneOf("secure|insecure")),
                ("online?", Type::Bool),
                ("targetstorage?", Type::List(&STORAGE_PAIR)),
                ("with-local-disks?", Type::Bool),
            ]),
    ]
}

/// Why a CD drive keeps a VM on its host.
fn local_medium(world: &World, vm: &Vm) -> Option<String> {
    let mut drives = grammar::drives(&vm.config).filter(|(_, drive)| drive.is_removable());
    drives.find_map(|(_, drive)| match drive.storage() {
        Some(name) if !world.is_shared(name) => Some(format!(
            "can't migrate local disk '{}': local cdrom image",
            drive.file
        )),
        _ => (drive.file == "cdrom").then(|| "can't migrate local cdrom drive".into()),
    })
}

fn check_devices(world: &World, vm: &Vm, target: &str) -> Result<()> {
    let local = vm
        .config
        .iter()
        .filter(|(key, value)| grammar::is_host_device(key, value));
    let local = Vec::from_iter(local.map(|(key, _)| key.as_str())).join(", ");
    ensure!(
        local.is_empty(),
        "can't migrate VM which uses local devices: {local}"
    );
    let missing = mappings(vm).filter(|(_, mapping)| world.mapped_devices(target, *mapping) == 0);
    let missing = Vec::from_iter(missing.map(|(key, _)| key)).join(", ");
    ensure!(
        missing.is_empty(),
        "can't migrate to '{target}': missing mapped devices {missing}"
    );
    let in_use = mappings(vm).filter(|_| vm.running);
    let in_use = Vec::from_iter(in_use.map(|(key, (_, name))| format!("{key}:{name}"))).join(", ");
    ensure!(
        in_use.is_empty(),
        "can't live migrate running VM which uses following mapped devices: {in_use}"
    );
    Ok(())
}

/// Fails if a device or a medium keeps a VM from a host.
pub fn check_movable(world: &World, vm: &Vm, target: &str) -> Result<()> {
    check_devices(world, vm, target)?;
    local_medium(world, vm).map_or(Ok(()), |why| Err(Error::new(why)))
}

/// Where `targetstorage` sends the local volumes of a storage.
fn mapped<'a>(call: &'a Call, storage: &'a str) -> &'a str {
    let entries = || split_list(call.text("targetstorage"));
    let paired = entries().find_map(|entry| entry.strip_prefix(storage)?.strip_prefix(':'));
    paired
        .or_else(|| entries().find(|entry| !entry.contains(':') && *entry != "1"))
        .unwrap_or(storage)
}

fn check(call: &Call, world: &World) -> Result<Vm> {
    let target = call.text("target");
    if target == call.host {
        return Err(Error::param("target", "target is local node."));
    }
    world.check_quorum(&call.host)?;
    world.host(target)?;
    let vm = world.qemu(&call.host, call.vmid())?;
    check_unlocked(vm)?;
    ensure!(
        !vm.running || call.flag("online"),
        "can't migrate running VM without --online"
    );
    for entry in split_list(call.text("targetstorage")).filter(|entry| *entry != "1") {
        let name = entry.rsplit(':').next().unwrap_or_default();
        call.require_on_vm(world, vm.vmid, &["VM.Config.Disk"])?;
        let storage = world.storage_on(target, name)?;
        call.require_on_storage(world, name, &["Datastore.AllocateSpace"])?;
        ensure!(
            storage.content.contains("images"),
            "storage '{name}' does not support vm images"
        );
    }
    for volume in world.owned_volumes(vm) {
        let name = volume.storage();
        world.storage_on(
            target,
            if world.is_shared(name) {
                name
            } else {
                mapped(call, name)
            },
        )?;
    }
    Ok(vm.clone())
}

fn migrate(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    let vmid = check(call, world)?.vmid;
    if !ha_manager::manages(world, vmid) {
        return Job::fork(call, world, "qmigrate", vmid, work);
    }
    Job::fork(call, world, "hamigrate", vmid, |job| async move {
        let target = job.call.text("target").to_owned();
        ha_manager::check_command(&job.world(), vmid, &format!("migrate vm:{vmid} {target}"))?;
        ha_manager::later(&job.cluster, job.timings.ha_reaction, move |world| {
            check_movable(world, world.vm(vmid)?, &target)?;
            world.relocate(vmid, &target)
        });
        Ok(())
    })
}

/// Why each volume that cannot move cannot.
fn obstacles(call: &Call, world: &World, vm: &Vm, local: &[Volume]) -> Vec<String> {
    let iso = local_medium(world, vm);
    let disks = local.iter().filter_map(|volume| {
        let volid = &volume.volid;
        if let Some(base) = volume.needed_base() {
            return Some(format!(
                "can't migrate '{volid}' as it's a clone of '{base}'"
            ));
        }
        let refused = vm.running && !call.flag("with-local-disks") && !volid.contains("-cloudinit");
        refused.then(|| {
            format!(
                "can't migrate local disk '{volid}': can't live migrate attached local disks \
                 without with-local-disks option"
            )
        })
    });
    iso.into_iter().chain(disks).collect()
}

/// The exit status is always the same, and the cause is only in the log.
fn aborted(job: &Job, mut cause: Error) -> Error {
    let stamp = job.cluster.clock.stamp();
    cause.log.push(format!(
        "ERROR: migration aborted (duration 00:00:01): {cause}"
    ));
    let lines = cause.log.iter().map(|line| format!("{stamp} {line}"));
    lines.fold(error!("migration aborted"), Error::logging)
}

async fn work(job: Arc<Job>) -> Result<()> {
    let (call, vmid) = (&job.call, job.call.vmid());
    let target = call.text("target");
    let _lock = job.lock_vm(vmid, FILE_LOCK_WAIT).await?;
    let (vm, local, obstacles) = {
        let mut world = job.world();
        let vm = check(call, &world)?;
        check_devices(&world, &vm, target).map_err(|why| aborted(&job, why))?;
        if let Some(cause) = world.ssh_failure(&job.host, target) {
            let refusal = error!("Can't connect to destination address using public key");
            let refusal =
                refusal.logging(format!("ssh: connect to host 127.0.0.1 port 22: {cause}"));
            return Err(aborted(&job, refusal));
        }
        let mut local = world.owned_volumes(&vm);
        local.retain(|volume| volume.host.is_some());
        let obstacles = obstacles(call, &world, &vm, &local);
        world
            .vm_mut(vmid)?
            .config
            .insert("lock".into(), "migrate".into());
        (vm, local, obstacles)
    };
    let log = |line: &String| job.log(format!("{} {line}", job.cluster.clock.stamp()));
    log(&format!(
        "starting migration of VM {vmid} to node '{target}'"
    ));
    let mut copies = Vec::new();
    let outcome = async {
        obstacles.iter().for_each(log);
        ensure!(
            obstacles.is_empty(),
            "Problem found while scanning volumes - can't migrate VM - check log"
        );
        for volume in &local {
            let disk = NewDisk {
                storage: mapped(call, volume.storage()).into(),
                ..NewDisk::like(volume)
            };
            copies.push(job.allocate(target, &disk).await?);
            job.copy(target, &disk).await;
        }
        job.sleep(job.timings.migrate / 2.0).await;
        job.midway().await?;
        let mut world = job.world();
        world.check_quorum(&job.host)?;
        ensure!(world.reaches(&job.host, target), "lost connection");
        ensure!(
            world.qemu(&job.host, vmid)?.incarnation == vm.incarnation,
            "VM {vmid} was replaced"
        );
        if vm.running {
            world.check_hardware(target, &vm)?;
        }
        // In two passes, since a copy may have the name that another disk had.
        for (index, volume) in local.iter().enumerate() {
            world.remove_volume(&job.host, &volume.volid);
            world.replace_volume(vmid, &volume.volid, &index.to_string())?;
        }
        for (index, copy) in copies.iter().enumerate() {
            world.replace_volume(vmid, &index.to_string(), copy)?;
        }
        world.vm_mut(vmid)?.host = target.into();
        Ok(())
    };
    let outcome: Result<()> = outcome.await;
    let Err(error) = outcome else {
        job.sleep(job.timings.migrate / 2.0).await;
        job.world().qemu_mut(target, vmid)?.config.remove("lock");
        return Ok(());
    };
    job.discard(target, &copies).await;
    job.world().qemu_mut(&job.host, vmid)?.config.remove("lock");
    Err(aborted(&job, error))
}
