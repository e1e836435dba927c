//! What people get wrong: it is refused or reported by name, and clears once it is put right.

use capve_sim::{Storage, StorageKind, TOKEN_ID, TOKEN_SECRET, Token};
use capve_testbed::{Refusal, cluster_spec, machine_spec, merged};
use serde_json::Value;

use crate::prelude::*;
use crate::support::*;

fn nic(device: Value) -> Value {
    let device = merged(json!({"name": "net0"}), &device);
    json!({"network": {"networkDevices": [device]}})
}

#[tokio::test]
async fn the_api_server_refuses_a_bad_manifest_with_the_field_and_the_reason() -> Result<()> {
    let world = World::setup().replicas(0).no_cluster().start().await?;
    let disk = json!({"disks": {"bootVolume": {"disk": "scsi0", "sizeGb": 1}}});
    let range = json!({"vmIDRange": {"start": 300, "end": 200}});
    let machines = [
        (json!({"templateID": null}), "templateID", "exactly one"),
        (json!({"templateName": "a"}), "templateName", "exactly one"),
        (json!({"full": false, "storage": "a"}), "storage", "full"),
        (json!({"format": "vdi"}), "spec.format", "qcow2"),
        (json!({"numCores": 0}), "spec.numCores", "greater than"),
        (json!({"numCores": "4"}), "spec.numCores", "integer"),
        (json!({"memoryMiB": 1001}), "memoryMiB", "multiple of 8"),
        (json!({"numCpus": 4}), "spec.numCpus", "unknown field"),
        (json!({"tags": ["a;b"]}), "spec.tags[0]", "should match"),
        (range, "spec.vmIDRange", "swap them"),
        (disk, "bootVolume.sizeGb", "greater than"),
        (nic(json!({"vlan": 5000})), "vlan", "4094"),
        (nic(json!({"mtu": 100})), "mtu", "576 to 65520"),
    ];
    let clusters = [
        (json!({"dnsServers": []}), "spec.dnsServers", "at least 1"),
        (json!({"abandonAfter": "soon"}), "abandonAfter", "30m"),
        (
            json!({"ipv4Config": {"addresses": []}}),
            "addresses",
            "list",
        ),
        (
            json!({"ipv4Config": {"gateway": null}}),
            "gateway",
            "Required",
        ),
    ];
    for (kind, valid, faults) in [
        (kind::PROXMOX_MACHINE, machine_spec(), &machines[..]),
        (kind::PROXMOX_CLUSTER, cluster_spec(), &clusters[..]),
    ] {
        for (fault, field, reason) in faults {
            let object = kind.object("a", json!({"spec": merged(valid.clone(), fault)}));
            let refusal = world.kube.create(&object).await.expect_err(field);
            let message = refusal.downcast::<Refusal>()?.message;
            assert!(message.contains(field), "{field}: {message}");
            assert!(message.contains(reason), "{reason}: {message}");
        }
        let object = kind.object("a", json!({"spec": valid}));
        world.kube.create(&object).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_wrong_token_shows_on_cluster_and_machine_until_proxmox_accepts_it() -> Result<()> {
    let world = World::start().await?;
    world.cluster_ready(CLUSTER).await?;
    world.sim.remove_token(TOKEN_ID);
    let cluster = kind::PROXMOX_CLUSTER;
    world.reason_of(cluster, CLUSTER, "Unauthorized").await?;
    world.machine("a").await?;
    says(&world, "a", "Unauthorized", "check the token").await?;

    let token = Token::new(TOKEN_ID, TOKEN_SECRET).grant("/", &["Administrator"]);
    world.sim.add_token(token);
    booted(&world, "a").await?;
    world.cluster_ready(CLUSTER).await.map(drop)
}

#[tokio::test]
async fn a_wrong_host_bridge_storage_or_pool_is_named_until_either_side_is_fixed() -> Result<()> {
    let staged = capve_sim::Host::new("pve2").staged_bridges(&["vmbr7"]);
    let world = World::setup().sim(|sim| sim.host(staged)).start().await?;
    let bridge = |name| nic(json!({"bridge": name}));
    let faults = [
        ("host", on("pve9"), "Proxmox has pve1, pve2, pve3"),
        ("case", on("PVE2"), "write it as pve2"),
        (
            "bridge",
            merged(bridge("vmbr7"), &on("pve2")),
            "no bridge vmbr7",
        ),
        ("storage", json!({"storage": "fast"}), "storage fast"),
        (
            "content",
            json!({"storage": "local"}),
            "content type images",
        ),
    ];
    for (name, spec, _) in &faults {
        world.machine(name).spec(spec.clone()).await?;
    }
    for (name, _, words) in &faults {
        says(&world, name, "NoHostFits", words).await?;
    }
    assert!(world.proxmox_writes().is_empty());
    world.machine("pool").spec(json!({"pool": "k8s"})).await?;
    says(&world, "pool", "CloneFailed", "'k8s' does not exist").await?;
    world.machine("snap").spec(json!({"snapName": "x"})).await?;
    says(&world, "snap", "TemplateNotFound", "spec.snapName").await?;

    world.edit("host", on("pve3")).await?;
    world.edit("case", on("pve2")).await?;
    world
        .edit("content", json!({"storage": "local-lvm"}))
        .await?;
    world.edit("snap", json!({"snapName": null})).await?;
    world.sim.add_bridge("pve2", "vmbr7")?;
    world
        .sim
        .add_storage(Storage::new("fast", StorageKind::Rbd));
    world.sim.add_pool("k8s");
    let names = [
        "host", "case", "bridge", "storage", "content", "pool", "snap",
    ];
    only_booted(&world, &names).await?;
    clean_end(&world).await
}

#[tokio::test]
async fn a_start_that_fails_gives_proxmoxs_words_and_is_tried_again() -> Result<()> {
    let world = World::start().await?;
    let gate = capve_sim::Gate::new();
    let held = capve_sim::Fault::HoldBefore(gate.clone());
    world.sim.inject(capve_sim::Rule::on("POST", START, held))?;
    world.machine("a").spec(on("pve1")).await?;
    let about_to_start = |_: &_| gate.is_reached();
    world.until_sim("the start is sent", about_to_start).await?;
    world.sim.remove_bridge("pve1", "vmbr0")?;
    gate.release();
    says(&world, "a", "StartFailed", "bridge 'vmbr0' does not exist").await?;
    let machine = world.kube.get(kind::PROXMOX_MACHINE, "a").await?;
    assert!(!machine.is_provisioned());

    world.sim.add_bridge("pve1", "vmbr0")?;
    world.ready("a").await?;
    assert_eq!(world.vm("a").await?.boots.len(), 1);
    Ok(())
}
