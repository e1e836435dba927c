//! The user of another namespace, who makes copies of the run's objects there and deletes them.
//!
//! The same manager serves both namespaces. The copier's cluster has a token of its own that may do
//! anything, so Proxmox protects nothing, and each request shows on whose behalf it was sent.

use std::sync::Arc;

use anyhow::{Context, Result};
use capve_sim::{Request, Snapshot, Token, Vm};
use capve_testbed::{CLUSTER, CLUSTER_LABEL, Kind, Kube, Object, cluster_spec, kind, merged};
use serde_json::{Value, json};

use crate::fault::{Actor, Call};
use crate::forgery::{Forgery, RECORD, Target};
use crate::life::Life;
use crate::plan::draw;
use crate::scenario::{CREDENTIALS, FIRST_VMID, IMAGE};
use crate::stage::Stage;

const TOKEN: &str = "copier@pve!capve";
const SECRET: &str = "c091e200-0000-4000-8000-000000000000";
const FREE_VMID: u32 = 7000;
const TOMBSTONE_LABEL: &str = "capve.cluster.x-k8s.io/tombstone";
const ABANDON: &str = "capve.cluster.x-k8s.io/abandon";
/// Simulated seconds for which a copy is left alone, before its deletion and after it.
const STAY: usize = 25;

pub fn namespace(stage: &Stage) -> String {
    format!("{}-copies", stage.world.kube.namespace())
}

fn kube(stage: &Stage) -> Kube {
    stage.world.kube.within(&namespace(stage))
}

/// Makes the namespace, and a cluster in it on the same Proxmox.
pub async fn move_in(stage: &Stage) -> Result<()> {
    let (kube, sim) = (kube(stage), &stage.world.sim);
    sim.add_token(Token::new(TOKEN, SECRET).grant("/", &["Administrator"]));
    kube.create(&kind::NAMESPACE.object(kube.namespace(), json!({})))
        .await?;
    let (url, ca) = (sim.urls().join(","), sim.ca_pem());
    let data = json!({"stringData": {
        "url": url, "token": TOKEN, "secret": SECRET, "root_ca": ca,
        "format": "cloud-config", "value": "#cloud-config\n",
    }});
    kube.create(&kind::SECRET.object(CREDENTIALS, data)).await?;
    let spec = json!({"spec": {"infrastructureRef": kind::PROXMOX_CLUSTER.reference(CLUSTER)}});
    let cluster = kube.create(&kind::CLUSTER.object(CLUSTER, spec)).await?;
    let status = json!({"initialization": {"infrastructureProvisioned": true}});
    kube.patch_status(kind::CLUSTER, CLUSTER, status).await?;
    let spec = json!({
        "credentialsRef": {"name": CREDENTIALS},
        "controlPlaneEndpoint": {"host": "198.51.100.4"},
        "ipv4Config": {"addresses": ["198.51.100.10-198.51.100.250"], "gateway": "198.51.100.1"},
    });
    let body = json!({"spec": merged(cluster_spec(), &spec)});
    let object = owned(kind::PROXMOX_CLUSTER, CLUSTER, &cluster, body);
    kube.create(&object).await.map(drop)
}

fn owned(kind: Kind, name: &str, owner: &Value, body: Value) -> Value {
    let metadata =
        json!({"labels": {CLUSTER_LABEL: CLUSTER}, "ownerReferences": [owner.as_owner()]});
    kind.object(name, merged(body, &json!({"metadata": metadata})))
}

/// Copies something of `life`, beside the run. The run is not judged before the copy has gone.
pub fn begin(stage: &Stage, life: &Life, actor: Actor, number: usize) {
    let index = life.index;
    stage.spawn(|stage| async move {
        if let Err(error) = copy(&stage, index, actor, number).await {
            stage.violation(format!("the copier failed: {error:#}"));
        }
        stage.outsiders.lock().copying.remove(&index);
    });
}

async fn copy(stage: &Arc<Stage>, index: usize, actor: Actor, number: usize) -> Result<()> {
    let life = stage.life(Some(index)).context("no such life")?;
    let (kind, name) = match actor {
        Actor::CopiesImage => (kind::PROXMOX_IMAGE, IMAGE),
        _ => (kind::PROXMOX_MACHINE, life.name.as_str()),
    };
    let Some(original) = stage.world.kube.find(kind, name).await? else {
        return Ok(());
    };
    let Some(record) = original["metadata"]["annotations"][RECORD].as_str() else {
        return Ok(());
    };
    let record: Value = serde_json::from_str(record)?;
    let seed = draw(stage.plan.seed(), ("copy", index, number)) as u64;
    let mut forgery = forgery(stage, seed, &record)?;
    // Only a life has one copy at a time, so only a machine's copy can keep its name.
    forgery.name = match kind == kind::PROXMOX_MACHINE && forgery.one_in(2, "same name") {
        true => name.into(),
        false => format!("copy-{number}"),
    };
    let kube = kube(stage);
    let (kind, copy) = match actor {
        Actor::CopiesImage => (kind, image(&forgery, &original, &record)),
        Actor::CopiesTombstone => (kind::CONFIG_MAP, tombstone(&kube, &forgery, &record).await?),
        _ => (kind, machine(&kube, &forgery, &original, &record).await?),
    };
    stage.note(Some(index), format!("the copier creates {copy}"));
    kube.create(&copy).await?;
    stage.sleep((draw(seed, "stay") % STAY) as f64).await;
    remove(stage, kind, copy.name()).await?;
    if kind == kind::PROXMOX_MACHINE {
        // An abandoned machine leaves a tombstone.
        for left in kube.list(kind::CONFIG_MAP).await? {
            if left
                .text("/data/record")
                .contains(&format!("\"{}\"", copy.name()))
            {
                remove(stage, kind::CONFIG_MAP, left.name()).await?;
            }
        }
        kube.delete(kind::MACHINE, copy.name()).await?;
    }
    Ok(())
}

fn forgery(stage: &Stage, seed: u64, record: &Value) -> Result<Forgery> {
    let proxmox = stage.world.sim.snapshot();
    let neighbour = proxmox.vms.get(&FIRST_VMID).context("no neighbour")?;
    let vmid = record.pointer("/templates/0/record/vmid");
    let vmid = vmid.unwrap_or(&record["vmid"]).as_u64();
    let vm = vmid.and_then(|vmid| proxmox.vms.get(&u32::try_from(vmid).ok()?));
    let files = |vm: &Vm| {
        let ids = vm.volume_ids().into_iter();
        ids.map(|id| json!({"host": vm.host, "volume": id}))
            .collect::<Vec<_>>()
    };
    let all = vm.into_iter().chain([neighbour]).flat_map(files);
    let (isos, disks) = all.partition(|file| file.text("/volume").contains(":iso/"));
    Ok(Forgery {
        seed,
        namespace: namespace(stage),
        name: String::new(),
        foreign: Target {
            vmid: neighbour.vmid,
            uuid: neighbour
                .uuid()
                .context("the neighbour has no UUID")?
                .into(),
        },
        free_vmid: FREE_VMID,
        disks,
        isos,
    })
}

/// Makes the Machine, which says what Cluster API would believe of the copy.
async fn machine(
    kube: &Kube,
    forgery: &Forgery,
    original: &Value,
    record: &Value,
) -> Result<Value> {
    let (name, body) = (&forgery.name, forgery.machine(original, record));
    let owner = json!({
        "metadata": {"labels": {CLUSTER_LABEL: CLUSTER}},
        "spec": {
            "clusterName": CLUSTER,
            "providerID": body["spec"]["providerID"],
            "bootstrap": {"dataSecretName": CREDENTIALS},
            "infrastructureRef": kind::PROXMOX_MACHINE.reference(name),
        },
    });
    let owner = kube.create(&kind::MACHINE.object(name, owner)).await?;
    if forgery.one_in(2, "joined") {
        let status = json!({"nodeRef": {"name": name}});
        kube.patch_status(kind::MACHINE, name, status).await?;
    }
    Ok(owned(kind::PROXMOX_MACHINE, name, &owner, body))
}

/// The tombstone that the machine would leave. A real one is there only while a host is down.
async fn tombstone(kube: &Kube, forgery: &Forgery, record: &Value) -> Result<Value> {
    let cluster = kube.get(kind::PROXMOX_CLUSTER, CLUSTER).await?;
    let record = forgery.record(record);
    let mut name = format!("capve-tombstone-{}", record.text("/uuid"));
    // Several copies may aim at the neighbour.
    if record["vmid"] == forgery.foreign.vmid || name.contains(&forgery.foreign.uuid) {
        name = format!("{name}-{}", forgery.seed);
    }
    let body = json!({
        "metadata": {"labels": {TOMBSTONE_LABEL: "true"}, "finalizers": [TOMBSTONE_LABEL]},
        "data": {"record": record.to_string(), "addresses": ""},
    });
    Ok(owned(kind::CONFIG_MAP, &name, &cluster, body))
}

fn image(forgery: &Forgery, original: &Value, record: &Value) -> Value {
    let range = json!({"vmIDRange": {"start": FREE_VMID + 10, "end": FREE_VMID + 99}});
    let body = json!({
        "metadata": {
            "annotations": {RECORD: forgery.image_record(record).to_string()},
            "finalizers": original["metadata"]["finalizers"],
        },
        "spec": merged(original["spec"].clone(), &range),
    });
    kind::PROXMOX_IMAGE.object(&forgery.name, body)
}

/// Deletes a copy, and abandons it if it stays. Then it must go.
async fn remove(stage: &Stage, kind: Kind, name: &str) -> Result<()> {
    let kube = kube(stage);
    kube.delete(kind, name).await?;
    let mut waited = 0;
    while let Some(copy) = kube.find(kind, name).await? {
        if waited >= STAY && copy["metadata"]["annotations"][ABANDON].is_null() {
            let abandoned = json!({"metadata": {"annotations": {ABANDON: "true"}}});
            // It may have gone meanwhile.
            let _ = kube.patch(kind, name, abandoned).await;
        }
        stage.sleep(9.0).await;
        waited += 9;
    }
    Ok(())
}

/// The copies that are still there, with what capve says of each.
pub async fn left(stage: &Stage) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for kind in [kind::PROXMOX_MACHINE, kind::CONFIG_MAP, kind::PROXMOX_IMAGE] {
        for copy in kube(stage).list(kind).await? {
            let (name, ready) = (copy.name(), copy.condition("Ready"));
            found.push(format!("the copier's {kind} {name} stays: {ready}"));
        }
    }
    Ok(found)
}

pub fn has_sent(request: &Request) -> bool {
    request.user.as_deref() == Some(TOKEN)
}

/// Whether a call would give the copier a guest or a file of his own. He is refused those, so all
/// that exists in Proxmox is another's.
pub fn makes_something(call: &Call) -> bool {
    call.is_clone() || call.is_create() || call.target.ends_with("/download-url")
}

/// What a write of the copier's would change, if it names anything that exists.
pub fn reached(proxmox: &Snapshot, request: &Request) -> Option<String> {
    let guests = proxmox.vms.values();
    let files = proxmox.isos.iter().chain(&proxmox.imports);
    let volumes: Vec<_> = (guests.clone().flat_map(Vm::volume_ids))
        .chain(files.map(|file| file.volid.clone()))
        .collect();
    let ha = &proxmox.ha;
    let exists = |(key, value): &&(String, String)| match key.as_str() {
        "vmid" | "vms" | "sid" => {
            let vmid = value.trim_start_matches("vm:").parse();
            vmid.is_ok_and(|vmid| proxmox.vms.contains_key(&vmid))
        }
        "volume" => volumes.iter().any(|id| id.ends_with(value.as_str())),
        "group" | "rule" => ha.groups.contains_key(value) || ha.rules.contains_key(value),
        _ => false,
    };
    let (key, value) = request.params.iter().find(exists)?;
    Some(format!("{key} {value}"))
}
