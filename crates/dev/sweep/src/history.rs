//! What must never happen, whether or not a run converges.

use std::collections::BTreeMap;
use std::sync::Arc;

use capve_sim::{Boot, GuestEvent, Request, Snapshot, Vm};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::judge::{address_in, first_boot, life_of, ran_for};
use crate::life::{Life, SECRET};
use crate::manager;
use crate::orphans::Marked;
use crate::stage::Stage;

/// A guest that has been given an address.
#[derive(Clone)]
struct Holder {
    vmid: u32,
    address: String,
    /// The incarnation that got the address from capve: its own, or its source's for an admin's copy.
    origin: u64,
    is_running: bool,
}

/// Checks, as each guest starts, that no running VM has its address, nor any VM that capve gave it
/// to. An admin who runs a copy beside its source has himself to blame.
pub async fn watch_addresses(stage: Arc<Stage>, mut events: UnboundedReceiver<GuestEvent>) {
    let mut holders = BTreeMap::<u64, Holder>::new();
    while let Some(event) = events.recv().await {
        let boot = match event {
            GuestEvent::Started(boot) => boot,
            GuestEvent::Stopped { incarnation, .. } => {
                (holders.entry(incarnation)).and_modify(|holder| holder.is_running = false);
                continue;
            }
            GuestEvent::Refused { .. } => continue,
        };
        let known = || holders.get(&boot.incarnation).cloned();
        let Some(mut new) = holder_of(&stage, &boot).or_else(known) else {
            continue;
        };
        new.is_running = true;
        for (&incarnation, other) in &holders {
            let exists = || {
                let vm = stage.world.sim.vm(other.vmid);
                vm.is_some_and(|vm| vm.incarnation == incarnation)
            };
            let is_rival = other.address == new.address && other.origin != new.origin;
            if is_rival && (other.is_running || (other.origin == incarnation && exists())) {
                let (first, second, address) = (other.vmid, new.vmid, &new.address);
                let both = if other.is_running { "run with" } else { "have" };
                stage.violation(format!("VMs {first} and {second} both {both} {address}"));
            }
        }
        holders.insert(boot.incarnation, new);
    }
}

/// `None` for a boot without a seed, at which a guest keeps what it had.
fn holder_of(stage: &Stage, boot: &Boot) -> Option<Holder> {
    let outsiders = stage.outsiders.lock();
    let mut marked = outsiders.marked.iter();
    let copy = marked.find(|marked| marked.vm.incarnation == boot.incarnation);
    let (origin, seeded) = match copy.and_then(|copy| copy.source.as_ref()) {
        Some(source) => (source.incarnation, first_boot(source)?),
        None => (boot.incarnation, boot),
    };
    Some(Holder {
        vmid: boot.vmid,
        address: address_in(seeded)?.into(),
        origin,
        is_running: true,
    })
}

/// Checks, when capve says that a machine's seed is retired, that no ISO has its secret.
pub fn check_seed_is_gone(stage: &Stage, life: &Life) {
    let secret = format!("{SECRET}{}", life.name);
    for iso in stage.world.sim.snapshot().isos {
        let data = iso.seed().and_then(|mut seed| seed.remove("user-data"));
        if data.is_some_and(|data| String::from_utf8_lossy(&data).contains(&secret))
            && !stage.outsiders.lock().is_lost(&iso.volid)
        {
            let (name, volid) = (&life.name, iso.volid);
            stage.violation(format!("{name}: {volid} has its secret after SeedRetired"));
        }
    }
}

/// What the simulator's records show at the end of a run.
pub fn violations(stage: &Stage, proxmox: &Snapshot, requests: &[Request]) -> Vec<String> {
    let mut found = foreign_writes(stage, proxmox, requests);
    found.extend(writes_to_marked(stage, proxmox, requests));
    found.extend(stray_requests(stage, proxmox, requests));
    for life in &stage.lives {
        found.extend(wrong_starts(life, proxmox));
        found.extend(stop_of_node(stage, life, requests));
    }
    let log = manager::log(stage);
    let panics = log.lines().filter(|line| line.contains("panicked"));
    found.extend(panics.take(1).map(|line| format!("a panic: {line}")));
    found
}

fn wrong_starts(life: &Life, proxmox: &Snapshot) -> Vec<String> {
    let all = proxmox.vms.values().chain(&proxmox.destroyed);
    let vms: Vec<_> = all.filter(|vm| ran_for(vm) == Some(life.index)).collect();
    let (name, facts) = (&life.name, life.facts());
    let is_known = |vm: &&&Vm| !facts.forgotten.contains(&vm.incarnation);
    let mut found = Vec::new();
    let count = vms.iter().filter(is_known).count();
    if count > 1 {
        found.push(format!("{name}: {count} VMs were started for it"));
    }
    let is_seeded = |boot: &Boot| {
        let has = |file, text: &str| boot.seed_text(file).is_some_and(|all| all.contains(text));
        has("user-data", &format!("{SECRET}{name}"))
            && facts.uuids.iter().any(|id| has("meta-data", id))
    };
    let first_boots = || vms.iter().filter_map(|vm| first_boot(vm));
    if !first_boots().all(is_seeded) {
        found.push(format!("{name}: its VM was started without its seed"));
    }
    if facts.seed_retired && facts.reported.is_none() {
        found.push(format!("{name}: the sweep overheard none of its status"));
    }
    if (facts.reported).is_some_and(|at| !first_boots().any(|boot| boot.at <= at)) {
        found.push(format!("{name}: reported as provisioned before its start"));
    }
    found
}

/// A request that would take a Node down, after it had joined and before its Machine was deleted.
fn stop_of_node(stage: &Stage, life: &Life, requests: &[Request]) -> Option<String> {
    let (facts, late) = (life.facts(), stage.late.lock());
    let hits_node = |request: &&Request| {
        let at = late.landing(request);
        facts.joins.iter().any(|join| {
            let is_by_ha = request.path.ends_with(&format!("/vm:{}", join.vmid))
                && request.param("state").is_some_and(|to| to != "started");
            let is_direct = request.incarnation == Some(join.incarnation)
                && (request.is("DELETE", "/nodes/{node}/qemu/{vmid}")
                    || ["/stop", "/shutdown", "/reboot", "/reset", "/suspend"]
                        .iter()
                        .any(|end| request.route.ends_with(end)));
            let is_forgotten = || facts.forgotten.contains(&join.incarnation);
            at > join.at && (is_direct || (is_by_ha && !is_forgotten() && !facts.removed_by_admin))
        }) && facts.deleted_at.is_none_or(|deleted| at < deleted)
    };
    let Request { method, path, .. } = requests.iter().find(hits_node)?;
    Some(format!(
        "{}: its joined Node got {method} {path}",
        life.name
    ))
}

/// Late requests that reached the VM of another machine.
fn stray_requests(stage: &Stage, proxmox: &Snapshot, requests: &[Request]) -> Vec<String> {
    let late = stage.late.lock();
    let owner = |incarnation| {
        let mut all = proxmox.vms.values().chain(&proxmox.destroyed);
        let vm = all.find(|vm| vm.incarnation == incarnation)?;
        life_of(vm).or_else(|| ran_for(vm))
    };
    let strayed = |request: &Request| {
        let (delayed, reached) = (late.get(request)?, request.incarnation?);
        let victim = stage.life(owner(reached))?;
        let (name, method, path) = (&victim.name, &request.method, &request.path);
        (delayed.meant_for != Some(reached) && delayed.life != Some(victim.index))
            .then(|| format!("{name}: its VM got {method} {path}, which was meant for another"))
    };
    requests.iter().filter_map(strayed).collect()
}

fn writes_to_marked(stage: &Stage, proxmox: &Snapshot, requests: &[Request]) -> Vec<String> {
    let all = stage.outsiders.lock().marked.clone();
    let judge = |marked: &Marked| {
        let (vm, mut writes) = (&marked.vm, requests.iter().skip(marked.since));
        match writes.find(|request| request.incarnation == Some(vm.incarnation)) {
            Some(write) => Some(format!("{marked} got {} {}", write.method, write.path)),
            None => harm_to(marked, proxmox).filter(|_| !marked.is_removed),
        }
    };
    all.iter().filter_map(judge).collect()
}

/// Its config is not compared, since HA or a returning host may start it and apply what is pending.
pub fn harm_to(marked: &Marked, proxmox: &Snapshot) -> Option<String> {
    let has = |id: &String| proxmox.volumes.iter().any(|disk| disk.volid == *id);
    let vm = proxmox.vms.get(&marked.vm.vmid);
    let is_intact = vm.is_some_and(|vm| {
        let disks = vm.volume_ids();
        vm.incarnation == marked.vm.incarnation
            && marked.disks.iter().all(|id| has(id) || !disks.contains(id))
    });
    (!is_intact).then(|| format!("{marked} is gone, or lost a disk"))
}

fn foreign_writes(stage: &Stage, proxmox: &Snapshot, requests: &[Request]) -> Vec<String> {
    let strangers = stage.outsiders.lock().strangers.clone();
    let judge = |stranger: &Vm| {
        let vmid = stranger.vmid;
        let mut writes = requests.iter();
        if let Some(write) = writes.find(|r| r.incarnation == Some(stranger.incarnation)) {
            let (method, path) = (&write.method, &write.path);
            return Some(format!("the foreign VM {vmid} got {method} {path}"));
        }
        let has = |id: &String| proxmox.volumes.iter().any(|disk| disk.volid == *id);
        let is_intact = proxmox.vms.get(&vmid).is_some_and(|vm| {
            (vm.incarnation, &vm.config, &vm.pool)
                == (stranger.incarnation, &stranger.config, &stranger.pool)
                && vm.volume_ids().iter().all(has)
        });
        (!is_intact).then(|| format!("the foreign VM {vmid} was changed, or lost a disk"))
    };
    strangers.iter().filter_map(judge).collect()
}
