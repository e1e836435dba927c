//! Destroying a VM. A disk that cannot be freed does not fail the task, and ISOs stay.
//!
//! Nothing checks for quorum, so without it local disks go and the config stays.

use std::sync::Arc;

use serde_json::Value;

use super::Call;
use super::route::{Route, delete};
use crate::error::{ensure, error};
use crate::grammar::types::Type::Bool;
use crate::job::Job;
use crate::locks::FILE_LOCK_WAIT;
use crate::model::{World, check_protection, check_unlocked};
use crate::{Result, TaskFault, Version, Vm, Volume};

pub fn routes() -> Vec<Route> {
    vec![
        delete("/nodes/{node}/qemu/{vmid}", destroy)
            .needs_on_vm(&["VM.Allocate"])
            .takes(&[
                ("destroy-unreferenced-disks?", Bool),
                ("purge?", Bool),
                ("skiplock?", Bool),
            ]),
    ]
}

fn early_checks<'a>(call: &Call, world: &'a World) -> Result<&'a Vm> {
    let vmid = call.vmid();
    let vm = world.qemu(&call.host, vmid)?;
    check_protection(vm, &format!("can't remove VM {vmid}"))?;
    ensure!(
        call.flag("purge") || !world.ha.resources.contains_key(&vm.sid()),
        "unable to remove VM {vmid} - used in HA resources and purge parameter not set."
    );
    let mut jobs = world.replication.iter().filter(|_| !call.flag("purge"));
    if let Some((id, _)) = jobs.find(|(_, job)| job.guest == vmid) {
        return Err(error!(
            "There is a replication job '{id}' for guest '{vmid}' - Please remove that first."
        ));
    }
    ensure!(!vm.has_process(), "VM {vmid} is running - destroy failed");
    Ok(vm)
}

/// The VM, and the volumes to free with it.
fn doomed(call: &Call, world: &World) -> Result<(Vm, Vec<Volume>)> {
    let vm = early_checks(call, world)?;
    if !call.flag("skiplock") && !vm.is_hibernated() {
        check_unlocked(vm)?;
    }
    let mut volumes = world.owned_volumes(vm);
    for volume in &volumes {
        world.check_base_unused(&call.host, &volume.volid)?;
    }
    if call.flag("destroy-unreferenced-disks") {
        let storages = world
            .storages
            .keys()
            .filter(|name| world.storage_on(&call.host, name).is_ok());
        let all = storages.flat_map(|name| world.volumes_on(&call.host, name));
        volumes = all
            .filter(|volume| volume.vmid == Some(vm.vmid))
            .cloned()
            .collect();
    }
    Ok((vm.clone(), volumes))
}

fn destroy(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    call.refuse_skiplock()?;
    early_checks(call, world)?;
    Job::fork(call, world, "qmdestroy", call.vmid(), work)
}

async fn work(job: Arc<Job>) -> Result<()> {
    let vmid = job.call.vmid();
    let _lock = job.lock_vm(vmid, FILE_LOCK_WAIT).await?;
    let (vm, volumes) = doomed(&job.call, &job.world())?;
    job.cluster.note(job.call.index, |request| {
        request.incarnation = Some(vm.incarnation)
    });
    for Volume { volid, .. } in volumes {
        let freed = match job.take_fault(|fault| matches!(fault, TaskFault::LeaveDisk)) {
            Some(_) => Err(error!("image still has watchers")),
            None => job.free(&job.host, &volid).await,
        };
        if let Err(error) = freed {
            let line = format!("Could not remove disk '{volid}', check manually: {error}");
            let version = job.world().version;
            if version == Version::Pve9 {
                job.warn(&line)
            } else {
                job.log(line)
            }
        }
    }
    job.midway().await?;
    let is_same = |world: &World| {
        world
            .vm(vmid)
            .is_ok_and(|now| now.incarnation == vm.incarnation)
    };
    {
        let mut world = job.world();
        ensure!(is_same(&world), "VM {vmid} was removed meanwhile");
        world.check_writable(&job.host, vmid)?;
        world.vm_mut(vmid)?.config = [("lock".into(), "destroyed".into())].into();
    }
    job.sleep(job.timings.destroy).await;
    if job.call.flag("purge") {
        job.log(format!("purging VM {vmid} from related configurations.."));
    }
    let mut world = job.world();
    if is_same(&world) {
        if job.call.flag("purge") {
            world.purge_from_ha(&vm.sid());
            // The replicas stay.
            world.replication.retain(|_, job| job.guest != vmid);
        }
        // So that the record of a destroyed VM shows what it was.
        world.vm_mut(vmid)?.config = vm.config.clone();
        world.remove_config(vmid);
    }
    Ok(())
}
