//! Addresses and claims whose owner is gone. After a restore they may have no owner reference, so
//! the garbage collector never takes them.

use std::sync::Arc;

use capve_api::ProxmoxCluster;
use capve_api::ipam::{IPAddress, IPAddressClaim};
use capve_plan::Record;
use capve_plan::address::serving_cluster;
use kube::ResourceExt;

use super::allocator::{CLAIM_LABEL, RESTORE_TAKES};
use super::claims::MACHINE_ANNOTATION;
use super::cluster_of;
use crate::context::Context;
use crate::k8s::{self, Error, Next};

/// Deletes an address whose claim is gone. The garbage collector would too, in its own time.
pub(super) async fn release_address(
    address: Arc<IPAddress>,
    ctx: Arc<Context>,
) -> Result<Next, Error> {
    let Some(pool) = serving_cluster(&address.spec.pool_ref) else {
        return Ok(Next::Idle);
    };
    let claim = match k8s::owner_name::<IPAddressClaim>(&*address) {
        Some(claim) => claim,
        None if k8s::label(&*address, CLAIM_LABEL).is_none() => return Ok(Next::Idle),
        // A restore drops the reference to a claim that its backup lacks, or has yet to bring.
        None => {
            let age = (address.creation_timestamp()).map(|created| ctx.clock.since(created.0));
            if let Some(left) = RESTORE_TAKES.checked_sub(age.unwrap_or_default()) {
                return Ok(Next::After(left));
            }
            &address.spec.claim_ref.name
        }
    };
    let (caches, namespace) = (&ctx.caches, k8s::namespace(&*address));
    let pool = caches.proxmox_clusters.get(namespace, pool);
    let cluster = cluster_of(&ctx, &*address, pool.as_deref());
    let wanted = k8s::is_paused(cluster.as_deref(), &*address)
        || k8s::is_being_moved(&*address)
        || caches.claims.get(namespace, claim).is_some()
        || caches.claims.fetch(namespace, claim).await?.is_some();
    if !wanted {
        caches.addresses.delete(&address).await?;
    }
    Ok(Next::Idle)
}

/// The name of the machine that an ownerless claim was made for.
pub(super) fn missing_owner(claim: &IPAddressClaim) -> Option<&str> {
    k8s::annotation(claim, MACHINE_ANNOTATION).filter(|_| claim.owner_references().is_empty())
}

/// Whether a restore has brought `claim` without its machine or a tombstone for that. If the
/// machine's VM is still there, its notes keep the address taken.
pub(super) async fn is_left_over(
    ctx: &Context,
    claim: &IPAddressClaim,
    pool: Option<&ProxmoxCluster>,
) -> Result<bool, Error> {
    let Some(machine) = missing_owner(claim) else {
        return Ok(false);
    };
    let (caches, namespace) = (&ctx.caches, k8s::namespace(claim));
    let created = (claim.creation_timestamp()).max(pool.and_then(ResourceExt::creation_timestamp));
    let is_restoring = created.is_none_or(|created| ctx.clock.since(created.0) < RESTORE_TAKES);
    let has_tombstone = || {
        caches.tombstones.all().iter().any(|tombstone| {
            k8s::namespace(&**tombstone) == namespace
                && (Record::of_tombstone(tombstone).ok()).is_none_or(|it| it.name == machine)
        })
    };
    let machines = &caches.proxmox_machines;
    let wanted = is_restoring
        || machines.get(namespace, machine).is_some()
        || has_tombstone()
        || machines.fetch(namespace, machine).await?.is_some();
    Ok(!wanted)
}
