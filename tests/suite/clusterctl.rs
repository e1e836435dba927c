//! The full level: the release, installed by the real clusterctl, under Cluster API's managers.
//!
//! A bed is costly, so each test follows a long story.

use std::collections::BTreeSet;

use capve_sim::{Sim, VmSpec};
use capve_testbed::isolation::isolated;
use capve_testbed::{Kind, Port, merged};
use serde_json::Value;

use crate::prelude::*;
use crate::shared_images;
use crate::support::says;

const SYSTEM: &str = "capve-system";
const DEPLOYMENT: &str = "capve-controller-manager";
const NEW_TEMPLATE: u32 = 9001;
const HEALTH_CHECK: Kind = Kind {
    name: "MachineHealthCheck",
    ..kind::MACHINE
};

#[tokio::test]
async fn a_generated_cluster_scales_rolls_and_replaces_a_lost_vm() -> Result<()> {
    isolated(async {
        let bed = Bed::start_full().await?;
        assert_installed(&bed).await?;
        let world = World::setup().on(&bed).start().await?;
        let cluster = world.generate_cluster(CLUSTER).external_etcd();
        cluster.arg("--worker-machine-count=0").await?;
        world.running(1).await?;

        scale(&world, 3, 5).await?;
        roll(&world).await?;
        lose_a_worker(&world).await?;
        let ejected = |sim: &Sim| sim.snapshot().isos.is_empty();
        world.until_sim("the seeds are deleted", ejected).await?;
        // Eight machines, their eight successors, and one replacement.
        assert_eq!(world.calls("POST", "/clone"), 17);

        let namespace = world.kube.namespace();
        let describe = ["describe", "cluster", CLUSTER, "-n", namespace];
        let tree = bed.clusterctl(&describe, &[]).await?;
        let is_ready = |line: &str| line.contains("ProxmoxCluster") && line.contains("True");
        assert!(tree.lines().any(is_ready), "{tree}");

        world.delete_cluster(CLUSTER).await?;
        world.assert_nothing_left().await
    })
    .await
}

/// The Deployment's Pod is admitted where the restricted profile is enforced, and its manager
/// comes to lead with the installed arguments and rights.
async fn assert_installed(bed: &Bed) -> Result<()> {
    let kube = bed.admin().connect(SYSTEM)?;
    let deployment = kube.get(kind::DEPLOYMENT, DEPLOYMENT).await?;
    let pod = kind::POD.object("manager", deployment["spec"]["template"].clone());
    kube.dry_run(&pod).await?;
    let root = json!({"spec": {"securityContext": {"runAsUser": 0}}});
    let refusal = kube.dry_run(&merged(pod, &root)).await.unwrap_err();
    let refusal = refusal.to_string();
    assert!(refusal.contains("PodSecurity \"restricted"), "{refusal}");

    let manager = bed.webhook_manager()?;
    let leads = || async {
        let log = manager.process.log();
        anyhow::ensure!(log.contains("the controllers are running"), "it is idle");
        Ok(())
    };
    manager.process.ready(leads).await
}

async fn scale(world: &World, control_planes: usize, workers: usize) -> Result<()> {
    for (kind, name, replicas) in [
        (kind::CONTROL_PLANE, "test-control-plane", control_planes),
        (kind::MACHINE_DEPLOYMENT, "test-workers", workers),
    ] {
        let patch = json!({"spec": {"replicas": replicas}});
        world.kube.patch(kind, name, patch).await?;
    }
    let machines = world.running(control_planes + workers).await?;

    let workload = world.workload(CLUSTER).await?;
    let (mut addresses, mut hosts) = (BTreeSet::new(), BTreeSet::new());
    for machine in &machines {
        let vm = world.vm(infrastructure(machine)).await?;
        let node = machine.text("/status/nodeRef/name");
        let node = workload.get(kind::NODE, node).await?;
        let provider_id = format!("proxmox://{}", vm.uuid().unwrap());
        assert!(vm.running);
        assert_eq!(node["spec"]["providerID"], provider_id);
        assert_eq!(node.addresses(), machine.addresses());
        addresses.extend(machine.addresses());
        if !is_worker(machine) {
            hosts.insert(vm.host);
        }
    }
    assert_eq!(addresses.len(), machines.len());
    assert_eq!(hosts.len(), control_planes);
    Ok(())
}

/// Moves the control plane and the workers to a ProxmoxMachineTemplate of a new VM template.
async fn roll(world: &World) -> Result<()> {
    let count = world.sim.snapshot().created().len();
    let image = VmSpec::template(NEW_TEMPLATE, "pve1", "ceph");
    world.sim.add_vm(image)?;
    let (kube, kind) = (&world.kube, kind::PROXMOX_MACHINE_TEMPLATE);
    let old = kube.get(kind, "test-worker").await?;
    let change = json!({"template": {"spec": {"templateID": NEW_TEMPLATE}}});
    let spec = merged(old["spec"].clone(), &change);
    let new = kind.object("new", json!({"spec": spec}));
    kube.create(&new).await?;

    let template = json!({"spec": {"infrastructureRef": {"name": "new"}}});
    let control_plane = json!({"spec": {"machineTemplate": template}});
    (kube.patch(kind::CONTROL_PLANE, "test-control-plane", control_plane)).await?;
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "100%"}});
    let workers = json!({"spec": {"template": template, "rollout": {"strategy": strategy}}});
    (kube.patch(kind::MACHINE_DEPLOYMENT, "test-workers", workers)).await?;

    let rolled = |sim: &Sim| {
        let proxmox = sim.snapshot();
        let vms = proxmox.created();
        vms.len() == count && vms.iter().all(|vm| vm.cloned_from == Some(NEW_TEMPLATE))
    };
    let look = || async { Ok(rolled(&world.sim).then_some(())) };
    world.eventually("every VM is a new one", look).await?;
    world.running(count).await.map(drop)
}

/// Removes a VM behind capve's back. The shipped MachineHealthCheck is only made less patient.
async fn lose_a_worker(world: &World) -> Result<()> {
    let silent = json!([{"type": "Ready", "status": "Unknown", "timeoutSeconds": 1}]);
    let patch = json!({"spec": {"checks": {"unhealthyNodeConditions": silent}}});
    world.kube.patch(HEALTH_CHECK, CLUSTER, patch).await?;
    let machines = world.kube.list(kind::MACHINE).await?;
    let lost = machines.iter().find(|machine| is_worker(machine)).unwrap();
    let vm = world.vm(infrastructure(lost)).await?;
    world.sim.remove_vm(vm.vmid)?;

    world.gone(kind::MACHINE, lost.name()).await?;
    world.running(machines.len()).await?;
    assert_eq!(world.sim.snapshot().created().len(), machines.len());
    Ok(())
}

#[tokio::test]
async fn plain_and_classy_clusters_survive_a_move_and_an_upgrade_untouched() -> Result<()> {
    isolated(async {
        let (source, target) = tokio::try_join!(Bed::start_full(), Bed::start_full())?;
        let world = World::setup().on(&source).namespace("team").start().await?;
        world.generate_cluster(CLUSTER).await?;
        let classy = world.generate_cluster("classy").arg("--flavor=topology");
        classy
            .arg("--worker-machine-count=1")
            .variable("CONTROL_PLANE_ENDPOINT_IP", "192.0.2.5")
            .await?;
        world.credentials("for-images", json!({})).await?;
        let own = json!({"credentialsRef": {"name": "for-images"}});
        shared_images::create(&world, "v1.34.3", own).await?;
        world.running(3).await?;
        shared_images::ready(&world, "v1.34.3").await?;
        resize_by_variable(&world, "classy").await?;
        let ejected = |sim: &Sim| sim.snapshot().isos.is_empty();
        world.until_sim("the seeds are deleted", ejected).await?;
        world.assert_quiet().await?;
        let before = state(&world).await?;

        let setup = World::setup().on(&target).namespace("team");
        let moved = setup.proxmox_of(&world).start().await?;
        world.move_to(&moved).await?;
        assert_eq!(state(&moved).await?, before);
        assert!(world.kube.list(kind::PROXMOX_MACHINE).await?.is_empty());
        assert!(world.kube.list(kind::PROXMOX_IMAGE).await?.is_empty());
        shared_images::ready(&moved, "v1.34.3").await?;
        uninstall(&source).await?;

        upgrade(&moved).await?;
        assert_eq!(state(&moved).await?, before);

        let deletions = [CLUSTER, "classy"].map(|name| moved.delete_cluster(name));
        futures::future::try_join_all(deletions).await?;
        shared_images::delete(&moved, "v1.34.3").await?;
        moved.assert_nothing_left().await
    })
    .await
}

/// The commands of `docs/backup.md`.
#[tokio::test]
async fn a_restored_backup_finds_its_vms_and_reports_a_younger_one() -> Result<()> {
    isolated(async {
        let (source, target) = tokio::try_join!(Bed::start_full(), Bed::start_full())?;
        let world = World::setup().on(&source).namespace("team").start().await?;
        let cluster = world
            .generate_cluster(CLUSTER)
            .arg("--worker-machine-count=0");
        cluster
            .variable("NODE_IP_RANGES", "[192.0.2.10-192.0.2.11]")
            .await?;
        let first = world.running(1).await?;
        // A backup that still lists the seed would have the restored manager delete it again.
        (world.reason(infrastructure(&first[0]), "SeedEjected")).await?;
        let (before, _) = state(&world).await?;
        let backup = world.sandbox.dir().join("backup");
        std::fs::create_dir(&backup)?;
        let to = format!("--to-directory={}", backup.display());
        source.clusterctl(&["move", "-n", "team", &to], &[]).await?;

        let one_worker = || json!({"spec": {"replicas": 1}});
        (world
            .kube
            .patch(kind::MACHINE_DEPLOYMENT, "test-workers", one_worker()))
        .await?;
        let machines = world.running(2).await?;
        let younger = machines.iter().find(|machine| is_worker(machine)).unwrap();
        let orphan = world.vm(infrastructure(younger)).await?;
        let address = younger.addresses()[0];
        let ejected = |sim: &Sim| sim.snapshot().isos.is_empty();
        world.until_sim("the seeds are deleted", ejected).await?;
        world.assert_quiet().await?;
        world.kill_managers();
        let writes = world.proxmox_writes().len();

        let port = Port::claim()?;
        let setup = World::setup()
            .on(&target)
            .namespace("team")
            .proxmox_of(&world);
        let setup = setup.flag("diagnostics-address", &*format!("127.0.0.1:{port}"));
        let restored = setup.flag("insecure-diagnostics", "true").start().await?;
        let from = format!("--from-directory={}", backup.display());
        target.clusterctl(&["move", &from], &[]).await?;
        restored.running(1).await?;
        assert_eq!(state(&restored).await?, (before, writes));

        let vm = format!("VM {}", orphan.vmid);
        let report = restored
            .reason_of(kind::PROXMOX_CLUSTER, CLUSTER, "OrphanedVms")
            .await?;
        assert!(report.contains(&vm) && report.contains(address), "{report}");
        let look = || async {
            let mut events = restored.kube.list(kind::EVENT).await?.into_iter();
            Ok(events.find(|event| event["reason"] == "OrphanedVms"))
        };
        let event = restored.eventually("an event tells of it", look).await?;
        assert!(event.text("/message").contains(&vm), "{event}");
        let client = reqwest::Client::builder().no_proxy().build()?;
        let metrics = client.get(format!("http://127.0.0.1:{port}/metrics"));
        let metrics = metrics.send().await?.text().await?;
        let counts_it =
            |line: &str| line.starts_with("capve_orphaned_vms{") && line.ends_with(" 1");
        assert!(metrics.lines().any(counts_it), "{metrics}");
        let is_full =
            |line: &str| line.starts_with("capve_free_addresses{") && line.ends_with(" 0.0");
        assert!(metrics.lines().any(is_full), "{metrics}");

        // The orphan has the range's last address, until an admin destroys it.
        (restored
            .kube
            .patch(kind::MACHINE_DEPLOYMENT, "test-workers", one_worker()))
        .await?;
        let look = || async {
            let machines = restored.kube.list(kind::MACHINE).await?;
            Ok(machines.into_iter().find(is_worker))
        };
        let worker = restored.eventually("a worker is made", look).await?;
        says(
            &restored,
            infrastructure(&worker),
            "AddressesExhausted",
            &vm,
        )
        .await?;
        assert_eq!(restored.proxmox_writes().len(), writes);
        restored.sim.remove_vm(orphan.vmid)?;
        let worker = restored.provisioned(infrastructure(&worker)).await?;
        assert_eq!(worker.addresses(), [address]);
        Ok(())
    })
    .await
}

/// Cluster API finds the change by a dry run on the immutable template, then replaces that.
async fn resize_by_variable(world: &World, cluster: &str) -> Result<()> {
    let machines = world.kube.list(kind::MACHINE).await?;
    let old = machines.iter().find(|machine| is_worker(machine)).unwrap();
    let pool = json!({
        "class": "worker",
        "name": "workers",
        "replicas": 1,
        "variables": {"overrides": [{"name": "size", "value": {"numCores": 6}}]},
    });
    let patch = json!({"spec": {"topology": {"workers": {"machineDeployments": [pool]}}}});
    world.kube.patch(kind::CLUSTER, cluster, patch).await?;
    world.gone(kind::MACHINE, old.name()).await?;
    let machines = world.running(machines.len()).await?;
    let new = machines.iter().find(|machine| is_worker(machine)).unwrap();
    assert_eq!(world.vm(infrastructure(new)).await?.get("cores"), Some("6"));
    Ok(())
}

/// Upgrades to this checkout under a higher version, and restarts what a kubelet would.
async fn upgrade(world: &World) -> Result<()> {
    let (bed, image) = (&world.bed, "registry.example.com/capve:next");
    let (series, _) = capve_release::VERSION.rsplit_once('.').unwrap();
    let version = format!("{series}.999");
    bed.publish(&version, &image.parse()?)?;
    let provider = format!("--infrastructure=proxmox:{version}");
    let upgrade = ["upgrade", "apply", &provider];
    let roots = world.sim.ca_pem().repeat(2);
    bed.clusterctl(&upgrade, &[("PROXMOX_ROOT_CA", &roots)])
        .await?;

    let system = world.kube.within(SYSTEM);
    assert_eq!(
        system
            .secret("capmox-manager-credentials", "root_ca")
            .await?,
        roots
    );
    let deployment = system.get(kind::DEPLOYMENT, DEPLOYMENT).await?;
    let pod = &deployment["spec"]["template"]["spec"];
    assert_eq!(pod.text("/containers/0/image"), image);
    bed.start_webhooks().await?;
    world.restart_manager().await?;
    world.assert_quiet().await
}

/// The commands of `docs/install.md` leave nothing of capve.
async fn uninstall(bed: &Bed) -> Result<()> {
    let delete = [
        "delete",
        "--infrastructure=proxmox",
        "--include-crd",
        "--include-namespace",
    ];
    bed.clusterctl(&delete, &[]).await?;
    let ours = "--selector=cluster.x-k8s.io/provider=infrastructure-proxmox";
    let roles = ["delete", "clusterroles,clusterrolebindings", ours];
    bed.kubectl(&roles, "").await?;

    let kinds = "namespaces,crds,validatingwebhookconfigurations,mutatingwebhookconfigurations";
    let list = ["get", kinds, ours, "--output=json"];
    let left: Value = serde_json::from_str(&bed.kubectl(&list, "").await?)?;
    for object in left.items("/items") {
        assert!(object.is_deleting(), "{} is left", object.name());
    }
    Ok(())
}

/// Each ready machine's name, providerID and addresses, and the number of writes to Proxmox.
async fn state(world: &World) -> Result<(Vec<Value>, usize)> {
    let mut identities = Vec::new();
    for machine in world.kube.list(kind::PROXMOX_MACHINE).await? {
        let machine = world.ready(machine.name()).await?;
        let provider_id = machine.text("/spec/providerID");
        identities.push(json!([machine.name(), provider_id, machine.addresses()]));
    }
    Ok((identities, world.proxmox_writes().len()))
}

fn infrastructure(machine: &Value) -> &str {
    machine.text("/spec/infrastructureRef/name")
}

fn is_worker(machine: &Value) -> bool {
    machine["metadata"]["labels"]["cluster.x-k8s.io/control-plane"].is_null()
}
