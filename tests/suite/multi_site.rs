//! One cluster over several sites, which have the same host names and VMIDs.

mod full;

use capve_sim::{Config, Download, Fault, Host, Rule, Sim, Storage, StorageKind, VmSpec};
use capve_testbed::merged;
use serde_json::Value;

use crate::prelude::*;
use crate::support::*;

const HOSTS: [&str; 3] = ["pve1", "pve2", "pve3"];

fn domain(name: &str, more: Value) -> Value {
    let own = json!({"name": name, "nodes": HOSTS, "credentialsRef": {"name": name}});
    merged(own, &more)
}

fn near() -> Value {
    domain("near", json!({"credentialsRef": null}))
}

/// A cluster with the domain `near` on its default site, and `far` on the one that is returned.
async fn stretched(site: impl FnOnce(Config) -> Config, far: Value) -> Result<(World, Sim)> {
    let world = World::setup().no_cluster().start().await?;
    let other = world.add_site(site).await?;
    world.credentials_for("far", &other).await?;
    let spec = json!({"failureDomains": [near(), domain("far", far)]});
    world.cluster(CLUSTER, spec).await?;
    world.cluster_ready(CLUSTER).await?;
    Ok((world, other))
}

fn cut_off(site: &Sim) -> Result<()> {
    Ok(site.inject(Rule::any(Fault::DropBefore).always())?)
}

fn assert_empty(site: &Sim) {
    let left = site.snapshot();
    assert!(
        left.created().is_empty() && left.isos.is_empty() && left.orphaned_volumes().is_empty()
    );
}

async fn until_domains(world: &World, expected: [bool; 2]) -> Result<Value> {
    let has_them = |cluster: &Value| {
        let domains = cluster.items("/status/failureDomains").iter();
        domains.map(|it| it["controlPlane"] == true).eq(expected)
    };
    let what = format!("has domains for control planes: {expected:?}");
    world
        .until(kind::PROXMOX_CLUSTER, CLUSTER, &what, has_them)
        .await
}

#[tokio::test]
async fn one_template_serves_two_sites_at_one_vmid_with_each_domains_overrides() -> Result<()> {
    let site = |sim: Config| {
        let sim = HOSTS.iter().fold(sim, |sim, name| {
            sim.host(Host::new(name).bridges(&["vmbr0", "vmbr9"]))
        });
        (sim.without_vms()
            .pool("far")
            .storage(Storage::new("seeds", StorageKind::Dir)))
        .vm(VmSpec::template(9100, "pve2", "ceph"))
    };
    let overrides = json!({
        "templateID": 9100, "storage": "local-lvm", "seedStorage": "seeds", "pool": "far",
        "networkDevices": [{"name": "net0", "bridge": "vmbr9", "vlan": 9}],
    });
    let (world, far) = stretched(
        site,
        json!({"region": "north", "nodes": ["pve2"], "overrides": overrides}),
    )
    .await?;
    world.machine("plain").spec(at(200)).await?;
    world
        .machine("there")
        .spec(at(200))
        .failure_domain("far")
        .await?;

    assert_eq!(only_booted(&world, &["plain"]).await?[0].vmid, 200);
    let machine = world.provisioned("there").await?;
    let vm = far.vm(200).unwrap();
    assert!(
        vm.running
            && machine
                .text("/spec/providerID")
                .ends_with(vm.uuid().unwrap())
    );
    assert_eq!(
        (vm.cloned_from, vm.pool.as_deref(), &*vm.host),
        (Some(9100), Some("far"), "pve2")
    );
    assert!(vm.get("scsi0").unwrap().starts_with("local-lvm:"));
    assert!(
        ["bridge=vmbr9", "tag=9"]
            .iter()
            .all(|it| vm.get("net0").unwrap().contains(it))
    );
    assert!(far.snapshot().isos[0].volid.starts_with("seeds:"));
    assert!(
        vm.boots[0]
            .seed_text("meta-data")
            .unwrap()
            .contains("north")
    );
    assert_eq!(
        machine["spec"]["templateID"], 9000,
        "the spec stays as it was written"
    );
    assert_eq!(
        [
            &machine["status"]["site"],
            &machine["status"]["failureDomain"]
        ],
        ["north", "far"]
    );
    let get = [
        "get",
        "proxmoxmachine",
        "there",
        "-o",
        "wide",
        "-n",
        world.kube.namespace(),
    ];
    let table = world.bed.kubectl(&get, "").await?;
    assert!(table.contains("SITE") && table.contains("north"), "{table}");

    world.assert_quiet().await?;
    clean_end(&world).await?;
    assert_empty(&far);
    let secret = world.kube.get(kind::SECRET, "far").await?;
    assert!(secret.items("/metadata/finalizers").is_empty());
    Ok(())
}

#[tokio::test]
async fn an_edited_or_removed_domain_never_sends_capve_to_another_site() -> Result<()> {
    let (world, far) = stretched(|sim| sim, json!({})).await?;
    let namesake = world.add_site(|sim| sim).await?;
    world.credentials_for("namesake", &namesake).await?;
    world
        .machine("a")
        .spec(at(200))
        .failure_domain("far")
        .await?;
    world.provisioned("a").await?;
    let with = |secret: &str| {
        json!([
            near(),
            domain("far", json!({"credentialsRef": {"name": secret}}))
        ])
    };

    for domains in [with("namesake"), json!([near()])] {
        world
            .edit_cluster(CLUSTER, json!({"failureDomains": domains}))
            .await?;
        says(&world, "a", "SiteRemoved", "secret/far").await?;
        world.kube.delete(kind::MACHINE, "a").await?;
        world.inventory_rounds(3).await?;
        assert!(far.vm(200).is_some_and(|vm| vm.running));
    }
    for site in [&world.sim, &namesake] {
        assert!(
            site.requests()
                .iter()
                .all(|request| request.vmid != Some(200))
        );
    }

    // Other credentials will do, once they are known to lead there.
    world.credentials_for("renamed", &far).await?;
    world
        .edit_cluster(CLUSTER, json!({"failureDomains": with("renamed")}))
        .await?;
    world.gone(kind::PROXMOX_MACHINE, "a").await?;
    assert_empty(&far);
    clean_end(&world).await
}

#[tokio::test]
async fn a_lost_site_delays_no_other_and_its_machine_is_abandoned_and_later_destroyed() -> Result<()>
{
    let (world, far) = stretched(|sim| sim, json!({})).await?;
    world
        .machine("a")
        .spec(at(200))
        .failure_domain("far")
        .await?;
    world.provisioned("a").await?;
    cut_off(&far)?;
    world.restart_manager().await?;
    world
        .machine("b")
        .spec(at(200))
        .failure_domain("near")
        .await?;
    booted(&world, "b").await?;

    world
        .edit_cluster(CLUSTER, json!({"withdrawAfter": "20s"}))
        .await?;
    let cluster = until_domains(&world, [true, false]).await?;
    assert!(cluster.is_true("Ready"));
    assert!(
        cluster
            .condition("ProxmoxAvailable")
            .text("/message")
            .starts_with("On the site of far:")
    );
    world.kube.delete(kind::MACHINE, "a").await?;
    says(&world, "a", "ProxmoxError", "abandonAfter").await?;
    world
        .edit_cluster(CLUSTER, json!({"abandonAfter": "30s"}))
        .await?;
    world.gone(kind::MACHINE, "a").await?;
    assert_eq!(world.kube.list(kind::CONFIG_MAP).await?.len(), 1);
    assert!(far.vm(200).is_some());

    far.clear_faults();
    until_domains(&world, [true, true]).await?;
    let look = || async {
        Ok(world
            .kube
            .list(kind::CONFIG_MAP)
            .await?
            .is_empty()
            .then_some(()))
    };
    world.eventually("the tombstone is gone", look).await?;
    assert_empty(&far);
    assert!(world.vm("b").await?.running);
    clean_end(&world).await
}

#[tokio::test]
async fn a_control_plane_is_abandoned_only_once_its_lost_site_is_not_offered() -> Result<()> {
    let (world, far) = stretched(|sim| sim, json!({})).await?;
    (world.edit_cluster(CLUSTER, json!({"abandonAfter": "30s"}))).await?;
    let machine = world.machine("a").control_plane().failure_domain("far");
    machine.await?;
    world.provisioned("a").await?;
    HOSTS.iter().try_for_each(|host| far.host_down(host))?;
    world.kube.delete(kind::MACHINE, "a").await?;
    until_domains(&world, [true, false]).await?;
    says(&world, "a", "ProxmoxUnreachable", "domains are withdrawn").await?;

    // As core does, and its stand-in only at first.
    let cluster = world.kube.get(kind::PROXMOX_CLUSTER, CLUSTER).await?;
    let copy = json!({"failureDomains": cluster["status"]["failureDomains"]});
    (world.kube.patch_status(kind::CLUSTER, CLUSTER, copy)).await?;
    world.gone(kind::MACHINE, "a").await
}

#[tokio::test]
async fn a_hung_default_site_holds_up_no_machine_of_another() -> Result<()> {
    let (world, far) = stretched(|sim| sim, json!({})).await?;
    for host in HOSTS {
        world.sim.hang_host(host, true)?;
    }
    world.restart_manager().await?;
    world.machine("a").failure_domain("far").await?;
    world.provisioned("a").await?;
    world.delete_machine("a").await?;
    assert_empty(&far);
    Ok(())
}

#[tokio::test]
async fn an_image_is_kept_on_its_domains_site_and_orphans_are_found_there() -> Result<()> {
    let overrides = json!({"overrides": {"imageRef": {"name": "node"}}});
    let (world, far) = stretched(Config::without_vms, overrides).await?;
    let url = "https://images.example/node.qcow2";
    far.add_download(url, Download::new("abc"));
    let spec = json!({
        "clusterName": CLUSTER, "failureDomain": "far", "url": url, "storage": "ceph",
        "checksum": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    });
    (world
        .kube
        .create(&kind::PROXMOX_IMAGE.object("node", json!({"spec": spec}))))
    .await?;
    world
        .machine("a")
        .spec(at(200))
        .failure_domain("far")
        .await?;
    world.provisioned("a").await?;
    assert!(far.vm(200).unwrap().running && world.proxmox_writes().is_empty());

    far.clone_vm(200, 300)?;
    let report = (world.reason_of(kind::PROXMOX_CLUSTER, CLUSTER, "OrphanedVms")).await?;
    assert!(
        report.starts_with("On the site of far:") && report.contains("VM 300"),
        "{report}"
    );
    far.remove_vm(300)?;
    clean_end(&world).await?;
    assert_empty(&far);
    Ok(())
}

#[tokio::test]
async fn admission_warns_of_a_site_that_is_taken_from_its_machines() -> Result<()> {
    let spec = json!({"failureDomains": [near(), domain("far", json!({}))]});
    let world = World::setup()
        .webhooks()
        .replicas(0)
        .cluster(spec)
        .start()
        .await?;
    let provisioned = json!({"initialization": {"provisioned": true}});
    world
        .kube
        .patch_status(kind::PROXMOX_CLUSTER, CLUSTER, provisioned)
        .await?;
    let patch = json!({"spec": {"failureDomains": [near()], "credentialsRef": {"name": "other"}}})
        .to_string();
    let mut kubectl = world.sandbox.command(&world.bed.programs().kubectl);
    kubectl.env("KUBECONFIG", world.bed.kubeconfig());
    kubectl.args([
        "patch",
        "proxmoxcluster",
        CLUSTER,
        "--type=merge",
        "-p",
        &patch,
        "-n",
        world.kube.namespace(),
    ]);
    let output = tokio::process::Command::from(kubectl).output().await?;
    let warning = String::from_utf8(output.stderr)?;
    assert!(
        output.status.success()
            && warning.contains("the domain far is removed")
            && warning.contains("spec.credentialsRef: has changed"),
        "{warning}"
    );

    let both = domain("far", json!({"identityRef": {"name": "far"}}));
    let refusal = world
        .edit_cluster(CLUSTER, json!({"failureDomains": [both]}))
        .await;
    assert!(
        refusal
            .unwrap_err()
            .to_string()
            .contains("remove one of them")
    );
    Ok(())
}
