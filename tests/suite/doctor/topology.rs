//! Clusters that are made from a ClusterClass, and what the doctor says of flavors' pitfalls.

use capve_sim::VmSpec;

use super::{Clinic, diagnose, line};
use crate::prelude::*;

const CLASS: &str = include_str!("../../../templates/clusterclass-proxmox-kubeadm.yaml");
const TOPOLOGY: &str = "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: demo}
spec:
  topology:
    classRef: {name: proxmox-kubeadm}
    version: v1.34.3
    controlPlane: {replicas: 3}
    workers:
      machineDeployments:
        - name: big
          class: worker
          replicas: 2
          variables:
            overrides:
              - name: size
                value: {memoryMiB: 8192}
    variables:
      - {name: allowedNodes, value: [pve1, pve2, pve3]}
      - {name: dnsServers, value: [192.0.2.1]}
      - name: ipv4Config
        value: {addresses: [192.0.2.10-192.0.2.16], prefix: 24, gateway: 192.0.2.1}
      - name: template
        value: {id: 9000}
      - {name: cpuType, value: host}
      - {name: bridge, value: vmbr0}
      - name: size
        value: {memoryMiB: 4096}
";

fn image(name: &str, version: &str) -> String {
    let spec = json!({"url": "https://images.example/a.qcow2", "checksum": "0".repeat(64), "storage": "ceph", "kubernetesVersion": version});
    format!(
        "\n---\n{}\n",
        kind::PROXMOX_IMAGE.object(name, json!({"spec": spec}))
    )
}

#[tokio::test]
async fn a_topologys_values_are_checked_against_proxmox_on_their_own_lines() -> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    for manifest in [TOPOLOGY.to_owned(), format!("{TOPOLOGY}---\n{CLASS}")] {
        let found = clinic.check(manifest).await?;
        found.assert_problems(&[]);
        assert_eq!((found.at("warning"), found.hosts().len()), (Vec::new(), 5));
    }
    for (from, to, level, words) in [
        ("id: 9000", "id: 9001", "problem", "The nearest: 9000"),
        ("pve3]", "pve4]", "problem", "pve4"),
        ("8192", "8192000", "problem", "of memory"),
        ("value: host", "value: hots", "problem", "has no CPU model"),
        ("2.16]", "2.14]", "problem", "6 are needed"),
        ("2.16]", "2.15]", "warning", "one more for a rolling update"),
        ("name: cpuType", "name: cpuTyp", "problem", "write cpuType"),
        ("4096", "4 GiB", "problem", "write a whole number"),
        (
            "size\n                value: {memoryMiB: 8192}",
            "firewall\n                value: {}",
            "warning",
            "does not read firewall here",
        ),
        ("class: worker", "class: gpu", "problem", "no worker class"),
    ] {
        let manifest = TOPOLOGY.replace(from, to);
        let (found, start) = (
            clinic.check(&manifest).await?.at(level),
            format!("{} ", line(&manifest, to.lines().next().unwrap())),
        );
        assert!(
            found
                .iter()
                .any(|it| it.starts_with(&start) && it.contains(words)),
            "{to}: {found:#?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_wrong_variable_is_reported_once_and_in_the_topologys_words() -> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    let source = "name: template\n        value: {id: 9000}";
    for (from, to, words) in [
        ("value: host", "value: hots", "has no CPU model"),
        ("{id: 9000}", "{}", "correct the variable"),
        (
            source,
            "{name: imageSelector, value: {image: node}}",
            "move it to spec.topology.variables.imageSelector.matchLabels",
        ),
    ] {
        let found = clinic.check(TOPOLOGY.replace(from, to)).await?;
        let problems = found.at("problem");
        let saying = problems.iter().filter(|it| it.contains(words));
        assert_eq!(saying.count(), 1, "{to}: {problems:#?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_class_that_cannot_be_applied_here_is_said_to_be_unchecked() -> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    let unknown = TOPOLOGY.replace("proxmox-kubeadm", "ours");
    clinic
        .check(unknown)
        .await?
        .assert_has("warning", "add it with -f");
    let exotic = CLASS.replace("quote .bridge", "b64enc .bridge");
    let found = clinic.check(format!("{TOPOLOGY}---\n{exotic}")).await?;
    found.assert_has("warning", "b64enc");
    assert!(found.hosts().is_empty());
    Ok(())
}

#[tokio::test]
async fn the_version_chooses_the_image_and_a_mismatch_is_a_warning() -> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    let source = "name: template\n        value: {id: 9000}";
    let images = image("old", "v1.33.5") + &image("new", "1.34.3");
    let selecting = TOPOLOGY.replace(source, "{name: imageSelector, value: {}}") + &images;
    let found = clinic.check(&selecting).await?;
    found.assert_problems(&[]);
    assert_eq!(found.0["machines"][4]["template"], "image new");
    let later = selecting.replace("version: v1.34.3", "version: v1.35.0");
    clinic
        .check(later)
        .await?
        .assert_has("warning", "There are images for v1.33.5, v1.34.3");
    let own = selecting.replace(
        "name: size\n                value: {memoryMiB: 8192}",
        "{name: template, value: {id: 9000}}",
    );
    assert_eq!(
        clinic.check(own).await?.0["machines"][4]["template"],
        "9000"
    );
    let naming = TOPOLOGY.replace(source, "{name: image, value: old}") + &images;
    clinic
        .check(naming)
        .await?
        .assert_has("warning", "has Kubernetes v1.33.5");
    Ok(())
}

#[tokio::test]
async fn an_old_cpu_model_and_a_dead_port_are_named() -> Result<()> {
    let modern = VmSpec::template(9001, "pve1", "ceph").set("cpu", "cputype=x86-64-v3,flags=+aes");
    let clinic =
        Clinic::start(|sim| sim.vm(modern).vm(VmSpec::template(9000, "pve1", "ceph"))).await?;
    let inheriting = TOPOLOGY.replace("value: host", "value: ''");
    clinic
        .check(&inheriting)
        .await?
        .assert_has("warning", "the CPU model kvm64 is too old");
    assert!(
        clinic
            .check(inheriting.replace("9000", "9001"))
            .await?
            .at("warning")
            .is_empty()
    );

    let moved = format!("{TOPOLOGY}      - {{name: controlPlanePort, value: 7443}}\n");
    clinic.check(&moved).await?.assert_problems(&[]);
    let dead = format!(
        "{moved}---\n{}",
        CLASS.replace("bindPort: {{ toJson .controlPlanePort }}", "bindPort: 6443")
    );
    clinic
        .check(dead)
        .await?
        .assert_has("problem", "nothing would answer on 7443");
    Ok(())
}

#[tokio::test]
async fn the_template_of_an_image_gets_no_warning() -> Result<()> {
    let bare = |vmid| VmSpec::template(vmid, "pve1", "ceph").unset("net0");
    let ours = bare(9001).set(
        "description",
        "capve-id: 6f1c1c0e-7a53-4f0b-9d55-0d6a1f6c2b11",
    );
    let clinic = Clinic::start(|sim| sim.vm(ours).vm(bare(9002))).await?;
    let found = diagnose(clinic.doctor(&[])?).await?;
    found.assert_has("ok", "kept by capve");
    found.assert_has("warning", "9002");
    assert!(!found.at("warning").concat().contains("9001"));
    Ok(())
}

#[tokio::test]
async fn a_shared_image_is_held_to_its_own_identity() -> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    let fence = json!({"secretName": "team", "allowedNamespaces": {"list": ["team"]}, "storages": ["local"]});
    let identity = kind::PROXMOX_IDENTITY.object("team", json!({"spec": fence}));
    let free = format!("{TOPOLOGY}---\n{identity}{}", image("node", "v1.34.3"));
    clinic.check(&free).await?.assert_problems(&[]);
    let confined = free.replace(
        r#""storage":"ceph""#,
        r#""storage":"ceph","identityRef":{"name":"team"}"#,
    );
    clinic
        .check(confined)
        .await?
        .assert_has("problem", "storage ceph");
    Ok(())
}
