//! Guests other than kubeadm on cloud-init, Node linking, and late Nodes.

use std::io::Write;

use capve_sim::{Agent, AgentAnswers};
use serde_json::Value;

use crate::prelude::*;

const TALOS: &str = "version: v1alpha1\nmachine:\n  type: worker\n  token: talos.0123456789abcdef\ncluster:\n  id: x\n";

/// Makes a machine whose bootstrap Secret has `value` and no `format`, as Talos and k3s write it.
async fn without_format(world: &World, name: &str, spec: Value, value: &[u8]) -> Result<()> {
    let data = json!({"data": {"value": k8s_openapi::ByteString(value.to_vec())}});
    world.kube.create(&kind::SECRET.object(name, data)).await?;
    let named = json!({"spec": {"bootstrap": {"dataSecretName": name}}});
    world
        .machine(name)
        .spec(spec)
        .no_bootstrap()
        .owner(named)
        .await
        .map(drop)
}

pub fn meta_data(vm: &capve_sim::Vm) -> Result<Value> {
    Ok(capve_testbed::parse_yaml(vm.boots[0].seed_text("meta-data").unwrap())?.remove(0))
}

#[tokio::test]
async fn talos_is_provisioned_without_an_agent_and_keeps_a_seed_without_secrets() -> Result<()> {
    let world = World::start().await?;
    let routed = json!({"name": "net0", "bridge": "vmbr0", "routingPolicy": [{"from": "192.0.2.0/24", "table": 100}]});
    without_format(&world, "silent", json!({}), TALOS.as_bytes()).await?;
    without_format(
        &world,
        "routed",
        json!({"network": {"networkDevices": [routed]}}),
        TALOS.as_bytes(),
    )
    .await?;

    let machine = world.provisioned("silent").await?;
    assert_eq!(machine.addresses().len(), 1);
    assert!(machine.condition("GuestSettingsApplied").is_null());
    let vm = world.vm("silent").await?;
    assert_eq!(vm.boots[0].seed_text("user-data"), Some(TALOS));
    assert_eq!(
        meta_data(&vm)?["provider-id"],
        machine["spec"]["providerID"]
    );
    assert!(
        world
            .reason("routed", "SettingsIgnored")
            .await?
            .contains("net0")
    );
    world.delete_machine("routed").await?;

    world.join("silent").await?;
    world.reason("silent", "SeedScrubbed").await?;
    let isos = world.sim.snapshot().isos;
    assert_eq!(isos.len(), 1);
    assert!(
        world
            .vm("silent")
            .await?
            .volume_ids()
            .contains(&isos[0].volid)
    );
    let scrubbed = isos[0].seed().unwrap();
    assert!(!String::from_utf8_lossy(&scrubbed["user-data"]).contains("talos.0123"));
    for file in ["meta-data", "network-config"] {
        assert_eq!(scrubbed[file], vm.boots[0].seed[file]);
    }
    assert_eq!(world.calls("POST", "/agent/exec"), 0);
    world.delete_cluster(CLUSTER).await?;
    world.assert_nothing_left().await
}

#[tokio::test]
async fn talos_is_provisioned_when_its_agent_refuses_commands() -> Result<()> {
    let agent = Agent::Running(AgentAnswers {
        refuse_exec: true,
        ..AgentAnswers::default()
    });
    let world = World::setup()
        .sim(|sim| sim.agent(agent).time_scale(50.0))
        .start()
        .await?;
    without_format(&world, "a", json!({}), TALOS.as_bytes()).await?;
    assert_eq!(world.provisioned("a").await?.addresses().len(), 1);
    assert!(
        world
            .reason("a", "NodeLate")
            .await?
            .contains("its agent answers")
    );
    assert_eq!(world.calls("GET", "/agent/file-read"), 0);
    Ok(())
}

#[tokio::test]
async fn gzip_passes_untouched_and_ignition_is_merged() -> Result<()> {
    let world = World::start().await?;
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packer.write_all(b"## template: jinja\n#cloud-config\nruncmd: [rke2]\n")?;
    let packed = packer.finish()?;
    without_format(&world, "rke2", json!({}), &packed).await?;
    world
        .machine("flatcar")
        .bootstrap("ignition", r#"{"ignition":{"version":"2.3.0"}}"#)
        .await?;

    world.provisioned("rke2").await?;
    let vm = world.vm("rke2").await?;
    assert_eq!(vm.boots[0].seed["user-data"], packed);
    // What the cloud controller and the CSI plugin go by.
    let meta_data = meta_data(&vm)?;
    assert_eq!(
        (vm.name(), meta_data["local-hostname"].as_str()),
        (Some("rke2"), Some("rke2"))
    );
    assert_eq!(meta_data["instance-id"].as_str(), vm.uuid());
    assert_eq!(
        (&meta_data["zone"], &meta_data["proxmox_node"]),
        (&json!(vm.host), &json!(vm.host))
    );

    world.provisioned("flatcar").await?;
    let vm = world.vm("flatcar").await?;
    let ignition: Value = serde_json::from_slice(&vm.boots[0].seed["user-data"])?;
    let paths: Vec<_> = ignition
        .items("/storage/files")
        .iter()
        .map(|file| file.text("/path"))
        .collect();
    assert!(
        paths.contains(&"/etc/hostname") && paths.contains(&"/etc/proxmox-env"),
        "{paths:?}"
    );
    Ok(())
}

#[tokio::test]
async fn a_node_gets_its_provider_id_and_a_different_one_is_explained() -> Result<()> {
    // Nothing listens at the proxy, and the workload cluster is exempt from it.
    let setup = World::setup().env("HTTPS_PROXY", "http://127.0.0.1:1");
    let world = setup.env("NO_PROXY", "127.0.0.1").start().await?;
    // The bed's own API server stands in for the workload cluster's.
    let kubeconfig = json!({"stringData": {"value": world.bed.admin().kubeconfig("default")}});
    world
        .kube
        .create(&kind::SECRET.object(&format!("{CLUSTER}-kubeconfig"), kubeconfig))
        .await?;
    let mut nodes = Vec::new();
    for (name, provider_id) in [
        ("bare", None),
        ("other", Some("talos://nocloud/192.0.2.10")),
    ] {
        let injected = json!({"metadataSettings": {"providerIDInjection": true}});
        without_format(&world, name, injected, TALOS.as_bytes()).await?;
        world.provisioned(name).await?;
        let uuid = world.vm(name).await?.uuid().unwrap().to_owned();
        let body = json!({"spec": {"providerID": provider_id}, "status": {"nodeInfo": {"systemUUID": uuid.to_uppercase()}}});
        world.kube.create(&kind::NODE.object(&uuid, body)).await?;
        nodes.push(uuid);
    }

    let look = || async {
        Ok(
            world.kube.get(kind::NODE, &nodes[0]).await?["spec"]["providerID"]
                .as_str()
                .map(String::from),
        )
    };
    assert_eq!(
        world.eventually("the Node is linked", look).await?,
        format!("proxmox://{}", nodes[0])
    );
    let message = world.reason("other", "ProviderIdMismatch").await?;
    assert!(
        message.contains("talos://nocloud/192.0.2.10") && message.contains(&nodes[1]),
        "{message}"
    );
    Ok(())
}

#[tokio::test]
async fn a_late_node_is_explained_without_secrets() -> Result<()> {
    let world = World::setup()
        .sim(|sim| sim.time_scale(50.0))
        .start()
        .await?;
    let error = "('scripts-user', RuntimeError('kubeadm join --token abcdef.topsecret'))";
    let status = json!({"v1": {"modules-final": {"errors": [error], "finished": 1.0}}});
    let files = [("/run/cloud-init/status.json".to_owned(), status.to_string())].into();
    world
        .machine("failed")
        .spec(json!({"vmIDRange": {"start": 200, "end": 200}}))
        .await?;
    world.machine("silent").await?;
    let pinged = json!({"checks": {"skipCloudInitStatus": true}});
    world.machine("pinged").spec(pinged).await?;
    world
        .machine("unasked")
        .spec(json!({"checks": {"skipQemuGuestAgent": true}}))
        .await?;
    world
        .until_sim("VM 200 exists", |sim| sim.vm(200).is_some())
        .await?;
    world.sim.set_agent(
        200,
        Agent::Running(AgentAnswers {
            files,
            ..AgentAnswers::default()
        }),
    )?;

    let message = crate::support::says(&world, "failed", "NodeLate", "stage modules-final").await?;
    assert!(
        message.contains("stage modules-final, in the module scripts-user"),
        "{message}"
    );
    assert!(
        world
            .reason("silent", "NodeLate")
            .await?
            .contains("agent does not answer")
    );
    assert!(
        world
            .reason("unasked", "NodeLate")
            .await?
            .contains("skipQemuGuestAgent")
    );
    assert!(
        message.contains("the CPU model kvm64 is too old"),
        "{message}"
    );
    assert!(!format!("{message}{}", world.logs()).contains("topsecret"));
    world.reason("pinged", "NodeLate").await?;
    let pinged = Some(world.vm("pinged").await?.vmid);
    let mut questions = world.sim.requests();
    questions.retain(|request| request.vmid == pinged && request.route.contains("/agent/"));
    assert!(!questions.is_empty() && questions.iter().all(|one| one.route.ends_with("/ping")));
    let unasked = world.vm("unasked").await?.vmid;
    assert!(
        !world
            .sim
            .requests()
            .iter()
            .any(|request| request.vmid == Some(unasked) && request.route.contains("/agent/"))
    );

    world.join("failed").await?;
    let is_clear =
        |machine: &Value| machine.condition("NodeJoined").is_null() && machine.is_true("Ready");
    world
        .until(
            kind::PROXMOX_MACHINE,
            "failed",
            "is no longer late",
            is_clear,
        )
        .await
        .map(drop)
}

#[tokio::test]
async fn a_seed_that_is_to_be_kept_outlasts_the_join_but_not_the_machine() -> Result<()> {
    let world = World::start().await?;
    world
        .machine("a")
        .spec(json!({"seedPolicy": "Keep"}))
        .await?;
    world.ready("a").await?;
    let writes = world.proxmox_writes().len();
    world.join("a").await?;
    world.reason("a", "SeedKept").await?;
    world.assert_quiet().await?;
    assert_eq!(world.proxmox_writes().len(), writes);
    assert_eq!(world.sim.snapshot().isos.len(), 1);
    world.delete_machine("a").await?;
    world.assert_nothing_left().await
}

#[tokio::test]
async fn the_vmids_that_the_csi_plugin_keeps_volumes_under_are_never_chosen() -> Result<()> {
    let world = World::setup()
        .flag("reserved-vmids", "9997,9998")
        .start()
        .await?;
    let range = json!({"vmIDRange": {"start": 9996, "end": 9999}});
    world.machine("a").spec(range.clone()).await?;
    assert_eq!(world.provisioned("a").await?.vmid()?, 9996);
    world.machine("b").spec(range).await?;
    world.reason("b", "VmIdUnavailable").await.map(drop)
}
