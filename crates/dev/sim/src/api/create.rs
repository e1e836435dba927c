//! Making a VM from nothing, and making a template of one.
//!
//! Unlike a clone, a create takes its VMID before it replies.

use std::sync::Arc;

use serde_json::Value;

use super::route::{Route, post};
use super::{Call, config, drives};
use crate::error::{ensure, error};
use crate::grammar::types::{POOL, STORAGE, Type, VMID};
use crate::grammar::{self, Drive, boot};
use crate::job::Job;
use crate::locks::FILE_LOCK_WAIT;
use crate::model::{NewDisk, World, check_unlocked, new_uuid};
use crate::{Error, Result, Vm, VmConfig};

pub fn routes() -> Vec<Route> {
    vec![
        post("/nodes/{node}/qemu", create).takes_vm_keys().takes(&[
            ("vmid", VMID),
            ("import-working-storage?", STORAGE),
            ("pool?", POOL),
            ("start?", Type::Bool),
            ("storage?", STORAGE),
        ]),
        post("/nodes/{node}/qemu/{vmid}/template", template).needs_on_vm(&["VM.Allocate"]),
    ]
}

fn create(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    let vmid = call.vmid();
    world.check_quorum(&call.host)?;
    call.check_pool(world)?;
    let may_allocate = call.require_on_vm(world, vmid, &["VM.Allocate"]);
    may_allocate.map_err(|_| Error::status(403, "Permission check failed"))?;
    let values = config::values(call, world)?;
    let failed = move |error: Error| error!("unable to create VM {vmid} - {}", error.flatten());
    let vm = Vm {
        vmid,
        host: call.host.clone(),
        created_by: Some(call.user.clone()),
        config: [("lock".into(), "create".into())].into(),
        ..Vm::default()
    };
    let incarnation = world.insert_vm(vm).map_err(failed)?;
    Job::fork_to_the_end(call, world, "qmcreate", vmid, |job| async move {
        let mut volumes = Vec::new();
        let Err(error) = build(&job, values, &mut volumes).await else {
            return if job.call.flag("start") {
                job.world().power_on(&job.host, vmid)
            } else {
                Ok(())
            };
        };
        job.discard(&job.host, &volumes).await;
        let mut world = job.world();
        if world.vm(vmid).is_ok_and(|vm| vm.incarnation == incarnation) {
            world.remove_config(vmid);
        }
        Err(failed(error))
    })
}

async fn build(job: &Job, mut config: VmConfig, volumes: &mut Vec<String>) -> Result<()> {
    let vmid = job.call.vmid();
    let _lock = job.lock_vm(vmid, 1.0).await?;
    job.fail_if_injected()?;
    for (_, value) in config.iter_mut().filter(|(key, _)| grammar::is_drive(key)) {
        let is_new = NewDisk::asked_by(&Drive::parse(value), vmid).is_some();
        *value = drives::realize(job, value).await?;
        volumes.extend(is_new.then(|| Drive::parse(value).file));
    }
    job.midway().await?;
    if !config.contains_key("boot") {
        config.insert("boot".into(), boot::format(&default_order(&config)));
    }
    config
        .entry("smbios1".into())
        .or_insert_with(|| format!("uuid={}", new_uuid()));
    config.entry("vmgenid".into()).or_insert_with(new_uuid);
    config.retain(|_, value| !value.is_empty());
    let mut world = job.world();
    let tags = config.get("tags").map_or("", String::as_str);
    world.check_tags(&job.call.user, "", tags)?;
    world.check_writable(&job.host, vmid)?;
    let vm = world.qemu_mut(&job.host, vmid)?;
    (vm.config, vm.pool) = (config, job.call.get("pool").map(String::from));
    if vm.is_template() {
        world.make_template(vmid)
    } else {
        Ok(())
    }
}

/// The first disk, the first CD drive and the first NIC.
fn default_order(config: &VmConfig) -> Vec<String> {
    let on_a_bus = |key: &str| matches!(grammar::bus(key), "ide" | "sata" | "scsi" | "virtio");
    let first = |wanted: fn(&Drive) -> bool| {
        grammar::drives(config)
            .find(|(key, drive)| on_a_bus(key) && wanted(drive))
            .map(|(key, _)| key)
    };
    let nic = grammar::nics(config).next().map(|(key, _)| key);
    let devices = [
        first(|drive| !drive.is_cdrom()),
        first(Drive::is_removable),
        nic,
    ];
    devices.into_iter().flatten().map(String::from).collect()
}

fn check_convertible(call: &Call, world: &World) -> Result<()> {
    let vm = world.qemu(&call.host, call.vmid())?;
    check_unlocked(vm)?;
    ensure!(
        vm.snapshots.is_empty(),
        "unable to create template, because VM contains snapshots"
    );
    ensure!(
        !vm.is_template(),
        "you can't convert a template to a template"
    );
    ensure!(!vm.running, "you can't convert a running VM to a template");
    world.check_quorum(&call.host)
}

fn template(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    check_convertible(call, world)?;
    Job::fork(call, world, "qmtemplate", call.vmid(), |job| async move {
        let _lock = job.lock_vm(job.call.vmid(), FILE_LOCK_WAIT).await?;
        job.sleep(job.timings.lock_hold).await;
        job.midway().await?;
        let mut world = job.world();
        check_convertible(&job.call, &world)?;
        world.make_template(job.call.vmid())
    })
}
