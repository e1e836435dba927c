//! Which site a VM is on, what differs there, and when a site's domains are withdrawn.

use std::time::Duration;

use capve_api::{ProxmoxCluster, ProxmoxMachineSpec};
use capve_plan::access::Access;
use capve_plan::{Reason, Record, availability, effective};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, from_value, json};

use crate::support::*;

fn domain(name: &str, secret: Option<&str>) -> Value {
    json!({"name": name, "nodes": HOSTS, "credentialsRef": secret.map(|name| json!({"name": name}))})
}

/// The Secrets `b` and `b2` have led to one site, and `c` to its namesake.
fn cluster(domains: Value) -> ProxmoxCluster {
    let note = |authority| json!({"name": "lab", "nodes": HOSTS, "authority": authority});
    let sites = json!({"secret/b": note("BB"), "secret/b2": note("BB"), "secret/c": note("CC")});
    let annotations = json!({
        "capve.cluster.x-k8s.io/proxmox-cluster": note("AA").to_string(),
        "capve.cluster.x-k8s.io/sites": sites.to_string(),
    });
    let spec = json!({"allowedNodes": ["pve1"], "failureDomains": domains});
    from_value(json!({"metadata": {"annotations": annotations}, "spec": spec})).unwrap()
}

fn made_with(key: Option<&str>) -> Record {
    let mut record = record();
    record.site = key.map(String::from);
    record
}

#[test]
fn a_record_keeps_its_site_whatever_becomes_of_its_domain() {
    let key = |domains, record: &Record| {
        Access::for_vm(&cluster(domains), Some(record), Some("x")).map(|it| it.key)
    };
    let (on_b, at_home) = (made_with(Some("secret/b")), made_with(None));
    let moved = json!([domain("x", Some("c")), domain("y", Some("b"))]);
    assert_eq!(key(moved.clone(), &on_b), Ok(Some("secret/b".into())));
    assert_eq!(key(moved, &at_home), Ok(None));
    assert_eq!(
        key(json!([domain("y", Some("b2"))]), &on_b),
        Ok(Some("secret/b2".into()))
    );
    for domains in [
        json!([]),
        json!([domain("x", None)]),
        json!([domain("x", Some("c"))]),
        json!([domain("x", Some("new"))]),
    ] {
        assert_problem(
            key(domains, &on_b),
            Reason::SiteRemoved,
            "with the credentials secret/b",
        );
    }
}

#[test]
fn a_new_vm_follows_its_domain_and_sees_only_that_sites_hosts() {
    let cluster = cluster(json!([domain("a", None), domain("b", Some("b"))]));
    let of = |domain| Access::for_vm(&cluster, None, domain);
    assert_eq!(
        [of(None).unwrap().key, of(Some("a")).unwrap().key],
        [None, None]
    );
    assert_problem(of(Some("z")), Reason::InvalidSpec, "no failure domain");
    for (name, allowed) in [("a", 1), ("b", 0)] {
        let on_site = effective::cluster(&cluster.spec, &of(Some(name)).unwrap(), None);
        assert_eq!(
            Vec::from_iter(on_site.failure_domains.iter().map(|it| &*it.name)),
            [name]
        );
        assert_eq!(on_site.allowed_nodes.len(), allowed);
    }
}

#[test]
fn overrides_replace_the_whole_choice_of_template_and_leave_the_rest() {
    let spec: ProxmoxMachineSpec = from_value(json!({
        "sourceNode": "pve1", "templateID": 9000, "snapName": "old", "numCores": 4,
        "disks": {"additionalVolumes": [{"disk": "scsi1", "sizeGb": 5, "storage": "ceph"}]},
        "network": {"networkDevices": [{"name": "net0", "bridge": "vmbr0", "vlan": 7}]},
    }))
    .unwrap();
    let overrides = from_value(json!({
        "templateName": "noble", "storage": "zfs", "pool": "far",
        "networkDevices": [{"name": "net0", "bridge": "vmbr9"}, {"name": "net1", "vlan": 9}],
    }))
    .unwrap();
    let expected: ProxmoxMachineSpec = from_value(json!({
        "templateName": "noble", "storage": "zfs", "pool": "far", "numCores": 4,
        "disks": {"additionalVolumes": [{"disk": "scsi1", "sizeGb": 5, "storage": "zfs"}]},
        "network": {"networkDevices": [{"name": "net0", "bridge": "vmbr9", "vlan": 7}]},
    }))
    .unwrap();
    assert_eq!(
        *effective::machine(&spec, &Default::default(), Some(&overrides), None, false),
        expected
    );
}

#[test]
fn domains_are_withdrawn_in_time_for_a_replacement_and_one_is_always_left() {
    let withdrawn = |down: &[&str], minutes, abandon_after: Option<&str>| {
        let mut cluster = cluster(json!([domain("a", None), domain("b", Some("b"))]));
        cluster.spec.abandon_after = abandon_after.map(String::from);
        let status = |access: &Access| {
            let trouble = down
                .contains(&access.label())
                .then_some(Reason::ProxmoxUnreachable);
            availability::site_status(&cluster, access, trouble, &Time(Default::default()))
        };
        let sites = Vec::from_iter(Access::all(&cluster.spec).iter().map(status));
        let names = availability::withdrawn(&cluster, &sites, |_| Duration::from_mins(minutes));
        Vec::from_iter(names.into_iter().cloned()).join(",")
    };
    assert_eq!(withdrawn(&["secret/b"], 4, Some("1h")), "");
    assert_eq!(withdrawn(&["secret/b"], 5, None), "b");
    assert_eq!(withdrawn(&["default"], 2, Some("2m")), "a");
    assert_eq!(withdrawn(&["default", "secret/b"], 60, None), "");
}

#[test]
fn a_lost_domain_counts_as_offered_only_while_its_withdrawal_can_be_awaited() {
    let offers = |down: &[&str], is_offered: bool, metadata: Value| {
        let mut cluster = cluster(json!([domain("a", None), domain("b", Some("b"))]));
        let status = |access: &Access| {
            let trouble = (down.contains(&access.label())).then_some(Reason::ProxmoxUnreachable);
            availability::site_status(&cluster, access, trouble, &Time(Default::default()))
        };
        let sites = Vec::from_iter(Access::all(&cluster.spec).iter().map(status));
        cluster.status.get_or_insert_default().sites = sites;
        let domains =
            json!([{"name": "a", "controlPlane": true}, {"name": "b", "controlPlane": is_offered}]);
        let owner =
            json!({"metadata": metadata, "spec": {}, "status": {"failureDomains": domains}});
        availability::offers_lost_domain(&from_value(owner).unwrap(), &cluster)
    };
    let deleted = json!({"deletionTimestamp": "2025-01-01T00:00:00Z"});
    assert!(offers(&["secret/b"], true, json!({})));
    assert!(!offers(&["secret/b"], false, json!({})));
    assert!(!offers(&[], true, json!({})));
    assert!(!offers(&["default", "secret/b"], true, json!({})));
    assert!(!offers(&["secret/b"], true, deleted));
}
