//! Holds the shipped cluster templates against the seed that their guests will get.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use capve_seed::{Format, Metadata, Seed};
use regex::Regex;
use serde_json::Value;

use crate::{fixtures::*, tools::succeed};

fn read(path: &str) -> String {
    fs::read_to_string(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../..")
            .join(path),
    )
    .unwrap()
}

/// The text of every shipped template.
fn shipped() -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../templates");
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.is_file())
        .map(|path| fs::read_to_string(path).unwrap())
        .collect()
}

fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    let pattern = Regex::new(pattern).unwrap();
    pattern
        .captures_iter(text)
        .map(|found| found[1].to_owned())
        .collect()
}

/// `ds.meta_data.<key>`, as cloud-init looks it up.
fn look_up(metadata: Metadata, key: &str) -> Option<String> {
    let files = Seed::scrubbed(Format::CloudConfig, metadata, simple())
        .files()
        .unwrap();
    let document = yaml(&files.meta_data);
    let mut entries = document.as_object()?.iter();
    let (_, value) = entries.find(|(name, _)| name.replace('-', "_") == key)?;
    value.as_str().map(String::from)
}

#[test]
fn every_meta_data_key_of_a_shipped_template_exists() {
    let keys = captures(r"ds\.meta_data\.(\w+)", &shipped());
    assert!(keys.contains("instance_id"), "{keys:?}");
    for key in keys {
        assert!(
            look_up(metadata(), &key).is_some_and(|v| !v.is_empty()),
            "{key}"
        );
    }
}

#[test]
fn keys_used_as_labels_are_valid_label_values_whatever_proxmox_calls_things() {
    let keys = captures(r"=\{\{\s+ds\.meta_data\.(\w+)", &shipped());
    assert!(
        keys.contains("zone") && keys.contains("proxmox_node"),
        "{keys:?}"
    );
    let label = Regex::new("^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$").unwrap();
    for name in [
        "pve1",
        "",
        "-Rack 1, é/2.",
        "https://pve:8006",
        &"x-".repeat(40),
        &"x_y".repeat(30),
        &"-x".repeat(40),
    ] {
        let metadata = Metadata {
            region: name.into(),
            zone: name.into(),
            proxmox_node: name.into(),
            instance_type: name.into(),
            ..metadata()
        };
        for key in &keys {
            let value = look_up(metadata.clone(), key).unwrap();
            assert!(label.is_match(&value), "{key}={value}");
        }
    }
}

#[test]
fn every_variable_is_documented_and_the_sample_sets_the_required_ones() {
    const FROM_FLAGS: [&str; 4] = [
        "CLUSTER_NAME",
        "CONTROL_PLANE_MACHINE_COUNT",
        "KUBERNETES_VERSION",
        "WORKER_MACHINE_COUNT",
    ];
    let (page, sample) = (
        read("docs/flavors.md"),
        yaml(&read("clusterctl/clusterctl.yaml")),
    );
    for name in captures(r"\$\{(\w+)", &shipped()) {
        assert!(
            page.contains(&format!("`{name}`")),
            "docs/flavors.md lacks {name}"
        );
    }
    for name in captures(r"\$\{(\w+)\}", &shipped()) {
        let is_set = sample[&name].is_string() || FROM_FLAGS.contains(&name.as_str());
        assert!(is_set, "clusterctl/clusterctl.yaml lacks {name}");
    }
}

#[test]
fn kube_vip_has_super_admin_rights_only_during_kubeadm_init() {
    let template = read("templates/cluster-template.yaml");
    let control_plane = template
        .split("---\n")
        .find(|d| d.contains("\nkind: KubeadmControlPlane"));
    let control_plane = yaml(&control_plane.unwrap().replace("[${VM_SSH_KEYS}]", "[]"));
    let script = control_plane["spec"]["kubeadmConfigSpec"]["files"][0]["content"]
        .as_str()
        .unwrap();

    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    for path in ["etc/kube-vip", "run/kubeadm"] {
        fs::create_dir_all(root.join(path)).unwrap();
    }
    let confined = script.replace("/etc/", "etc/").replace("/run/", "run/");
    let install = |arguments: &[&str]| -> Value {
        succeed(
            Command::new("sh")
                .args(["-c", &confined, "sh"])
                .args(arguments)
                .current_dir(root),
        );
        let pod = fs::read_to_string(root.join("etc/kubernetes/manifests/kube-vip.yaml"));
        yaml(&pod.unwrap())["spec"].take()
    };
    let kubeconfig = |pod: Value| pod["volumes"][0]["hostPath"]["path"].clone();

    let joining = install(&["2001:db8::4", "ens18"]);
    let values = [0, 1, 2].map(|index| &joining["containers"][0]["env"][index]["value"]);
    assert_eq!(values, ["2001:db8::4", "128", "ens18"]);
    assert_eq!(kubeconfig(joining), "etc/kubernetes/admin.conf");

    fs::write(
        root.join("run/kubeadm/kubeadm.yaml"),
        "kind: InitConfiguration\n",
    )
    .unwrap();
    assert_eq!(
        kubeconfig(install(&["192.0.2.4"])),
        "etc/kubernetes/super-admin.conf"
    );
    fs::write(root.join("etc/kubernetes/admin.conf"), "").unwrap();
    assert_eq!(
        kubeconfig(install(&["192.0.2.4"])),
        "etc/kubernetes/admin.conf"
    );
}
