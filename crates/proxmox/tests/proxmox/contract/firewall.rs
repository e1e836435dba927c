//! Calls about firewalls. The shared schema files do not have them.

use capve_proxmox::{ErrorKind::DigestMismatch, FirewallEdit::*};

use super::{Bed, RUNNING, id};
use crate::parse;

pub async fn every_edit(bed: &Bed) {
    let (client, pve1, vmid, comment) = (&bed.client, parse("pve1"), id(RUNNING), "a, b");
    assert!(!client.datacenter_firewall().await.unwrap().is_enabled);
    bed.sim.set_datacenter_firewall(true);
    bed.sim.set_security_groups(&["web"]);
    let datacenter = client.datacenter_firewall().await.unwrap();
    assert!(datacenter.is_enabled && datacenter.security_groups.contains("web"));
    let edit = async |edit| client.edit_firewall(&pve1, vmid, &edit).await;

    let options = async || client.firewall_options(&pve1, vmid).await.unwrap();
    let (values, digest) = (vec![("enable", "1")], options().await.digest);
    let enable = SetOptions { values, digest };
    edit(enable.clone()).await.unwrap();
    assert_eq!(
        options().await.values,
        [("enable".into(), "1".into())].into()
    );
    assert_eq!(edit(enable).await.unwrap_err().kind(), &DigestMismatch);

    let rules = async || client.firewall_rules(&pve1, vmid).await.unwrap();
    for group in ["db", "web"].map(String::from) {
        edit(AddGroup { group, comment }).await.unwrap();
    }
    let (position, digest) = (0, rules().await.remove(0).digest);
    edit(MoveRule {
        position,
        before: 2,
        digest,
    })
    .await
    .unwrap();
    let digest = rules().await.remove(0).digest;
    edit(RemoveRule { position, digest }).await.unwrap();
    let rule = rules().await.remove(0);
    assert!(rule.is_enabled && rule.comment.as_deref() == Some(comment));
    assert_eq!(rule.group.as_deref(), Some("web"));

    let sets = async || client.ip_sets(&pve1, vmid).await.unwrap();
    let (draft, set) = (|| "draft".to_owned(), || "own".to_owned());
    edit(AddSet {
        name: draft(),
        comment,
    })
    .await
    .unwrap();
    edit(RenameSet {
        from: draft(),
        to: set(),
    })
    .await
    .unwrap();
    for cidr in ["192.0.2.1/32", "2001:db8::/64"].map(String::from) {
        edit(AddEntry {
            set: set(),
            cidr,
            comment,
        })
        .await
        .unwrap();
    }
    let cidr = "2001:db8::/64".into();
    edit(RemoveEntry { set: set(), cidr }).await.unwrap();
    let read = sets().await.remove(0);
    assert_eq!((read.name, read.comment.as_deref()), (set(), Some(comment)));
    assert!(
        read.entries
            .iter()
            .map(|entry| &entry.cidr)
            .eq(["192.0.2.1"])
    );
    edit(RemoveSet { name: set() }).await.unwrap();
    assert_eq!(sets().await, []);
}
