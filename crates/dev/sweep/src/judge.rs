//! The state that a run must converge on. Like its [`crate::history`], it is judged by the simulator's records and by the objects in Kubernetes.
//!
//! A VM is a machine's if it was made through the API and has the machine's name in its own. So
//! nothing here rests on the marks and records by which capve knows its VMs.

use std::collections::BTreeSet;

use anyhow::Result;
use capve_sim::{Boot, Snapshot, Task, Vm, Volume};
use capve_testbed::{CLUSTER, Object, kind};
use serde_json::Value;

use crate::cast::Role;
use crate::fault::Actor;
use crate::life::{self, Life, SECRET};
use crate::scenario::{CREDENTIALS, HOSTS, IMAGE, Scenario};
use crate::stage::Stage;
use crate::{copier, day_two, manager, orphans, tenant, twin, warm};

pub fn life_of(vm: &Vm) -> Option<usize> {
    life::named_in(vm.name()?).filter(|_| vm.created_by.is_some())
}

/// A destroy that is cut short leaves a config without a name, but the VM's boots still have it.
pub fn ran_for(vm: &Vm) -> Option<usize> {
    life::named_in(first_boot(vm)?.config.get("name")?).filter(|_| vm.created_by.is_some())
}

/// The life's VM, if it stands at the VMID that the machine gives.
pub fn vm_of(stage: &Stage, life: &Life) -> Option<Vm> {
    let vmid = life.facts.lock().vmid?;
    let vm = stage.world.sim.vm(vmid)?;
    let is_forgotten = life.facts.lock().forgotten.contains(&vm.incarnation);
    (life_of(&vm) == Some(life.index) && !is_forgotten).then_some(vm)
}

pub fn is_reported_lost(machine: &Value) -> bool {
    machine.condition("Ready")["reason"] == "VmLost"
}

/// Leaves out the boots that a returning host gives an untouched clone. Such a clone still has
/// its template's `protection`, which capve's first write clears.
pub fn first_boot(vm: &Vm) -> Option<&Boot> {
    let is_inherited = |boot: &Boot| {
        boot.is_autostart && boot.config.get("protection").is_some_and(|on| on == "1")
    };
    (vm.boots.iter().map(|boot| &**boot)).find(|boot| !is_inherited(boot))
}

pub fn address_in(boot: &Boot) -> Option<&str> {
    let text = boot.seed_text("network-config")?;
    let mut words = text.split(|c: char| !(c.is_ascii_digit() || c == '.' || c == '/'));
    words.find_map(|word| word.strip_suffix("/24"))
}

fn holds_secret(iso: &Volume) -> bool {
    let data = iso.seed().and_then(|mut seed| seed.remove("user-data"));
    data.is_none_or(|data| String::from_utf8_lossy(&data).contains(SECRET))
}

/// Why a machine is not at rest with a truthful status, if it is not.
pub fn unsettled(stage: &Stage, life: &Life) -> Option<String> {
    let Some(machine) = life.object() else {
        return Some("its ProxmoxMachine is gone".into());
    };
    let scenario = stage.plan.scenario;
    let Some(vm) = vm_of(stage, life) else {
        let is_due = life.facts.lock().removed_by_admin && is_reported_lost(&machine);
        let vmid = orphans::vmid_of_copy(life);
        let copy = stage.world.sim.vm(vmid);
        let copy = copy.filter(|copy| copy.uuid() == life.facts().uuid.as_deref());
        let message = machine.condition("Ready").text("/message");
        return match copy {
            _ if !is_due => Some("it has no VM".into()),
            Some(copy) if !orphans::names(message, copy.vmid) => Some(format!(
                "VmLost does not name its restored VM {}",
                copy.vmid
            )),
            _ if stage.world.sim.vm(vmid).is_none() && orphans::names(message, vmid) => {
                Some(format!("VmLost names VM {vmid}, which is gone"))
            }
            _ => None,
        };
    };
    let provider_id = format!("proxmox://{}", vm.uuid().unwrap_or_default());
    let address = first_boot(&vm).and_then(address_in);
    let disks = vm
        .volume_ids()
        .into_iter()
        .filter(|id| !id.contains(":iso/"));
    let state = if vm.running { "Ready" } else { "VmStopped" };
    let demands = [
        (machine.is_provisioned(), "it is not provisioned"),
        (
            machine["spec"]["providerID"] == provider_id,
            "its providerID is not its VM's",
        ),
        (
            machine.addresses() == address.as_slice(),
            "its address is not its guest's",
        ),
        (
            machine["status"]["proxmoxNode"] == vm.host,
            "its host is not its VM's",
        ),
        (
            machine.condition("Ready")["reason"] == state,
            "Ready is not true to its VM",
        ),
        (
            vm.running || !scenario.restarts(),
            "its VM was not restarted",
        ),
        (
            disks.count() == scenario.disks(),
            "its VM has the wrong number of disks",
        ),
        (
            day_two::follows_defaults(stage, &vm),
            "its VM lacks the cluster's defaults",
        ),
        (machine.is_true("SeedRetired"), "its seed is not retired"),
        (
            machine.is_true("HighAvailability") == scenario.uses_ha(),
            "it is not under HA",
        ),
    ];
    let unmet = demands.into_iter().find(|(is_met, _)| !is_met);
    unmet.map(|(_, what)| what.into())
}

/// Why a life has not got where the sweep sent it, with what capve says about that.
pub fn unfinished(stage: &Stage, life: &Life) -> Option<String> {
    let (facts, object) = (life.facts(), life.object());
    let what = match facts.deleting {
        true => object.as_ref().map(|_| "it is not deleted".into())?,
        false if object.is_none() && facts.vmid.is_none() => return None,
        false => unsettled(stage, life)?,
    };
    let ready = object.as_deref().map(|object| object.condition("Ready"));
    let [reason, message] =
        ["/reason", "/message"].map(|field| ready.map_or("", |r| r.text(field)));
    Some(format!("{}: {what} (Ready: {reason} {message})", life.name))
}

/// What differs from the state that the run must converge on.
pub async fn differences(stage: &Stage) -> Result<Vec<String>> {
    let lives = stage.lives.iter();
    let mut found: Vec<_> = lives.filter_map(|life| unfinished(stage, life)).collect();
    let proxmox = stage.world.sim.snapshot();
    found.extend(left_in_proxmox(stage, &proxmox));
    if found.is_empty() {
        found.extend(left_in_kubernetes(stage).await?);
    }
    found.extend(warm::differences(stage, &proxmox).await?);
    found.extend(twin::differences(stage).await?);
    found.extend(tenant::differences(stage).await?);
    if stage.plan.has(Role::Copier) {
        found.extend(copier::left(stage).await?);
    }
    Ok(found)
}

fn living(stage: &Stage) -> impl Iterator<Item = &Life> {
    stage.lives.iter().filter(|life| life.object().is_some())
}

fn has_image(stage: &Stage) -> bool {
    stage.plan.scenario == Scenario::Image && !stage.book.lock().cluster_deleted
}

fn left_in_proxmox(stage: &Stage, proxmox: &Snapshot) -> Vec<String> {
    let wanted: Vec<_> = living(stage).filter_map(|l| vm_of(stage, l)).collect();
    let mut found = Vec::new();
    let has_image = has_image(stage);
    let mut lacking: BTreeSet<_> = HOSTS.into_iter().filter(|_| has_image).collect();
    for vm in proxmox.created() {
        let is_template = vm.is_template() && lacking.remove(vm.host.as_str());
        if !is_template
            && !warm::is_spare(vm)
            && !wanted.iter().any(|one| one.incarnation == vm.incarnation)
        {
            let name = vm.name().unwrap_or("no name");
            found.push(format!("VM {} ({name}) is left over", vm.vmid));
        }
    }
    found.extend(lacking.iter().map(|host| format!("{host} has no template")));
    let downloads = proxmox.imports.iter();
    found.extend(downloads.map(|file| format!("the download {} is left over", file.volid)));
    let volumes: BTreeSet<_> = proxmox.volumes.iter().map(|disk| &disk.volid).collect();
    let attached: BTreeSet<_> = wanted.iter().flat_map(Vm::volume_ids).collect();
    let missing = attached
        .iter()
        .filter(|id| !id.contains(":iso/") && !volumes.contains(id));
    found.extend(missing.map(|id| format!("the disk {id} of a living VM is gone")));
    let orphans = proxmox.orphaned_volumes().into_iter();
    let orphans =
        orphans.filter(|disk| !is_beyond_proof(stage, proxmox, disk) && !is_given_up(stage, disk));
    found.extend(orphans.map(|disk| format!("the disk {} is left over", disk.volid)));

    // A machine that lost its VM keeps its seed until it is deleted, unless its Node had joined.
    let lost = living(stage).filter(|life| vm_of(stage, life).is_none());
    let lost: Vec<_> = lost.filter_map(|life| life.facts().uuid).collect();
    // What a restore cut off from its machine is the admin's to remove.
    let is_known = |name: &str| !stage.outsiders.lock().is_lost(name);
    for iso in proxmox.isos.iter().filter(|iso| is_known(&iso.volid)) {
        let is_scrubbed = attached.contains(&iso.volid) && !holds_secret(iso);
        if !is_scrubbed && !lost.iter().any(|uuid| iso.volid.contains(uuid)) {
            found.push(format!("the ISO {} is left over", iso.volid));
        }
    }

    let managed = wanted.iter().filter(|_| stage.plan.scenario.uses_ha());
    let managed: BTreeSet<_> = managed.map(|vm| format!("vm:{}", vm.vmid)).collect();
    let ha = &proxmox.ha;
    if !ha.resources.keys().eq(&managed) {
        found.push(format!("HA has {:?}, not {managed:?}", ha.resources.keys()));
    }
    let confinements = ha.groups.keys().chain(ha.rules.keys());
    let confinements = confinements
        .filter(|name| is_known(name) && !day_two::is_separation(name))
        .count();
    found.extend(day_two::wrong_rules(proxmox, &wanted));
    if !(managed.len()..=managed.len() + lost.len()).contains(&confinements) {
        let count = managed.len();
        found.push(format!(
            "HA has {confinements} groups and rules for {count} VMs"
        ));
    }
    found
}

/// Whether a disk is one that capve must leave, since nothing proves that it is its own: a task
/// was making it when it was killed or lost quorum, so that no config ever named it, or a stranger
/// has its VMID by now.
pub fn is_beyond_proof(stage: &Stage, proxmox: &Snapshot, disk: &Volume) -> bool {
    let is_cut_short = |task: &Task| {
        let status = task.exit_status.as_deref().unwrap_or_default();
        // Without quorum, /etc/pve is read-only.
        let is_read_only = status.contains("'/etc/pve/") && status.ends_with("Permission denied");
        status == "unexpected status" || status.ends_with("no quorum?") || is_read_only
    };
    let stranded_it = |task: &Task| disk.stranded_by.as_ref() == Some(&task.upid);
    proxmox
        .tasks
        .iter()
        .any(|task| stranded_it(task) && is_cut_short(task))
        || (stage.outsiders.lock().strangers.iter()).any(|vm| disk.vmid == Some(vm.vmid))
}

/// Whether capve has left a disk with a warning, in a run in which its pool could not be listed.
pub fn is_given_up(stage: &Stage, disk: &Volume) -> bool {
    let vmid = format!("--vmid {}`", disk.vmid.unwrap_or_default());
    let names_it = |line: &str| line.contains(&vmid) || line.contains(&format!("{}`", disk.volid));
    // The event may have been lost to a fault, but the log has it too.
    stage
        .outsiders
        .lock()
        .acts
        .contains_key(&Actor::ListingsFail)
        && (manager::log(stage).lines()).any(|line| line.contains("LeftBehind") && names_it(line))
}

async fn left_in_kubernetes(stage: &Stage) -> Result<Vec<String>> {
    let kube = &stage.world.kube;
    let machines: Vec<_> = living(stage).filter_map(Life::object).collect();
    let mut found = Vec::new();

    let vmids: BTreeSet<_> = machines.iter().filter_map(|m| m.vmid().ok()).collect();
    if vmids.len() != machines.len() {
        found.push(format!("{} machines share {vmids:?}", machines.len()));
    }
    let machines = [
        machines,
        twin::machines(stage)
            .await?
            .into_iter()
            .map(Into::into)
            .collect(),
    ]
    .concat();
    let mut held: Vec<_> = machines.iter().flat_map(|m| m.addresses()).collect();
    let addresses = kube.list(kind::ADDRESS).await?;
    let mut given: Vec<_> = addresses.iter().map(|a| a.text("/spec/address")).collect();
    held.sort_unstable();
    given.sort_unstable();
    if held != given {
        found.push(format!(
            "machines hold {held:?}, but {given:?} are given out"
        ));
    }
    let claims = kube.list(kind::CLAIM).await?;
    let is_bound = |claim: &Value| !claim.text("/status/addressRef/name").is_empty();
    if claims.len() != machines.len() || !claims.iter().all(is_bound) {
        found.push("the claims are not one for each machine, and all bound".into());
    }
    for tombstone in kube.list(kind::CONFIG_MAP).await? {
        found.push(format!("the ConfigMap {} is left over", tombstone.name()));
    }
    if let Some(image) = kube.find(kind::PROXMOX_IMAGE, IMAGE).await?
        && !(has_image(stage) && image.is_true("Ready") && image.is_true("Complete"))
    {
        found.push(format!("the ProxmoxImage stays at {}", image["status"]));
    }
    match kube.find(kind::PROXMOX_CLUSTER, CLUSTER).await? {
        Some(cluster) if stage.book.lock().cluster_deleted || !cluster.is_true("Ready") => {
            found.push(format!("the ProxmoxCluster stays at {}", cluster["status"]));
        }
        Some(cluster) if cluster.is_true(orphans::CONDITION) => {
            let report = cluster.condition(orphans::CONDITION).text("/message");
            found.push(format!("orphans are still reported: {report}"));
        }
        Some(_) => {}
        None => {
            let secret = kube.find(kind::SECRET, CREDENTIALS).await?;
            if secret.is_some_and(|secret| !secret.items("/metadata/finalizers").is_empty()) {
                found.push("the credentials keep their finalizer".into());
            }
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use anyhow::Context;
    use capve_sim::{Config, Sim, VmSpec};

    use super::*;

    #[tokio::test]
    async fn a_half_destroyed_vm_still_counts_as_started_for_its_machine() -> Result<()> {
        let named = VmSpec::new(100, "pve1", "ceph").set("name", &Life::new(6).name);
        let sim = Sim::start(Config::default().vm(named)).await?;
        sim.start_vm(100)?;
        let mut vm = sim.vm(100).context("the VM is missing")?;
        assert_eq!(ran_for(&vm), None, "an admin made it");

        vm.created_by = Some("capve".into());
        vm.config = [("lock".into(), "destroyed".into())].into();
        assert_eq!(ran_for(&vm), Some(6));
        Ok(())
    }
}
