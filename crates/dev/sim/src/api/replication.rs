//! Replication jobs. Deleting one only marks it; the scheduler removes it and its replicas later.

use std::sync::Arc;

use serde_json::{Value, json};

use super::route::{Route, delete, get};
use super::{Call, compact, ha_manager};
use crate::cluster::Cluster;
use crate::error::error;
use crate::grammar::types::Type::Bool;
use crate::model::World;
use crate::{Error, Result, Version};

pub fn routes() -> Vec<Route> {
    vec![
        get("/cluster/replication", list),
        delete("/cluster/replication/{id}", remove)
            .guarded_by(may_remove)
            .takes(&[("force?", Bool), ("keep?", Bool)]),
    ]
}

fn list(call: &Call, world: &World) -> Result<Value> {
    let entries = world.replication.iter().filter_map(|(id, job)| {
        call.require_on_vm(world, job.guest, &["VM.Audit"]).ok()?;
        Some(compact(json!({
            "id": id, "type": "local", "guest": job.guest, "target": job.target,
            "jobnum": id.rsplit('-').next()?.parse::<u32>().ok(), "remove_job": job.remove_job,
            "source": world.vm(job.guest).ok().map(|vm| &vm.host),
        })))
    });
    Ok(entries.collect())
}

fn may_remove(call: &Call, world: &World) -> Result<()> {
    let guest = call.text("id").split('-').next().unwrap_or_default();
    match world.version {
        Version::Pve8 => world.require(&call.user, "/storage", &["Datastore.Allocate"]),
        Version::Pve9 => world.require(&call.user, &format!("/vms/{guest}"), &["VM.Replicate"]),
    }
}

fn remove(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    let id = call.text("id");
    world.check_quorum(&call.host)?;
    match (call.flag("force"), call.flag("keep")) {
        (true, true) => return Err(Error::param("keep", "conflicts with parameter 'force'")),
        (true, false) => drop(world.replication.remove(id)),
        (false, keep) => {
            let job = world.replication.get_mut(id);
            let job = job.ok_or_else(|| error!("no such job '{id}'"))?;
            job.remove_job = Some(if keep { "local" } else { "full" });
            schedule_removal(&call.cluster, world, id.into());
        }
    }
    Ok(Value::Null)
}

/// It runs on the guest's host, so the job of a guest that is gone stays for ever.
fn schedule_removal(cluster: &Arc<Cluster>, world: &World, id: String) {
    let shared = cluster.clone();
    ha_manager::later(cluster, world.timings.replication_removal, move |world| {
        let Some(job) = world.replication.get(&id).cloned() else {
            return Ok(());
        };
        let vm = world.vm(job.guest)?.clone();
        if !world.host(&vm.host)?.is_up() || !world.reaches(&vm.host, &job.target) {
            schedule_removal(&shared, world, id);
            return Ok(());
        }
        if job.remove_job == Some("full") && vm.host != job.target {
            for volume in world.replicated_volumes(&vm) {
                world.remove_volume(&job.target, &volume.volid);
            }
        }
        world.replication.remove(&id);
        Ok(())
    });
}
