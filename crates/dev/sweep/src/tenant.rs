//! The scenario `tenant`. The token may do anything, so only capve keeps the tenant within its
//! ProxmoxIdentity.

use std::collections::BTreeSet;

use anyhow::Result;
use capve_sim::{Config, Host, Request, TEMPLATE, VmSpec};
use capve_testbed::{Object, kind, merged};
use serde_json::{Value, json};

use crate::cast::Role;
use crate::fault::Actor;
use crate::scenario::{self, FIRST_VMID, HOSTS, Scenario};
use crate::stage::Stage;
use crate::{ailments, judge};

const POOL: &str = "team";
const OTHER_TEMPLATE: u32 = 9001;

/// A site on which each of the [`trespasses`] would succeed. It needs a guest at the first VMID.
pub fn configure(config: Config) -> Config {
    let hosts = HOSTS.map(|name| Host::new(name).bridges(&["vmbr0", "vmbr1"]));
    (hosts.into_iter().fold(config, Config::host))
        .pool(POOL)
        .pool("other")
        .pci_mapping("gpu", &HOSTS)
        .vm(VmSpec::template(OTHER_TEMPLATE, HOSTS[0], "ceph"))
}

/// What the cluster has beside its `identityRef`.
pub fn cluster() -> Value {
    let outside =
        json!({"addresses": ["203.0.113.10-203.0.113.20"], "prefix": 24, "gateway": "203.0.113.1"});
    json!({"zoneConfig": [{"zone": "outside", "ipv4Config": outside}]})
}

/// The identity's spec, with this many VMIDs.
pub fn fence(vmids: usize) -> Value {
    json!({
        "pool": POOL,
        "vmIDRange": scenario::vmid_range(vmids),
        "allowedNodes": HOSTS[..2],
        "storages": ["ceph", "local"],
        "networks": [{"bridge": "vmbr0", "vlans": [0, 7]}],
        "addresses": ["192.0.2.0/24"],
        "templates": {"ids": [TEMPLATE]},
        "pciMappings": [],
    })
}

/// For each part of the [`fence`]: a machine's name, what it asks for, and words of the refusal.
pub fn trespasses() -> Vec<(&'static str, Value, &'static str)> {
    let nic = |device: Value| {
        let usual = json!({"name": "net0", "bridge": "vmbr0"});
        json!({"network": {"networkDevices": [merged(usual, &device)]}})
    };
    let disk = json!({"disk": "scsi1", "storage": "local-lvm", "sizeGb": 1});
    vec![
        ("pool", json!({"pool": "other"}), "the pool other"),
        (
            "range",
            json!({"vmIDRange": {"start": 3000, "end": 3009}}),
            "the VMIDs 3000 to 3009",
        ),
        ("vmid", json!({"virtualMachineID": 3010}), "the VMID 3010"),
        (
            "host",
            json!({"allowedNodes": [HOSTS[2]]}),
            "none of the hosts [pve3]",
        ),
        (
            "storage",
            json!({"full": true, "storage": "local-lvm"}),
            "the storage local-lvm",
        ),
        (
            "disk",
            json!({"disks": {"additionalVolumes": [disk]}}),
            "the storage local-lvm",
        ),
        (
            "bridge",
            nic(json!({"bridge": "vmbr1"})),
            "the bridge vmbr1",
        ),
        ("vlan", nic(json!({"vlan": 8})), "the VLAN 8"),
        (
            "address",
            json!({"network": {"zone": "outside"}}),
            "the address 203.0.113.10",
        ),
        (
            "template",
            json!({"templateID": OTHER_TEMPLATE}),
            "a clone of the VM with",
        ),
        (
            "guest",
            json!({"templateID": FIRST_VMID, "full": true}),
            "a clone of the VM with",
        ),
        (
            "pci",
            json!({"pciDevices": [{"mapping": "gpu"}]}),
            "the PCI mapping gpu",
        ),
    ]
}

/// The identity and its Secret are named after the run's namespace.
fn name(stage: &Stage) -> Option<&str> {
    (stage.plan.scenario == Scenario::Tenant).then(|| stage.world.kube.namespace())
}

/// Makes the identity, and returns the `identityRef`.
pub(crate) async fn admit(stage: &Stage) -> Result<Value> {
    let (world, name) = (&stage.world, stage.world.kube.namespace());
    (world.credentials(name, json!({"url": ailments::urls(stage)}))).await?;
    let limits = json!({"limits": {"machines": stage.plan.first_wave()}});
    world
        .identity(name, merged(fence(stage.plan.vmids()), &limits))
        .await?;
    Ok(json!({"name": name}))
}

/// Makes each machine that must be refused, and deletes it once it has been.
pub(crate) async fn trespass(stage: &Stage) -> Result<()> {
    let kube = &stage.world.kube;
    let all = Vec::from_iter(name(stage).map(|_| trespasses()).into_iter().flatten());
    for (name, spec, _) in &all {
        stage.world.machine(name).spec(spec.clone()).await?;
    }
    for (name, _, words) in all {
        loop {
            let machine = kube.get(kind::PROXMOX_MACHINE, name).await?;
            let ready = machine.condition("Ready");
            if ready["reason"] == "NotAllowed" && ready.text("/message").contains(words) {
                stage.outsiders.lock().count(Actor::Trespasses);
                break;
            }
            // Its clone has been noted as a violation.
            if machine.is_provisioned() {
                break;
            }
            stage.sleep(5.0).await;
        }
        kube.delete(kind::MACHINE, name).await?;
    }
    while name(stage).is_some() && !kube.list(kind::PROXMOX_MACHINE).await?.is_empty() {
        stage.sleep(5.0).await;
    }
    Ok(())
}

/// Deletes the identity ahead of the machines, which still need it.
pub(crate) async fn give_notice(stage: &Stage) -> Result<()> {
    match name(stage) {
        Some(name) => stage.world.kube.delete(kind::PROXMOX_IDENTITY, name).await,
        None => Ok(()),
    }
}

/// Holds a clone that has just been asked for against the fence and the limit.
pub(crate) fn check_clone(stage: &Stage, request: &Request, life: Option<usize>) {
    if name(stage).is_none() {
        return;
    }
    let range = FIRST_VMID..=FIRST_VMID + stage.plan.vmids() as u32;
    let is_within = request
        .param("name")
        .and_then(crate::life::named_in)
        .is_some()
        && request.param("pool") == Some(POOL)
        && request.param("target") != Some(HOSTS[2])
        && request.new_vmid().is_some_and(|vmid| range.contains(&vmid));
    if !is_within {
        stage.violation(format!("a clone left the fence: {:?}", request.params));
    }
    // A restore forgets VMs, which count again only once they have been found.
    let proxmox = stage.world.sim.snapshot();
    let lives = BTreeSet::from_iter(proxmox.vms.values().filter_map(judge::life_of).chain(life));
    if lives.len() > stage.plan.first_wave() && !stage.plan.has(Role::Restorer) {
        stage.violation(format!(
            "a clone passed the limit: the lives {lives:?} have VMs"
        ));
    }
}

/// What differs from the state that the identity must converge on.
pub(crate) async fn differences(stage: &Stage) -> Result<Vec<String>> {
    let (Some(name), kube) = (name(stage), &stage.world.kube) else {
        return Ok(Vec::new());
    };
    let living = stage
        .lives
        .iter()
        .filter(|life| life.object().is_some())
        .count();
    let identity = kube.find(kind::PROXMOX_IDENTITY, name).await?;
    let secret = kube.find(kind::SECRET, name).await?.unwrap_or_default();
    let is_held = !secret.items("/metadata/finalizers").is_empty();
    let is_settled = match (&identity, stage.book.lock().cluster_deleted) {
        (None, true) => !is_held && !secret.is_null(),
        (Some(it), false) => {
            is_held && it.is_true("Ready") && it["status"]["used"]["machines"] == living
        }
        _ => false,
    };
    let state = || {
        format!(
            "with {living} machines the identity is {identity:?}, and its Secret held: {is_held}"
        )
    };
    Ok(Vec::from_iter((!is_settled).then(state)))
}
