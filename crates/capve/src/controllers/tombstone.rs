//! Tombstones: what is left of an abandoned machine until its VM can be destroyed.
//!
//! A tombstone is a ConfigMap that the ProxmoxCluster owns. It holds the machine's record and owns
//! its claims, so the addresses stay taken for as long as the VM could come back with them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use capve_api::capi::{CLUSTER_NAME_LABEL, WATCH_FILTER_LABEL};
use capve_api::names::{ABANDON_ANNOTATION, MACHINE_FINALIZER};
use capve_api::{ProxmoxCluster, ProxmoxMachine, ProxmoxMachineSpec};
use capve_plan::address::{TOMBSTONE_ADDRESSES, UsesAddresses};
use capve_plan::orphan::MarkedVm;
use capve_plan::placement::{Reservation, SpreadGroup};
use capve_plan::{Evidence, Problem, Reason, Record, Retry, TOMBSTONE_RECORD, Track, VmSpec, Wait};
use futures::channel::mpsc;
use futures::stream::{self, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use serde_json::json;

use crate::connection;
use crate::connection::Connection;
use crate::context::Context;
use crate::controllers::holders;
use crate::controllers::machine;
use crate::controllers::orphans;
use crate::driver::{Driver, Halt, Keeper, Memory, Setting};
use crate::k8s::{self, Error, TOMBSTONE_LABEL};

/// On a built-in kind, Kubernetes takes only a finalizer with a path.
const FINALIZER: &str = "capve.cluster.x-k8s.io/tombstone";
const CONCURRENCY: usize = 4;

fn name(record: &Record) -> String {
    format!("capve-tombstone-{}", record.uuid)
}

pub(crate) fn exists(ctx: &Context, record: &Record) -> bool {
    ctx.caches
        .tombstones
        .get(&record.namespace, &name(record))
        .is_some()
}

/// Hands `machine`'s record and claims to a tombstone, and returns its name. It can be repeated.
pub(crate) async fn raise(
    ctx: &Context,
    machine: &ProxmoxMachine,
    cluster: &ProxmoxCluster,
    record: &Record,
) -> Result<String, Error> {
    let inherited = |key: &str| Some((key.to_owned(), k8s::label(machine, key)?.to_owned()));
    let labels = [CLUSTER_NAME_LABEL, WATCH_FILTER_LABEL]
        .into_iter()
        .filter_map(inherited);
    let metadata = ObjectMeta {
        name: Some(name(record)),
        namespace: machine.namespace(),
        labels: Some(
            labels
                .chain([(TOMBSTONE_LABEL.into(), "true".into())])
                .collect(),
        ),
        owner_references: Some(vec![k8s::owner_reference(cluster)]),
        finalizers: Some(vec![FINALIZER.into()]),
        ..ObjectMeta::default()
    };
    let addresses = machine.used_addresses();
    let addresses: Vec<_> = addresses.iter().map(ToString::to_string).collect();
    let data = Some(BTreeMap::from([
        (TOMBSTONE_RECORD.into(), serde_json::to_string(record)?),
        (TOMBSTONE_ADDRESSES.into(), addresses.join(" ")),
    ]));
    let tombstone = match ctx.caches.tombstones.get(&record.namespace, &name(record)) {
        Some(tombstone) => tombstone,
        None => {
            ctx.caches
                .tombstones
                .create(&ConfigMap {
                    metadata,
                    data,
                    ..ConfigMap::default()
                })
                .await?
        }
    };
    for claim in machine::claims_owned_by(ctx, machine) {
        let owners = json!({"metadata": {"ownerReferences": [k8s::owner_reference(&*tombstone)]}});
        ctx.caches.claims.patch(&claim, owners).await?;
    }
    Ok(name(record))
}

pub async fn run(ctx: Arc<Context>) {
    let memories: Arc<Mutex<HashMap<Option<String>, Memory>>> = Arc::default();
    let (wakes, woken) = mpsc::unbounded::<ObjectRef<ConfigMap>>();
    let cache = &ctx.caches.tombstones;
    let changes = cache.triggers(|change| {
        // A memory can hold a place in a storage's queue.
        if let (Some(gone), None) = (&change.old, &change.new) {
            memories.lock().remove(&gone.uid());
            let ledger = &ctx.connections.fleet.ledger;
            ledger.remove(k8s::namespace(&**gone), &ledger_name(gone));
        }
        change
            .new
            .iter()
            .map(|tombstone| ObjectRef::from_obj(&**tombstone))
            .collect()
    });
    let attempt = |tombstone: Arc<ConfigMap>, ctx: Arc<Context>| {
        let (memories, wakes) = (memories.clone(), wakes.clone());
        async move {
            let record = match Record::of_tombstone(&tombstone) {
                Ok(record) => record,
                Err(problem) => {
                    return machine::settle(refused(&ctx, &tombstone, &problem).await);
                }
            };
            let reference = ObjectRef::from_obj(&*tombstone);
            let remembered = memories.lock().remove(&tombstone.uid());
            let wake = Arc::new(move || drop(wakes.unbounded_send(reference.clone())));
            let mut memory = remembered.unwrap_or_else(|| Memory::resumed(wake, &record));
            let pass = reconcile(&ctx, tombstone.clone(), record, &mut memory).await;
            memory.end_pass();
            let mut memories = memories.lock();
            if ctx.caches.tombstones.holds(&tombstone) {
                memories.insert(tombstone.uid(), memory);
            }
            machine::settle(pass)
        }
    };
    k8s::run_controller(
        "tombstone",
        ctx.clone(),
        cache,
        stream::select(changes, woken.boxed()),
        CONCURRENCY,
        attempt,
    )
    .await;
}

async fn reconcile(
    ctx: &Context,
    tombstone: Arc<ConfigMap>,
    record: Record,
    memory: &mut Memory,
) -> Result<Retry, Halt> {
    let later = Retry::After(Wait::RECHECK);
    let namespace = k8s::namespace(&*tombstone);
    let cluster =
        k8s::cluster_name(&*tombstone).and_then(|name| ctx.caches.clusters.get(namespace, name));
    // The machine may not have handed over all its claims yet, or may never have been deleted.
    let machine = ctx.caches.proxmox_machines.get(namespace, &record.name);
    let has_machine = machine.is_some_and(|machine| {
        (k8s::has_finalizer(&*machine, MACHINE_FINALIZER) || !k8s::is_deleting(&*machine))
            && machine.spec.provider_id == Some(record.provider_id())
    });
    if k8s::is_being_moved(&*tombstone)
        || k8s::is_paused(cluster.as_deref(), &*tombstone)
        || has_machine
    {
        return Ok(later);
    }
    if k8s::is_abandoned(&*tombstone) {
        return remove(ctx, &tombstone).await;
    }
    let stalled = |problem: &Problem| {
        warn_of_wait(ctx, &tombstone, problem);
        Ok(later)
    };
    let Some(proxmox_cluster) = ctx.caches.proxmox_clusters.owner_of(&*tombstone) else {
        let message = "its ProxmoxCluster, which says how to reach Proxmox, is gone";
        return stalled(&Problem::new(Reason::DeletionFailed, message));
    };
    let connection = match connection::connect(ctx, &proxmox_cluster).await {
        Ok(connection) => connection,
        Err(problem) => return stalled(&problem),
    };
    let inventory = match connection.inventory() {
        Some(Ok(inventory)) => inventory,
        Some(Err(problem)) => return stalled(&problem),
        None => return Ok(later),
    };
    let (spec, name) = (ProxmoxMachineSpec::default(), record.name.clone());
    let mut evidence = Evidence::default();
    evidence.rival = holders::rival(ctx, &record, &tombstone.metadata);
    // The VMID may be free already, with a request of the machine's still on its way to it.
    if let Some(vmid) = record.vmid {
        let entry = record.with(|entry| entry.name = ledger_name(&tombstone));
        (ctx.connections.fleet.ledger).enter(&inventory.site, &entry, Reservation::unplaced(vmid));
    }
    let setting = Setting {
        connection: &connection,
        fleet: &ctx.connections.fleet,
        metrics: &ctx.metrics,
        subject: VmSpec {
            evidence: Some(&evidence),
            ..VmSpec::new(&name, &spec, &proxmox_cluster.spec)
        },
        kin: SpreadGroup::default(),
    };
    let mut keeper = TombstoneKeeper {
        ctx,
        connection: &connection,
        tombstone,
    };
    let outcome = Driver::new(setting, inventory, &mut keeper, memory, record)
        .follow(Track::Teardown)
        .await?;
    match outcome {
        Ok(_) => remove(ctx, &keeper.tombstone).await,
        Err(wait) if wait.problem.reason == Reason::CopiedObject => {
            refused(ctx, &keeper.tombstone, &wait.problem).await
        }
        Err(Wait { problem, retry }) => {
            warn_of_wait(ctx, &keeper.tombstone, &problem);
            Ok(retry)
        }
    }
}

/// No machine can have this name, so a successor of the same name has its own entry.
fn ledger_name(tombstone: &ConfigMap) -> String {
    format!("/{}", tombstone.name_any())
}

fn warn_of_wait(ctx: &Context, tombstone: &ConfigMap, problem: &Problem) {
    if !problem.reason.is_progress() {
        let message = format!(
            "{}. If the VM is gone for good, annotate this ConfigMap with {ABANDON_ANNOTATION}=true",
            problem.message.trim_end_matches('.')
        );
        ctx.events.warning(tombstone, problem.reason, &message);
    }
}

async fn refused(ctx: &Context, tombstone: &ConfigMap, problem: &Problem) -> Result<Retry, Halt> {
    if !k8s::is_abandoned(tombstone) {
        (ctx.events).warning(tombstone, problem.reason, &problem.message);
        // A copy stands for nothing. A damaged record may stand for a VM.
        if problem.reason != Reason::CopiedObject {
            return Ok(Retry::OnEvent);
        }
    }
    remove(ctx, tombstone).await
}

async fn remove(ctx: &Context, tombstone: &ConfigMap) -> Result<Retry, Halt> {
    machine::release(ctx, tombstone).await?;
    let cache = &ctx.caches.tombstones;
    if !k8s::is_deleting(tombstone) {
        cache.delete(tombstone).await?;
    }
    if let Some(deleting) = cache.get(k8s::namespace(tombstone), &tombstone.name_any()) {
        cache.remove_finalizer(&deleting, FINALIZER).await?;
    }
    Ok(Retry::OnEvent)
}

struct TombstoneKeeper<'a> {
    ctx: &'a Context,
    connection: &'a Connection,
    tombstone: Arc<ConfigMap>,
}

impl Keeper for TombstoneKeeper<'_> {
    async fn save(&mut self, record: &Record) -> Result<(), Error> {
        let patch = json!({"data": {TOMBSTONE_RECORD: serde_json::to_string(record)?}});
        self.tombstone = self
            .ctx
            .caches
            .tombstones
            .patch(&self.tombstone, patch)
            .await?;
        Ok(())
    }

    /// A teardown makes nothing.
    async fn confirm(&mut self) -> Result<(), Error> {
        Err(Error::NotFound)
    }

    async fn namesakes(&self, record: &Record) -> Result<Vec<MarkedVm>, Problem> {
        orphans::namesakes(self.ctx, self.connection, record).await
    }

    fn may_act(&self) -> Result<(), Error> {
        Ok(self.ctx.leadership.check()?)
    }

    fn warn(&self, problem: &Problem) {
        self.ctx
            .events
            .warning(&*self.tombstone, problem.reason, &problem.message);
    }
}
