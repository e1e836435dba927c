//! Gives each claim on a cluster's ranges one IPAddress.
//!
//! An address is promised to a claim before the create is sent, and stays so until the outcome is
//! known. So claims served at once get different addresses, and a claim whose reply was lost asks
//! for the same one again.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use capve_api::ipam::{self, IPAddress, IPAddressClaim, IPAddressSpec};

use capve_api::{IpFamily, LocalReference, ProxmoxCluster, ProxmoxMachine};
use capve_engine::Holders;
use capve_plan::access::Access;
use capve_plan::address::{Pool, hash, named_by, object_name, serving_cluster};
use capve_plan::orphan::{self, MarkedVm};
use capve_plan::{Problem, origin};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;

use super::claims::{
    FAMILY_ANNOTATION, ZONE_ANNOTATION, given_to, is_imported, is_native, is_owned_by, owned_by,
};
use super::leftovers::{is_left_over, missing_owner};
use super::users::{is_used, marked_neighbours, overlapping};
use crate::context::Context;
use crate::k8s::{self, Error, Next};

/// On an IPAddress: a hash of its claim's name, which may be too long for a label.
pub(super) const CLAIM_LABEL: &str = "capve.cluster.x-k8s.io/claim";
/// Changes to objects wake a waiting claim. A withdrawn promise frees an address without one.
const RECHECK: Duration = Duration::from_secs(30);
/// How long after a claim a restore may still bring its address, or the other way round.
pub(super) const RESTORE_TAKES: Duration = Duration::from_mins(5);
/// How many addresses one reconcile may find taken although the cache shows them free.
const ATTEMPTS: usize = 16;

#[derive(Default)]
pub(super) struct Allocator {
    /// The UID of the claim that each address is promised to.
    promised: Mutex<HashMap<IpAddr, String>>,
}

enum Outcome {
    Given(String),
    /// It is not known yet which addresses orphans have.
    Unsure(Problem),
    /// A reason and a message for the claim's `Ready` condition.
    Waiting(&'static str, String),
}

impl Allocator {
    pub async fn reconcile(
        self: Arc<Self>,
        claim: Arc<IPAddressClaim>,
        ctx: Arc<Context>,
    ) -> Result<Next, Error> {
        let Some(pool_name) = serving_cluster(&claim.spec.pool_ref) else {
            return Ok(Next::Idle);
        };
        let (caches, namespace) = (&ctx.caches, k8s::namespace(&*claim));
        let pool = caches.proxmox_clusters.get(namespace, pool_name);
        let cluster = super::cluster_of(&ctx, &*claim, pool.as_deref());
        let paused = k8s::is_paused(cluster.as_deref(), &*claim)
            || pool
                .as_deref()
                .is_some_and(|pool| k8s::is_paused(None, pool));
        if paused || k8s::is_being_moved(&*claim) || k8s::is_deleting(&*claim) {
            return Ok(Next::Idle);
        }
        if is_left_over(&ctx, &claim, pool.as_deref()).await? {
            caches.claims.delete(&claim).await?;
            return Ok(Next::Idle);
        }

        // Without its Cluster, nothing says whether a move is still bringing the claim's address.
        let outcome = match (self.existing(&ctx, &claim).await?, pool, cluster) {
            (Some(name), ..) => Outcome::Given(name),
            (None, Some(pool), Some(_)) if !has_reached_proxmox(&claim, &pool) => {
                not_ready(format!(
                    "ProxmoxCluster {pool_name} has not reached Proxmox yet: see its conditions"
                ))
            }
            (None, Some(pool), Some(_)) => self.allocate(&ctx, &claim, &pool).await?,
            (None, Some(_), None) => not_ready(format!(
                "ProxmoxCluster {pool_name} belongs to no Cluster yet"
            )),
            (None, None, _) => not_ready(format!("ProxmoxCluster {pool_name} does not exist")),
        };

        let mut status = claim.status.clone().unwrap_or_default();
        let (reason, message, next) = match outcome {
            Outcome::Given(name) => {
                status.address_ref = Some(LocalReference { name });
                ("Ready", String::new(), Next::Idle)
            }
            Outcome::Unsure(Problem { message, .. }) => {
                let why = "capve first looks for VMs that have addresses and no machine";
                (
                    ipam::POOL_NOT_READY,
                    format!("{why}: {message}"),
                    Next::Backoff,
                )
            }
            Outcome::Waiting(reason, message) => (reason, message, Next::After(RECHECK)),
        };
        let (conditions, generation) = (&mut status.conditions, claim.metadata.generation);
        let is_given = next == Next::Idle;
        k8s::set_condition(conditions, generation, "Ready", is_given, reason, &message);
        match caches.claims.write_status(&claim, &status).await {
            Ok(_) if is_given && missing_owner(&claim).is_some() => Ok(Next::After(RECHECK)),
            Ok(_) | Err(Error::NotFound) => Ok(next),
            Err(error) => Err(error),
        }
    }

    pub fn withdraw_promise(&self, claim: &IPAddressClaim) {
        self.promised
            .lock()
            .retain(|_, uid| Some(&*uid) != claim.metadata.uid.as_ref());
    }

    /// The name of the address that the claim already has, once that is tied to it.
    async fn existing(
        &self,
        ctx: &Context,
        claim: &IPAddressClaim,
    ) -> Result<Option<String>, Error> {
        let addresses = &ctx.caches.addresses;
        if given_to(ctx, claim).is_empty() && !is_native(claim) {
            // The watches are not in step: the end of a move may show before its addresses do.
            let api: Api<IPAddress> = Api::namespaced(ctx.client.clone(), k8s::namespace(claim));
            let labelled =
                ListParams::default().labels(&format!("{CLAIM_LABEL}={}", claim_label(claim)));
            for address in k8s::call(api.list(&labelled)).await? {
                addresses.remember(address);
            }
        }
        let given = given_to(ctx, claim);
        let Some((address, surplus)) = given.split_first() else {
            return Ok(None);
        };
        self.withdraw_promise(claim);
        // A create that an earlier leader sent can land after this one has served the claim.
        for address in surplus {
            addresses.delete(address).await?;
        }
        // A restore from a backup leaves the owner reference stale, or out.
        if !is_owned_by(&**address, claim.metadata.uid.as_deref()) {
            let owners = owned_by(claim, "").owner_references;
            addresses
                .patch(address, json!({"metadata": {"ownerReferences": owners}}))
                .await?;
        }
        Ok(Some(address.name_any()))
    }

    async fn allocate(
        &self,
        ctx: &Context,
        claim: &IPAddressClaim,
        cluster: &ProxmoxCluster,
    ) -> Result<Outcome, Error> {
        let family = match k8s::annotation(claim, FAMILY_ANNOTATION) {
            None | Some("IPv4") => IpFamily::V4,
            Some("IPv6") => IpFamily::V6,
            Some(other) => {
                return Ok(failed(format!(
                    "the annotation {FAMILY_ANNOTATION} is {other:?}: write IPv4 or IPv6"
                )));
            }
        };
        let (zone, cluster_name) = (k8s::annotation(claim, ZONE_ANNOTATION), cluster.name_any());
        let pool = match Pool::of(&cluster.spec, zone, family) {
            Ok(pool) => pool,
            Err(why) => {
                return Ok(not_ready(format!(
                    "in ProxmoxCluster {cluster_name}, {why}"
                )));
            }
        };
        // If someone deleted the claim's IPAddress, its machine still has that address.
        let former = claim.address_name().and_then(named_by);
        let marked = match marked_vms(ctx, cluster).await {
            Ok(marked) => marked,
            Err(_) if former.is_some() => Vec::new(),
            Err(problem) => return Ok(Outcome::Unsure(problem)),
        };
        let machine = ctx.caches.proxmox_machines.owner_of(claim);
        let record = machine.as_deref().and_then(origin::own_record);
        let own = record.as_ref().map(|record| record.uuid);
        let is_held = |address| orphan::holder(&marked, address, own).is_some();
        // A restore has brought the machine without its address, which its VM's notes still tell.
        let noted = record
            .iter()
            .flat_map(|record| orphan::addresses_of(&marked, record));
        let mut noted: Vec<_> = noted.copied().filter(|one| pool.contains(*one)).collect();
        if noted.is_empty() && awaits_restore(ctx, claim) {
            let why = "the claim comes from a backup or a move, and its IPAddress may still follow";
            return Ok(not_ready(why.into()));
        }
        let (addresses, namespace) = (&ctx.caches.addresses, k8s::namespace(claim));
        let given = |address| addresses.get(namespace, &object_name(address));
        let claim_with =
            |address| (ctx.caches.claims).get(namespace, &given(address)?.spec.claim_ref.name);
        noted.retain(|address| {
            let is_for_another_nic =
                claim_with(*address).is_some_and(|c| machine_of(&c) == machine_of(claim));
            !is_held(*address) && !is_for_another_nic
        });

        for _ in 0..ATTEMPTS {
            let Some(address) =
                former.or_else(|| self.promise(ctx, claim, cluster, &pool, &noted, is_held))
            else {
                if let Some(address) = noted.first() {
                    let holder = given(*address).map(|given| given.spec.claim_ref.name.clone());
                    return Ok(failed(format!(
                        "its VM has {address}, which a restore has given back to the claim {}: delete that claim's Machine if it reports VmLost",
                        holder.as_deref().unwrap_or("of another machine")
                    )));
                }
                return Ok(exhausted(ctx, cluster, &pool, &marked));
            };
            let name = object_name(address);
            let holder = match addresses.create(&ip_address(claim, &pool, address)).await {
                Ok(created) => Some(created),
                Err(Error::AlreadyExists) => addresses.fetch(namespace, &name).await?,
                Err(error @ Error::Unknown(_)) => return Err(error),
                Err(error) => {
                    self.withdraw_promise(claim);
                    return Err(error);
                }
            };
            self.withdraw_promise(claim);
            match holder.as_ref().map(|holder| &holder.spec.claim_ref.name) {
                Some(holder) if *holder == claim.name_any() => return Ok(Outcome::Given(name)),
                Some(holder) if former.is_some() => {
                    return Ok(failed(format!(
                        "its address {address} now belongs to the claim {holder}: replace one of the two machines"
                    )));
                }
                _ => {}
            }
        }
        Err(Error::Conflict)
    }

    /// A claim whose VM has one of the `noted` addresses gets no other.
    fn promise(
        &self,
        ctx: &Context,
        claim: &IPAddressClaim,
        cluster: &ProxmoxCluster,
        pool: &Pool,
        noted: &[IpAddr],
        is_held: impl Fn(IpAddr) -> bool,
    ) -> Option<IpAddr> {
        let uid = claim.uid().unwrap_or_default();
        let mut promised = self.promised.lock();
        if let Some((address, _)) = promised.iter().find(|(_, holder)| **holder == uid) {
            return Some(*address);
        }
        let namespace = k8s::namespace(claim);
        let caches = &ctx.caches;
        let is_given = |address| {
            let name = object_name(address);
            promised.contains_key(&address) || caches.addresses.get(namespace, &name).is_some()
        };
        let is_taken =
            |address| is_given(address) || is_used(caches, cluster, address) || is_held(address);
        let address = match noted {
            [] => pool.choose(&format!("{namespace}/{}", claim.name_any()), is_taken)?,
            _ => *noted.iter().find(|address| !is_given(**address))?,
        };
        promised.insert(address, uid);
        Some(address)
    }
}

fn machine_of(claim: &IPAddressClaim) -> Option<&str> {
    k8s::owner_name::<ProxmoxMachine>(claim)
}

/// Those on all the cluster's sites. A site that is known to be lost holds up no other.
async fn marked_vms(ctx: &Context, cluster: &ProxmoxCluster) -> Result<Vec<MarkedVm>, Problem> {
    let mut marked = Vec::new();
    for access in Access::all(&cluster.spec) {
        match async { ctx.connect(cluster, &access).await?.marked_vms(ctx).await }.await {
            Ok(found) => marked.extend(marked_neighbours(&ctx.caches, cluster, &found)),
            Err(_) if access.is_lost(cluster) => {}
            Err(problem) => return Err(problem),
        }
    }
    Ok(marked)
}

/// A cluster without working credentials can make no VM, so it takes no address from its
/// neighbours. A claim that has had an address gets it back regardless.
fn has_reached_proxmox(claim: &IPAddressClaim, cluster: &ProxmoxCluster) -> bool {
    claim.address_name().is_some()
        || (Access::all(&cluster.spec).iter()).any(|access| access.site(cluster).is_ok())
}

/// A new address for a restored claim might not be the one that its guest has.
fn awaits_restore(ctx: &Context, claim: &IPAddressClaim) -> bool {
    let is_recent = claim
        .creation_timestamp()
        .is_some_and(|created| ctx.clock.since(created.0) < RESTORE_TAKES);
    is_recent && is_imported(claim) && claim.address_name().is_none()
}

fn ip_address(claim: &IPAddressClaim, pool: &Pool, address: IpAddr) -> IPAddress {
    let mut metadata = owned_by(claim, &object_name(address));
    let labels = metadata.labels.get_or_insert_default();
    labels.insert(CLAIM_LABEL.into(), claim_label(claim));
    let spec = IPAddressSpec {
        claim_ref: LocalReference {
            name: claim.name_any(),
        },
        pool_ref: claim.spec.pool_ref.clone(),
        address: address.to_string(),
        prefix: pool.prefix,
        gateway: Some(pool.gateway.to_string()),
    };
    IPAddress { metadata, spec }
}

fn claim_label(claim: &IPAddressClaim) -> String {
    format!("{:032x}", hash(&claim.name_any()))
}

fn not_ready(message: String) -> Outcome {
    Outcome::Waiting(ipam::POOL_NOT_READY, message)
}

fn failed(message: String) -> Outcome {
    Outcome::Waiting(ipam::ALLOCATION_FAILED, message)
}

fn exhausted(ctx: &Context, cluster: &ProxmoxCluster, pool: &Pool, marked: &[MarkedVm]) -> Outcome {
    let (field, name) = (&pool.field, cluster.name_any());
    let mut message = format!(
        "every address in {field}.addresses of ProxmoxCluster {name} is in use: add addresses, or delete a machine"
    );
    let uses_pool = |vm: &MarkedVm| vm.notes.addresses.iter().any(|one| pool.contains(*one));
    if let Some(vm) = marked.iter().find(|vm| !ctx.holds(vm) && uses_pool(vm)) {
        let (vmid, host) = (vm.vmid, &vm.host);
        message +=
            &format!(". VMs that no machine holds, such as VM {vmid} on {host}, keep theirs");
    }
    let others = overlapping(&ctx.caches, cluster).join(", ");
    if !others.is_empty() {
        message += &format!(
            ". The ranges overlap those of {others}, whose addresses count too: see the ProxmoxCluster's RangesOverlap"
        );
    }
    Outcome::Waiting(ipam::POOL_EXHAUSTED, message)
}
