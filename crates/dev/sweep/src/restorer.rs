//! Backs up the namespace, and later loses all its objects and restores them with new UIDs.
//!
//! The manager is stopped meanwhile, as the docs ask. Afterwards the restorer plays the user and
//! Cluster API: it makes the machines that the backup lacks, deletes those that were deleted
//! before, and lets the Nodes join again.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use capve_testbed::{Kind, Kube, Object, kind};
use futures::future::try_join_all;
use kube::api::{ListParams, VersionMatch};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::fault::Actor;
use crate::forgery::RECORD;
use crate::life::Life;
use crate::plan::draw;
use crate::stage::Stage;
use crate::{judge, orphans, warm};

/// Owners come before what they own.
const KINDS: [Kind; 11] = [
    kind::CLUSTER,
    kind::PROXMOX_CLUSTER,
    kind::MACHINE,
    kind::PROXMOX_MACHINE,
    kind::PROXMOX_IMAGE,
    kind::PROXMOX_MACHINE_TEMPLATE,
    kind::WARM_POOL,
    kind::CONFIG_MAP,
    kind::SECRET,
    kind::CLAIM,
    kind::ADDRESS,
];
/// A machine that came back is deleted again within this many simulated seconds.
const DELETED_AGAIN: usize = 30;
/// The simulated seconds after which the inventory shows what has happened.
const STATISTICS: f64 = 11.0;

/// The objects of each of the [`KINDS`] at one moment.
struct Backup(Vec<(Kind, Vec<Value>)>);

/// `played` says that the lives have nothing more to do.
pub async fn play(stage: &Stage, played: &CancellationToken) -> Result<()> {
    let (seed, lives) = (stage.plan.seed(), stage.lives.len());
    let reach = async |milestones| {
        while stage.milestones() < milestones && !played.is_cancelled() {
            stage.sleep(1.0).await;
        }
    };
    let first = 1 + draw(seed, "backup") % (2 * lives);
    reach(first).await;
    let backup = {
        let _alone = stage.objects.write().await;
        stage.note(None, "ACTOR takes a backup");
        Backup::take(&stage.world.kube).await?
    };
    reach(first + 1 + draw(seed, "restore") % (2 * lives)).await;
    let actor = match draw(seed, "status").is_multiple_of(2) {
        true => Actor::RestoresWithStatus,
        false => Actor::RestoresWithoutStatus,
    };
    restore(stage, &backup, actor).await?;
    let lives = stage.lives.iter();
    try_join_all(lives.map(|life| resume(stage, life)).collect::<Vec<_>>()).await?;
    Ok(())
}

async fn restore(stage: &Stage, backup: &Backup, actor: Actor) -> Result<()> {
    let (kube, sim) = (&stage.world.kube, &stage.world.sim);
    let _alone = stage.objects.write().await;
    stage.manager.kill();
    stage.note(None, format!("ACTOR {actor:?}"));
    Backup::take(kube).await?.delete(kube).await?;
    // A restore takes minutes, in which Proxmox finishes what it was doing.
    stage.sleep(STATISTICS).await;
    while !stage.is_proxmox_calm() || sim.running_tasks() > 0 {
        stage.sleep(2.0).await;
    }
    stage.write_off(backup);
    let uids = backup
        .create(kube, actor == Actor::RestoresWithStatus)
        .await?;
    for life in &stage.lives {
        let restored = backup.machine(&life.name);
        let uid = restored.and_then(|machine| uids.get(machine.text("/metadata/uid")));
        let shown = || life.object().map(|o| o.text("/metadata/uid").to_owned());
        while shown().as_ref() != uid {
            stage.sleep(2.0).await;
        }
        if life.rewind(restored) {
            life.create_objects(stage).await?;
        }
    }
    stage.outsiders.lock().count(actor);
    stage.note(None, "the restore is done");
    Ok(())
}

async fn resume(stage: &Stage, life: &Life) -> Result<()> {
    if !life.facts().deleting {
        return life.join(stage).await;
    }
    let seconds = draw(stage.plan.seed(), ("deleted again", life.index)) % DELETED_AGAIN;
    stage.sleep(seconds as f64).await;
    life.delete(stage).await?;
    life.gone(stage).await;
    Ok(())
}

impl Stage {
    /// Sets apart what only the lost objects knew of. A VM among that is an orphan, which capve
    /// must report. What bears no name, capve cannot know, so an admin clears it away.
    fn write_off(&self, backup: &Backup) {
        let (sim, records) = (&self.world.sim, backup.records());
        let proxmox = sim.snapshot();
        let is_recorded = |text: &str| records.iter().any(|r| r.to_string().contains(text));
        for life in &self.lives {
            let is_its = |vm: &&capve_sim::Vm| judge::ran_for(vm) == Some(life.index);
            let destroyed = proxmox.destroyed.iter().filter(is_its);
            (life.facts.lock().forgotten).extend(destroyed.map(|vm| vm.incarnation));
            let Some(uuid) = life.facts().uuid.filter(|uuid| !is_recorded(uuid)) else {
                continue;
            };
            self.outsiders.lock().lost_uuids.push(uuid);
            for vm in proxmox.vms.values() {
                if judge::life_of(vm) == Some(life.index) || is_its(&vm) {
                    life.facts.lock().forgotten.push(vm.incarnation);
                }
                if judge::life_of(vm) == Some(life.index) {
                    orphans::note_orphan(self, vm);
                }
            }
        }
        for vm in proxmox.vms.values().filter(|vm| warm::is_spare(vm)) {
            let notes = vm.get("description").unwrap_or_default();
            if !records
                .iter()
                .any(|record| notes.contains(record.text("/uuid")))
            {
                orphans::note_orphan(self, vm);
            }
        }
        let vmids: BTreeSet<_> = records.iter().filter_map(|r| r["vmid"].as_u64()).collect();
        for vm in proxmox.created() {
            let has_moved = |record: &Value| {
                let notes = vm.get("description").unwrap_or_default();
                record["vmid"] != vm.vmid && notes.contains(record.text("/uuid"))
            };
            if vm.get("tags").is_none() && records.iter().any(has_moved) {
                self.outsiders.lock().strays.push(vm.clone());
            }
            if vm.name().is_none() && !vmids.contains(&vm.vmid.into()) {
                let done = sim.remove_vm(vm.vmid);
                self.note(
                    None,
                    format!("root destroys the stub {}: {done:?}", vm.vmid),
                );
            }
        }
        for disk in sim.snapshot().orphaned_volumes() {
            if !is_recorded(&disk.volid) {
                let host = disk.host.as_deref().unwrap_or(crate::scenario::HOSTS[0]);
                let done = sim.remove_volume(host, &disk.volid);
                self.note(None, format!("root frees {}: {done:?}", disk.volid));
            }
        }
    }
}

impl Backup {
    async fn take(kube: &Kube) -> Result<Self> {
        let (mut moment, mut all) = (ListParams::default(), Vec::new());
        for kind in KINDS {
            let list = kube.dynamic(kind).0.list(&moment).await?;
            let version = list.metadata.resource_version.context("no version")?;
            moment = moment.at(&version).matching(VersionMatch::Exact);
            let objects = list.items.iter().map(serde_json::to_value);
            all.push((kind, objects.collect::<Result<_, _>>()?));
        }
        Ok(Self(all))
    }

    fn objects(&self) -> impl Iterator<Item = (Kind, &Value)> {
        (self.0.iter()).flat_map(|(kind, all)| all.iter().map(|object| (*kind, object)))
    }

    fn machine(&self, name: &str) -> Option<&Value> {
        let mut objects = self.objects();
        let found = objects.find(|(kind, o)| *kind == kind::PROXMOX_MACHINE && o.name() == name);
        found.map(|(_, machine)| machine)
    }

    /// Those of machines, tombstones, templates and spares.
    fn records(&self) -> Vec<Value> {
        let stored = self.objects().filter_map(|(_, object)| {
            let annotation = object["metadata"]["annotations"][RECORD].as_str();
            serde_json::from_str::<Value>(annotation.or(object["data"]["record"].as_str())?).ok()
        });
        let each = stored.flat_map(|record| {
            match record["templates"]
                .as_array()
                .or(record["spares"].as_array())
            {
                Some(all) => all.iter().map(|one| one["record"].clone()).collect(),
                None => vec![record.clone()],
            }
        });
        each.collect()
    }

    /// Removes the objects so that no controller gets to clean up after them.
    async fn delete(&self, kube: &Kube) -> Result<()> {
        let release = json!({"metadata": {
            "finalizers": null,
            "annotations": {"cluster.x-k8s.io/paused": ""},
        }});
        for (kind, objects) in self.0.iter().rev() {
            let deletions = objects.iter().map(async |object| {
                if !object.items("/metadata/finalizers").is_empty() {
                    // It may have gone with its owner.
                    let _ = kube.patch(*kind, object.name(), release.clone()).await;
                }
                kube.delete(*kind, object.name()).await
            });
            try_join_all(deletions.collect::<Vec<_>>()).await?;
        }
        Ok(())
    }

    /// Returns the new UID for each old one.
    async fn create(&self, kube: &Kube, with_status: bool) -> Result<BTreeMap<String, String>> {
        // The dead manager's last writes may have landed since.
        loop {
            let left = Self::take(kube).await?;
            if left.objects().next().is_none() {
                break;
            }
            left.delete(kube).await?;
        }
        let mut uids = BTreeMap::new();
        for (kind, objects) in &self.0 {
            let creations = objects.iter().map(async |object| {
                let made = kube.create(&anew(*kind, object, &uids)).await?;
                if with_status && !object["status"].is_null() {
                    (kube.patch_status(*kind, object.name(), object["status"].clone())).await?;
                }
                let [old, new] = [object, &made].map(|o| o.text("/metadata/uid").to_owned());
                anyhow::Ok((old, new))
            });
            let made = try_join_all(creations.collect::<Vec<_>>()).await?;
            uids.extend(made);
        }
        Ok(uids)
    }
}

/// The object without what the API server gave it, and with its owners' new UIDs.
fn anew(kind: Kind, object: &Value, uids: &BTreeMap<String, String>) -> Value {
    let owners = object.items("/metadata/ownerReferences").iter();
    let owners = owners.filter_map(|owner| {
        let mut owner = owner.clone();
        owner["uid"] = uids.get(owner.text("/uid"))?.as_str().into();
        Some(owner)
    });
    let (mut body, metadata) = (object.clone(), &object["metadata"]);
    body["status"] = Value::Null;
    body["metadata"] = json!({
        "labels": metadata["labels"],
        "annotations": metadata["annotations"],
        "finalizers": metadata["finalizers"],
        "ownerReferences": owners.collect::<Vec<_>>(),
    });
    kind.object(object.name(), body)
}
