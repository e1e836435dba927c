//! What ails a real Proxmox cluster, short of an outage.
//!
//! Some of it lasts for a whole run. The rest passes, except on a VM whose machine is being
//! deleted: that deletion must end unaided.

use capve_sim::{
    Config, Sim, Storage, StorageKind, TEMPLATE, TOKEN_ID, TagAccess, UserTags, Vm, VmSpec,
};

use crate::actors::Outsiders;
use crate::cast::Role;
use crate::day_two;
use crate::fault::Actor;
use crate::life::Life;
use crate::plan::{Plan, draw, pick};
use crate::scenario::{HOSTS, Scenario};
use crate::stage::Stage;

const POOL: &str = "ceph";
const BACKUPS: &str = "backups";
const ZFS: &str = "local-zfs";
/// In simulated seconds. A listing that fails for the longest of these is given up on.
const SPELLS: [f64; 4] = [15.0, 30.0, 60.0, 150.0];

/// What lasts for the whole run.
pub fn lasting(plan: &Plan) -> Vec<Actor> {
    let all = [Actor::OneUrl, Actor::SlowListings, Actor::TagRefused].into_iter();
    // Without the tag capve finds orphans only slowly, and promises nothing until then.
    let has_orphans = plan.has(Role::Restorer) || plan.has(Role::Cloner);
    all.filter(|actor| plan.has(Role::Ailments) && draw(plan.seed(), actor).is_multiple_of(2))
        .filter(|actor| *actor != Actor::TagRefused || !has_orphans)
        .collect()
}

pub fn configure(plan: &Plan, mut config: Config) -> Config {
    if !plan.has(Role::Ailments) {
        return config;
    }
    config = config.storage(Storage::new(BACKUPS, StorageKind::Pbs));
    if lasting(plan).contains(&Actor::SlowListings) {
        config = config.storage(Storage::new(POOL, StorageKind::Rbd).other_images(400));
    }
    // Only ZFS can be replicated.
    if plan.scenario == Scenario::Migration {
        let zfs = Storage::new(ZFS, StorageKind::ZfsPool);
        config = (config.storage(zfs)).vm(VmSpec::template(TEMPLATE, HOSTS[0], ZFS));
    }
    config
}

pub fn set_in(stage: &Stage) -> capve_sim::Result<()> {
    let sim = &stage.world.sim;
    for actor in lasting(&stage.plan) {
        stage.outsiders.lock().count(actor);
        stage.note(None, format!("ACTOR {actor:?}"));
        if actor == Actor::TagRefused {
            sim.revoke(TOKEN_ID, "/", "Sys.Modify")?;
            sim.set_tag_access(TagAccess {
                // Only capve's own tag is refused. Without one that its manifest names, a machine waits.
                user_allow: UserTags::List,
                user_allow_list: day_two::NAMES.map(String::from).into(),
                ..TagAccess::default()
            });
        }
    }
    Ok(())
}

/// The URLs that capve is given, with commas between them.
pub fn urls(stage: &Stage) -> String {
    match lasting(&stage.plan).contains(&Actor::OneUrl) {
        true => stage.world.sim.url(),
        false => stage.world.sim.urls().join(","),
    }
}

/// Breaks listings, or silences a storage so that uploads through another host are cut off.
pub fn strike_storage(
    stage: &Stage,
    outsiders: &mut Outsiders,
    life: &Life,
    actor: Actor,
) -> Option<()> {
    let switch = move |sim: &Sim, on| match actor {
        Actor::ListingsFail => sim.break_listing(POOL, on),
        _ => sim.silence_storage(BACKUPS, on),
    };
    // Once in a run, so that spells neither overlap nor add up.
    if outsiders.acts.contains_key(&actor) {
        return None;
    }
    switch(&stage.world.sim, true).ok()?;
    pass(stage, outsiders, pick(life.index, &SPELLS)?, move |stage| {
        let _ = switch(&stage.world.sim, false);
    });
    Some(())
}

pub fn strike_vm(
    stage: &Stage,
    outsiders: &mut Outsiders,
    life: &Life,
    actor: Actor,
    vm: &Vm,
) -> Option<()> {
    let (sim, index, vmid) = (&stage.world.sim, life.index, vm.vmid);
    let incarnation = vm.incarnation;
    let is_same = move |sim: &Sim| sim.vm(vmid).is_some_and(|vm| vm.incarnation == incarnation);
    let is_wanted = move |stage: &Stage| {
        let life = stage.life(Some(index));
        is_same(&stage.world.sim) && life.is_some_and(|life| !life.facts().deleting)
    };
    let seconds = pick(index, SPELLS.get(..3)?)?;
    match actor {
        Actor::BacksUp => {
            let backup = sim.begin_backup(vmid).ok()?;
            pass(stage, outsiders, seconds, move |stage| {
                // The admin clears the lock of a backup that died with its host.
                if backup.finish().is_err() && is_same(&stage.world.sim) {
                    let _ = stage.world.sim.unlock(vmid);
                }
            });
        }
        Actor::Hibernates => {
            sim.hibernate(vmid).ok()?;
            pass(stage, outsiders, seconds, move |stage| {
                // capve or HA may have resumed it.
                let _ = is_wanted(stage).then(|| stage.world.sim.start_vm(vmid));
            });
        }
        Actor::FailsInHa => {
            sim.fail_in_ha(vmid).ok()?;
            pass(stage, outsiders, seconds, move |stage| {
                let _ = is_wanted(stage).then(|| stage.world.sim.recover_in_ha(vmid));
            });
        }
        _ => {
            let target = HOSTS.into_iter().find(|host| *host != vm.host)?;
            sim.replicate(vmid, target).ok()?;
            life.facts.lock().replicated = true;
        }
    }
    Some(())
}

/// Ends something after a while, at a moment when all hosts are there.
fn pass(
    stage: &Stage,
    outsiders: &mut Outsiders,
    seconds: f64,
    end: impl FnOnce(&Stage) + Send + 'static,
) {
    outsiders.passing += 1;
    stage.spawn(|stage| async move {
        stage.sleep(seconds).await;
        loop {
            {
                let mut outsiders = stage.outsiders.lock();
                if outsiders.out.is_empty() {
                    end(&stage);
                    outsiders.passing -= 1;
                    return;
                }
            }
            stage.sleep(5.0).await;
        }
    });
}
