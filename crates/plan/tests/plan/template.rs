//! Which templates match, and which can be used.

use capve_plan::{Guest, Inventory, Problem, Reason, TemplateQuery};
use serde_json::{Value, json};

use crate::support::*;

fn with_templates(templates: &[(u32, &str, &str)]) -> Inventory {
    let listed = templates.iter().map(|(vmid, host, tags)| {
        let template = Guest {
            is_template: *vmid >= 9000,
            name: Some("noble".into()),
            tags: parse(tags),
            ..guest(host)
        };
        (id(*vmid), template)
    });
    Inventory {
        guests: listed.collect(),
        ..inventory()
    }
}

fn query(spec: Value) -> TemplateQuery {
    TemplateQuery::of(&Manifests::new(spec).desired()).unwrap()
}

fn tags(tags: &[&str], policy: &str) -> TemplateQuery {
    query(json!({"templateSelector": {"matchTags": tags, "matchPolicy": policy}}))
}

fn found(query: &TemplateQuery, inventory: &Inventory) -> Result<Vec<u32>, Problem> {
    let copies = query.find(inventory)?;
    Ok(copies.iter().map(|(vmid, _)| vmid.get()).collect())
}

#[test]
fn copies_on_several_hosts_all_match_but_their_clones_do_not() {
    let inventory = with_templates(&[
        (100, "pve1", "k8s"),
        (9000, "pve1", "k8s"),
        (9001, "pve2", "k8s"),
    ]);
    for query in [
        query(json!({"templateName": "noble"})),
        tags(&["K8s"], "exact"),
        tags(&["k8s"], "uniqueSubset"),
        tags(&["k8s"], "bestSubset"),
    ] {
        assert_eq!(found(&query, &inventory), Ok(vec![9000, 9001]), "{query}");
        let fresh = |flag| config(&[("name", "noble"), ("tags", "k8s"), ("template", flag)]);
        assert!(query.is_met_by(id(9000), &fresh("1")));
        assert!(!query.is_met_by(id(9000), &fresh("")));
    }
}

#[test]
fn different_images_on_different_hosts_are_not_taken_for_copies() {
    let inventory = with_templates(&[(9000, "pve1", "k8s;v1.33"), (9001, "pve2", "k8s;v1.34")]);
    for policy in ["uniqueSubset", "bestSubset"] {
        let found = found(&tags(&["k8s"], policy), &inventory);
        assert_problem(found, Reason::TemplateAmbiguous, "9001 (k8s;v1.34)");
    }
}

#[test]
fn near_misses_come_nearest_first_with_the_tags_that_differ() {
    let inventory = with_templates(&[
        (9000, "pve1", "x"),
        (9001, "pve1", "a"),
        (9002, "pve1", "a;b;c"),
    ]);
    let words = "9002 (noble) on pve1 also has c, which matchPolicy uniqueSubset would allow; \
                 9001 (noble) on pve1 lacks b; 9000 (noble) on pve1 lacks a;b and also has x";
    let found = found(&tags(&["a", "b"], "exact"), &inventory);
    assert_problem(found, Reason::TemplateNotFound, words);
}

#[test]
fn what_would_fail_after_the_clone_is_found_before_it() {
    let taken = json!({"disks": {"additionalVolumes": [{"disk": "scsi1", "sizeGb": 1}]}});
    let bridgeless = json!({"network": {"networkDevices": [{"name": "net1"}]}});
    for (spec, change, words) in [
        (json!({}), ("scsi0", ""), "no disk to boot from"),
        (json!({}), ("net0", ""), "has no net0"),
        (json!({"full": false}), ("template", ""), "not a template"),
        (json!({"balloonMiB": 1024}), ("memory", "512"), "balloonMiB"),
        (taken, ("scsi1", "ceph:base-9000-disk-1"), "uses scsi1"),
        (bridgeless, ("net1", ""), "no bridge for net1"),
    ] {
        let manifests = Manifests::new(spec);
        let faults = template(9000, "pve1", &[change]).faults(&manifests.desired(), &record());
        assert!(faults[0].message.contains(words), "{faults:?}");
    }
}

#[test]
fn a_vmdk_is_imported_in_a_format_that_can_grow() {
    let spec = serde_json::json!({"clusterName": "a", "url": "", "checksum": "", "storage": "nfs"});
    let spec = serde_json::from_value(spec).unwrap();
    for (file, converts) in [("a.vmdk", true), ("a.raw", false)] {
        let file = parse(&format!("local:import/{file}"));
        let config = capve_plan::image::template_config(&spec, "a", UUID, &file).unwrap();
        assert_eq!(
            config.get("scsi0").unwrap().contains("format=qcow2"),
            converts
        );
    }
}
