//! A machine's address claims: making them, reading what they were given, and releasing them.

use std::net::IpAddr;
use std::sync::Arc;

use capve_api::ipam::{self, IPAddressClaim};
use capve_api::names::GATEWAY_METRIC_ANNOTATION;
use capve_api::{IpConfig, IpFamily, PoolReference};
use capve_plan::fence::Fence;
use capve_plan::{
    AddressSource, Assigned, NicAddress, Problem, Reason, Record, WantedClaim, device_of_claim,
    orphan, wanted_claims,
};
use ipnet::IpNet;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::core::OwnerRefExt;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::scope::MachineScope;
use crate::context::Context;
use crate::controllers::address;
use crate::controllers::harness::Scope;
use crate::k8s::{self, Error};

fn wanted(scope: &MachineScope, record: &Record) -> Result<Vec<WantedClaim>, Problem> {
    let missing = || {
        Problem::new(
            Reason::WaitingForClusterInfrastructure,
            "the machine has no ProxmoxCluster",
        )
    };
    wanted_claims(
        &scope.desired(scope.proxmox_cluster.as_ref().ok_or_else(missing)?),
        record,
    )
}

fn fence(scope: &MachineScope) -> Option<Fence<'_>> {
    scope.site().ok()?.identity.as_deref().map(Fence::of)
}

/// No claim is made on a range that reaches outside the fence, as it might get a neighbour's address.
fn within_fence(
    scope: &MachineScope,
    wanted: Vec<WantedClaim>,
) -> Result<Vec<WantedClaim>, Problem> {
    for claim in &wanted {
        if let (Some(fence), Some(cluster)) = (fence(scope), &scope.proxmox_cluster)
            && let AddressSource::Range { zone, family } = &claim.source
            && let Some(range) =
                (cluster.spec.zone(Some(zone))).and_then(|it| it.ip_config(*family))
        {
            fence.range(range)?;
        }
    }
    Ok(wanted)
}

/// The machine's claims, those that its manifest calls for first. They are found by name too, since
/// a restore from a backup may leave them without an owner.
fn held(ctx: &Context, scope: &MachineScope, record: &Record) -> Vec<Arc<IPAddressClaim>> {
    let namespace = k8s::namespace(&*scope.machine);
    let named = wanted(scope, record).unwrap_or_default();
    let mut claims: Vec<_> = named
        .iter()
        .filter_map(|wanted| ctx.caches.claims.get(namespace, &wanted.name))
        .collect();
    let mut owned = ctx.caches.claims_owned_by(&*scope.machine);
    owned.retain(|claim| {
        !named
            .iter()
            .any(|wanted| Some(&wanted.name) == claim.metadata.name.as_ref())
    });
    claims.append(&mut owned);
    claims
}

/// The static addresses that the machine has been given so far.
pub(super) fn known(
    ctx: &Context,
    scope: &MachineScope,
    record: Option<&Record>,
) -> Vec<NicAddress> {
    let Some(record) = record else {
        return Vec::new();
    };
    let claims = held(ctx, scope, record);
    let given = claims
        .iter()
        .filter_map(|claim| given(ctx, scope, claim).ok());
    let mut known: Vec<_> = given
        .map(|given| NicAddress {
            device: given.device,
            address: given.address.addr(),
        })
        .collect();
    let mut unclaimed = unclaimed(ctx, scope, record);
    unclaimed.retain(|address| !known.contains(address));
    known.append(&mut unclaimed);
    known
}

/// The reported addresses that a started guest still has, although their claim is gone.
fn unclaimed(ctx: &Context, scope: &MachineScope, record: &Record) -> Vec<NicAddress> {
    // Inherited claims have other names.
    if !record.started || record.adopted {
        return Vec::new();
    }
    let mut lost = wanted(scope, record).unwrap_or_default();
    lost.retain(|wanted| {
        let claim = (ctx.caches.claims).get(k8s::namespace(&*scope.machine), &wanted.name);
        claim.is_none_or(|claim| address::bound(ctx, &claim).is_none())
    });
    let mut reported = super::status::reported_addresses(&scope.machine);
    reported.retain(|address| lost.iter().any(|claim| claim.could_have_given(address)));
    reported
}

/// Makes the machine the owner of its claims again after a restore, which changes its UID.
pub(super) async fn own(ctx: &Context, scope: &MachineScope, record: &Record) -> Result<(), Error> {
    for claim in held(ctx, scope, record) {
        let owners = address::claim_on_pool("", &*scope.machine, "", PoolReference::default())
            .metadata
            .owner_references;
        if !claim.has_owner_reference(&scope.machine.uid().unwrap_or_default()) {
            ctx.caches
                .claims
                .patch(&claim, json!({"metadata": {"ownerReferences": owners}}))
                .await?;
        }
    }
    Ok(())
}

/// All the machine's static addresses. Claims are made and dropped only until it is started: from
/// then on the guest has what it has.
pub(super) async fn assigned(
    ctx: &Context,
    scope: &MachineScope,
    record: &Record,
) -> Result<Result<Vec<Assigned>, Problem>, Error> {
    let mut spare = held(ctx, scope, record);
    let mut claims = Vec::new();
    if record.started {
        claims.append(&mut spare);
    } else {
        let wanted = match wanted(scope, record).and_then(|wanted| within_fence(scope, wanted)) {
            Ok(wanted) => wanted,
            Err(problem) => return Ok(Err(problem)),
        };
        let cluster = scope.cluster_name.as_deref().unwrap_or_default();
        for wanted in &wanted {
            let serves = |claim: &Arc<IPAddressClaim>| {
                let name = claim.name_any();
                name == wanted.name
                    || (record.adopted
                        && wanted.is_met_by_inherited(
                            scope.name(),
                            cluster,
                            &name,
                            &claim.spec.pool_ref,
                        ))
            };
            claims.push(match spare.iter().position(serves) {
                Some(place) => spare.remove(place),
                None => create(ctx, scope, wanted).await?,
            });
        }
    }
    for unwanted in spare.iter().filter(|claim| !k8s::is_deleting(&***claim)) {
        ctx.caches.claims.delete(unwanted).await?;
    }
    let mut all = Vec::new();
    for claim in &claims {
        match given(ctx, scope, claim) {
            Ok(given) => all.push(Assigned {
                metric: metric(ctx, scope, record, claim, &given).await?,
                ..given
            }),
            Err(problem) => return Ok(Err(problem)),
        }
    }
    if let Some(fence) = fence(scope).filter(|_| !record.started)
        && let Err(problem) = (all.iter()).try_for_each(|given| fence.address(given.address.addr()))
    {
        return Ok(Err(problem));
    }
    if !record.started
        && let Some(problem) = yield_to_orphans(ctx, scope, record, &claims, &all).await?
    {
        return Ok(Err(problem));
    }
    // A seed without the guest's addresses would take them away at its next boot.
    let has_none = all.is_empty() && !wanted(scope, record).is_ok_and(|wanted| wanted.is_empty());
    let is_missing = |lost: &NicAddress| !all.iter().any(|one| one.address.addr() == lost.address);
    if record.started && (has_none || unclaimed(ctx, scope, record).iter().any(is_missing)) {
        return Ok(Err(Problem::new(
            Reason::WaitingForAddress,
            "IPAddressClaims of the machine are gone: restore them, or replace the Machine",
        )));
    }
    Ok(Ok(all))
}

/// Gives up an address that another VM has, as can happen to a claim from a backup. Says why the
/// machine has to wait, if it has.
async fn yield_to_orphans(
    ctx: &Context,
    scope: &MachineScope,
    record: &Record,
    claims: &[Arc<IPAddressClaim>],
    given: &[Assigned],
) -> Result<Option<Problem>, Error> {
    let marked = async { scope.site()?.connect(ctx).await?.marked_vms(ctx).await };
    let marked = match (marked.await, &scope.proxmox_cluster) {
        (Ok(marked), Some(cluster)) => address::marked_neighbours(&ctx.caches, cluster, &marked),
        (Ok(marked), None) => marked.to_vec(),
        (Err(problem), _) => return Ok(Some(problem)),
    };
    for (claim, given) in claims.iter().zip(given) {
        let address = given.address.addr();
        let Some(vm) = orphan::holder(&marked, address, Some(record.uuid)) else {
            continue;
        };
        let mut message = format!(
            "VM {} on {} has {address}, the address of the IPAddressClaim {}",
            vm.vmid,
            vm.host,
            claim.name_any()
        );
        if capve_plan::address::serving_cluster(&claim.spec.pool_ref).is_some() {
            // The next claim has the same name, and would take the IPAddress over.
            let bound = address::bound(ctx, claim);
            ctx.caches.claims.delete(claim).await?;
            if let Some(bound) = bound {
                ctx.caches.addresses.delete(&bound).await?;
            }
        } else {
            message +=
                ": destroy that VM, or take the address out of its pool and delete the claim";
        }
        return Ok(Some(Problem::new(Reason::WaitingForAddress, message)));
    }
    Ok(None)
}

async fn create(
    ctx: &Context,
    scope: &MachineScope,
    wanted: &WantedClaim,
) -> Result<Arc<IPAddressClaim>, Error> {
    let (machine, cluster) = (
        &*scope.machine,
        scope.cluster_name.as_deref().unwrap_or_default(),
    );
    let claim = match (&wanted.source, &scope.proxmox_cluster) {
        (AddressSource::Pool(pool), _) => {
            address::claim_on_pool(&wanted.name, machine, cluster, pool.clone())
        }
        (AddressSource::Range { zone, family }, Some(ranges)) => {
            let zone = Some(zone.as_str()).filter(|zone| *zone != capve_api::DEFAULT_ZONE);
            let mut claim =
                address::claim_on_cluster(&wanted.name, machine, cluster, ranges, zone, *family);
            (claim.annotations_mut())
                .insert(address::MACHINE_ANNOTATION.into(), scope.name().into());
            claim
        }
        (AddressSource::Range { .. }, None) => return Err(Error::NotFound),
    };
    ctx.caches.claims.create(&claim).await
}

fn given(ctx: &Context, scope: &MachineScope, claim: &IPAddressClaim) -> Result<Assigned, Problem> {
    let (name, pool) = (claim.name_any(), &claim.spec.pool_ref);
    let Some(bound) = address::bound(ctx, claim) else {
        let refusal = k8s::find_condition(claim.conditions(), "Ready")
            .filter(|ready| ready.status == "False");
        let exhausted = refusal.is_some_and(|ready| ready.reason == ipam::POOL_EXHAUSTED);
        let why = refusal.map_or(
            "its IPAM provider has not answered; check that one is installed".into(),
            |ready| format!("{}: {}", ready.reason, ready.message),
        );
        let message = format!(
            "the IPAddressClaim {name} has no address from the {} {} yet: {why}",
            pool.kind, pool.name
        );
        return Err(Problem::new(
            if exhausted {
                Reason::AddressesExhausted
            } else {
                Reason::WaitingForAddress
            },
            message,
        ));
    };
    let unreadable = || {
        Problem::new(
            Reason::WaitingForAddress,
            format!(
                "the IPAddress {} has a malformed address, prefix or gateway",
                bound.name_any()
            ),
        )
    };
    let parse = |text: &str| text.trim().parse::<IpAddr>().map_err(|_| unreadable());
    Ok(Assigned {
        device: device_of_claim(scope.name(), &name).into(),
        address: IpNet::new(parse(&bound.spec.address)?, bound.spec.prefix)
            .map_err(|_| unreadable())?,
        gateway: bound
            .spec
            .gateway
            .as_deref()
            .filter(|gateway| !gateway.is_empty())
            .map(parse)
            .transpose()?,
        metric: None,
    })
}

/// The metric of the default route through the address's gateway.
async fn metric(
    ctx: &Context,
    scope: &MachineScope,
    record: &Record,
    claim: &IPAddressClaim,
    given: &Assigned,
) -> Result<Option<u32>, Error> {
    let pool = &claim.spec.pool_ref;
    let of_ranges = capve_plan::address::serving_cluster(pool).is_some()
        || (record.adopted && pool.name.ends_with("-icip"));
    let metric = if of_ranges {
        let zone = scope
            .proxmox_cluster
            .as_ref()
            .and_then(|cluster| scope.desired(cluster).zone(record).ok());
        zone.and_then(|zone| zone.ip_config(IpFamily::of(given.address.addr())))
            .map(IpConfig::metric)
    } else if given.gateway.is_some() {
        annotated_metric(ctx, k8s::namespace(claim), pool).await?
    } else {
        None
    };
    // CAPMOX has no default, and a seed that replaces its own must not reorder the guest's routes.
    let is_own = |wanted: &WantedClaim| Some(&wanted.name) == claim.metadata.name.as_ref();
    let is_inherited = record.adopted && !wanted(scope, record).iter().flatten().any(is_own);
    Ok(metric.or((!is_inherited).then_some(IpConfig::DEFAULT_METRIC)))
}

/// CAPMOX reads this annotation from the in-cluster provider's pools, the only ones we may read.
async fn annotated_metric(
    ctx: &Context,
    namespace: &str,
    pool: &PoolReference,
) -> Result<Option<u32>, Error> {
    let resource =
        ApiResource::from_gvk(&GroupVersionKind::gvk(ipam::GROUP, "v1alpha2", &pool.kind));
    let pools: Api<DynamicObject> = match (pool.api_group.as_str(), pool.kind.as_str()) {
        (ipam::GROUP, "InClusterIPPool") => {
            Api::namespaced_with(ctx.client.clone(), namespace, &resource)
        }
        (ipam::GROUP, "GlobalInClusterIPPool") => Api::all_with(ctx.client.clone(), &resource),
        _ => return Ok(None),
    };
    match k8s::call(pools.get_metadata(&pool.name)).await {
        Ok(pool) => Ok(pool
            .annotations()
            .get(GATEWAY_METRIC_ANNOTATION)
            .and_then(|metric| metric.trim().parse().ok())),
        Err(Error::NotFound | Error::Refused(_)) => Ok(None),
        Err(error) => Err(error),
    }
}
