//! Which notes name one site, and which tokens may share a list.

use capve_plan::Reason;
use capve_plan::site::{SiteId, Visibility};
use capve_proxmox_types::Permissions;
use serde_json::{Value, from_value, json};

use crate::support::*;

#[test]
fn the_authority_tells_sites_apart_and_a_host_may_found_a_cluster() {
    let site = |note: Value| SiteId(from_value(note).unwrap());
    let lone = site(json!({"nodes": ["pve"], "authority": "AA"}));
    for (other, is_same) in [
        (json!({"nodes": ["pve"], "authority": "AA"}), true),
        (
            json!({"name": "lab", "nodes": ["pve", "pve2"], "authority": "AA"}),
            true,
        ),
        (json!({"nodes": ["pve"], "authority": "BB"}), false),
        (json!({"nodes": ["pve"]}), true),
        (json!({"nodes": ["left"], "authority": "AA"}), false),
    ] {
        let other = site(other);
        assert_eq!(
            [lone.may_be(&other), other.may_be(&lone)],
            [is_same; 2],
            "{other:?}"
        );
    }
    assert_eq!(lone.name(), "pve");
}

#[test]
fn tokens_see_the_same_if_they_may_audit_the_same() {
    let of = |more: Value| {
        let mut paths = json!({"/vms": {"VM.Audit": true}, "/vms/7": {"VM.Audit": true}});
        (paths.as_object_mut().unwrap()).extend(more.as_object().unwrap().clone());
        Visibility::of(&Permissions(from_value(paths).unwrap()))
    };
    let plain = of(json!({}));
    let tenant =
        json!({"/pool/a": {"Pool.Audit": true}, "/vms/7": {"VM.Audit": false, "VM.Clone": false}});
    assert_eq!(of(tenant), plain);
    assert_ne!(of(json!({"/vms/7": {}})), plain);
    assert_ne!(of(json!({"/storage/a": {"Datastore.Audit": true}})), plain);
    assert_problem(
        of(json!({"/vms": {"VM.Audit": false}})),
        Reason::MissingPrivilege,
        "with propagation",
    );
}
