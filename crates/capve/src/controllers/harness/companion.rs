//! An object that names its Cluster, and goes wherever that goes: an image or a warm pool.

use std::sync::Arc;

use capve_api::ProxmoxCluster;
use capve_api::capi::CLUSTER_NAME_LABEL;
use capve_api::names::RECORD_ANNOTATION;
use capve_plan::placement::Reservation;
use capve_plan::reservation::Entry;
use capve_plan::{Problem, Reason, Record};
use kube::ResourceExt;
use kube::core::OwnerRefExt;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Scope, SiteAccess};
use crate::context::Context;
use crate::k8s::{self, Error};

pub(in crate::controllers) fn required(
    cluster: &Option<Arc<ProxmoxCluster>>,
) -> Result<&Arc<ProxmoxCluster>, Problem> {
    let message =
        "spec.clusterName names no Cluster with a ProxmoxCluster, which says how to reach Proxmox";
    cluster
        .as_ref()
        .ok_or_else(|| Problem::new(Reason::WaitingForClusterInfrastructure, message))
}

/// Whether the cluster waits for its companions to go. Their VMs cannot be destroyed without it.
pub(in crate::controllers) fn is_awaited_by(cluster: &Option<Arc<ProxmoxCluster>>) -> bool {
    (cluster.as_deref())
        .is_some_and(|cluster| k8s::is_deleting(cluster) && !k8s::is_being_moved(cluster))
}

/// Whether the object has its finalizer, and the owner that makes `clusterctl move` take it along.
pub(in crate::controllers) fn is_held<S: Scope>(
    object: &S::Object,
    cluster: &ProxmoxCluster,
) -> bool {
    k8s::has_finalizer(object, S::FINALIZER)
        && object.has_owner_reference(&cluster.uid().unwrap_or_default())
}

/// Stores `record`, and makes the object held.
pub(in crate::controllers) fn patch<S: Scope>(
    object: &S::Object,
    (cluster_name, cluster): (&str, &ProxmoxCluster),
    record: &impl Serialize,
) -> Result<(String, Value), Error> {
    let (text, owner) = (
        serde_json::to_string(record)?,
        k8s::owner_reference(cluster),
    );
    let others = object
        .owner_references()
        .iter()
        .filter(|known| known.kind != owner.kind);
    let patch = json!({"metadata": {
        "annotations": {RECORD_ANNOTATION: text},
        "labels": {CLUSTER_NAME_LABEL: cluster_name},
        "finalizers": k8s::finalizers_with(object, S::FINALIZER),
        "ownerReferences": Vec::from_iter(others.chain([&owner])),
    }});
    Ok((text, patch))
}

/// Keeps others off the VMIDs of VMs that are being destroyed. A disk that one leaves can be proved
/// its own only while its VMID is free, and a restart forgets what was reserved.
pub(in crate::controllers) fn keep_vmids<'a>(
    ctx: &Context,
    scope: &impl Scope,
    records: impl IntoIterator<Item = &'a Record>,
) {
    // A record is input, so it reserves nothing unless its cluster's credentials work.
    let way = (scope.site().ok()).filter(|way| way.access().is_available(&way.cluster));
    let Some(id) = way.and_then(SiteAccess::id) else {
        return;
    };
    let sites = &ctx.connections.sites;
    for record in records {
        if let Some(vmid) = record.vmid.filter(|_| !record.volumes.is_empty()) {
            let entry = Entry::firm(Reservation::unplaced(vmid));
            sites.enter(&sites.get(&id, ctx.clock), record, Some(entry), true);
        }
    }
}
