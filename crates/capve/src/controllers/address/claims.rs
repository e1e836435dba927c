//! What a user of addresses needs: claims to create, and the address that a claim was given.

use std::collections::BTreeMap;
use std::sync::Arc;

use capve_api::capi::{CLUSTER_NAME_LABEL, WATCH_FILTER_LABEL};
use capve_api::ipam::{IPAddress, IPAddressClaim};
use capve_api::{IpFamily, PoolReference, ProxmoxCluster};
use capve_plan::address::cluster_pool;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::ObjectMeta;

use crate::context::Context;
use crate::k8s::{self, Error, Object};

pub const ZONE_ANNOTATION: &str = "capve.cluster.x-k8s.io/zone";
pub const FAMILY_ANNOTATION: &str = "capve.cluster.x-k8s.io/ip-family";
/// The name of a claim's machine, which outlasts the owner reference in a restore.
pub(crate) const MACHINE_ANNOTATION: &str = "capve.cluster.x-k8s.io/machine";
/// The UID of the owner that the claim was made for. A move or a restore changes the owner's.
const ORIGIN_ANNOTATION: &str = "capve.cluster.x-k8s.io/made-for";

/// A claim named `name` on any provider's pool, for `owner` in the Cluster `cluster_name`.
pub fn claim_on_pool(
    name: &str,
    owner: &impl Object,
    cluster_name: &str,
    pool: PoolReference,
) -> IPAddressClaim {
    let mut claim = IPAddressClaim {
        metadata: owned_by(owner, name),
        ..IPAddressClaim::default()
    };
    let labels = claim.labels_mut();
    labels.insert(CLUSTER_NAME_LABEL.into(), cluster_name.into());
    claim.spec.cluster_name = Some(cluster_name.into());
    claim.spec.pool_ref = pool;
    claim
}

/// A claim on the ranges of `cluster`, or on those of one of its zones.
pub fn claim_on_cluster(
    name: &str,
    owner: &impl Object,
    cluster_name: &str,
    cluster: &ProxmoxCluster,
    zone: Option<&str>,
    family: IpFamily,
) -> IPAddressClaim {
    let mut claim = claim_on_pool(name, owner, cluster_name, cluster_pool(&cluster.name_any()));
    let annotations = claim.annotations_mut();
    annotations.insert(FAMILY_ANNOTATION.into(), family.to_string());
    annotations.insert(ORIGIN_ANNOTATION.into(), owner.uid().unwrap_or_default());
    annotations.extend(zone.map(|zone| (ZONE_ANNOTATION.into(), zone.into())));
    claim
}

/// The address that `claim` was given, by any provider. It needs no status on the claim.
pub fn bound(ctx: &Context, claim: &IPAddressClaim) -> Option<Arc<IPAddress>> {
    given_to(ctx, claim).into_iter().next()
}

/// The addresses that name `claim`, the one that it keeps first: the published one, else the oldest.
pub(super) fn given_to(ctx: &Context, claim: &IPAddressClaim) -> Vec<Arc<IPAddress>> {
    let mut given = ctx.caches.addresses_naming(claim);
    given.retain(|address| address.spec.pool_ref == claim.spec.pool_ref);
    given.sort_by_cached_key(|address| {
        let unpublished = address.metadata.name.as_deref() != claim.address_name();
        let version = address
            .resource_version()
            .and_then(|version| version.parse::<u64>().ok());
        (unpublished, address.creation_timestamp(), version)
    });
    given
}

/// Whether the claim was made in this API server, so that it cannot have come with an address.
pub(super) fn is_native(claim: &IPAddressClaim) -> bool {
    is_owned_by(claim, k8s::annotation(claim, ORIGIN_ANNOTATION))
}

pub(super) fn is_owned_by(object: &impl Object, uid: Option<&str>) -> bool {
    let mut owners = object.owner_references().iter();
    owners.any(|owner| Some(owner.uid.as_str()) == uid)
}

/// Whether capve made the claim for an owner that has since been moved or restored.
pub(super) fn is_imported(claim: &IPAddressClaim) -> bool {
    k8s::annotation(claim, ORIGIN_ANNOTATION).is_some() && !is_native(claim)
}

/// The metadata of an object that `owner` controls, and that the same manager serves.
pub(super) fn owned_by(owner: &impl Object, name: &str) -> ObjectMeta {
    let inherited = |key: &str| Some((key.to_owned(), k8s::label(owner, key)?.to_owned()));
    let labels: BTreeMap<_, _> = [CLUSTER_NAME_LABEL, WATCH_FILTER_LABEL]
        .into_iter()
        .filter_map(inherited)
        .collect();
    let reference = OwnerReference {
        controller: Some(true),
        block_owner_deletion: Some(true),
        ..k8s::owner_reference(owner)
    };
    ObjectMeta {
        name: Some(name.into()),
        namespace: owner.namespace(),
        labels: Some(labels),
        owner_references: Some(vec![reference]),
        ..ObjectMeta::default()
    }
}

/// Deletes the claims of an owner whose VM is gone.
pub(crate) async fn release_claims<O: Object>(ctx: &Context, owner: &O) -> Result<(), Error> {
    for claim in ctx.caches.claims_owned_by(owner) {
        if !k8s::is_deleting(&*claim) {
            ctx.caches.claims.delete(&claim).await?;
        }
    }
    Ok(())
}
