//! Finds the marked VMs that no machine's status accounts for.
//!
//! Their notes say which addresses they have, and which of them are orphans. The inventory shows
//! no notes, so each such VM is read once, and again only when the inventory shows it changed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use capve_api::ProxmoxMachine;
use capve_plan::orphan::MarkedVm;
use capve_plan::{Guest, Inventory, Problem, Reason, Record, TAG};
use capve_proxmox::{ErrorKind, VmId};
use futures::{StreamExt, stream};

use crate::connection::Connection;
use crate::context::Context;
use crate::controllers::holders;
use crate::controllers::machine;
use crate::k8s::{self, Key};

/// A scan looks at every guest, so those that follow each other closely share one.
const SCAN_LIFETIME: Duration = Duration::from_secs(5);
const READS_AT_ONCE: usize = 8;
/// A VM that cannot be read holds up new addresses for so many tries, and at least so long. After
/// that it is only tried again.
const PATIENCE: (u32, Duration) = (3, Duration::from_mins(1));
/// A clone gets the tag with its first change, and a datacenter may refuse it. So guests without it
/// are read too, but there may be thousands: this many in each period.
const UNTAGGED_READS: usize = 4;
const PERIOD: Duration = Duration::from_secs(25);

/// What one connection has read.
#[derive(Default)]
pub(crate) struct Scanner(tokio::sync::Mutex<State>);

#[derive(Default)]
struct State {
    read: HashMap<VmId, Reading>,
    failures: HashMap<VmId, Failures>,
    latest: Option<Scan>,
    period_began: Option<Instant>,
}

/// The failed reads of one VM in a row.
struct Failures {
    count: u32,
    since: Instant,
}

impl Failures {
    fn have_lasted(&self, ctx: &Context) -> bool {
        self.count >= PATIENCE.0 && ctx.clock.elapsed(self.since) >= PATIENCE.1
    }
}

struct Reading {
    /// As the inventory showed it then.
    guest: Guest,
    vm: Option<MarkedVm>,
    was_held: bool,
}

impl Reading {
    /// Its object may have destroyed the VM before it went, and the inventory lags.
    fn has_lost_its_holder(&self, ctx: &Context) -> bool {
        self.was_held && (self.vm.as_ref()).is_some_and(|vm| !holders::is_held(ctx, vm))
    }
}

struct Scan {
    inventory: Arc<Inventory>,
    departures: u64,
    at: Instant,
    found: Arc<[MarkedVm]>,
}

/// The marked VMs that no machine's status accounts for. It fails while a tagged one is unread,
/// unless that one's host is down.
pub(crate) async fn marked(
    ctx: &Context,
    connection: &Connection,
) -> Result<Arc<[MarkedVm]>, Problem> {
    scan(ctx, connection, false).await
}

/// Those of them that no object holds. This call also makes headway with the untagged guests.
pub(crate) async fn orphans(
    ctx: &Context,
    connection: &Connection,
) -> Result<Vec<MarkedVm>, Problem> {
    let marked = scan(ctx, connection, true).await?;
    Ok(marked
        .iter()
        .filter(|vm| !holders::is_held(ctx, vm))
        .cloned()
        .collect())
}

/// For [`crate::driver::Keeper::namesakes`].
pub(crate) async fn namesakes(
    ctx: &Context,
    connection: &Connection,
    record: &Record,
) -> Result<Vec<MarkedVm>, Problem> {
    let is_namesake = |vm: &&MarkedVm| vm.notes.id == record.uuid && Some(vm.vmid) != record.vmid;
    Ok(marked(ctx, connection)
        .await?
        .iter()
        .filter(is_namesake)
        .cloned()
        .collect())
}

async fn scan(
    ctx: &Context,
    connection: &Connection,
    may_dig: bool,
) -> Result<Arc<[MarkedVm]>, Problem> {
    let mut state = connection.scanner.0.lock().await;
    let inventory = match (connection.inventory(), &state.latest) {
        (Some(Ok(inventory)), _) => inventory,
        (_, Some(latest)) => return Ok(latest.found.clone()),
        (Some(Err(problem)), None) => return Err(problem),
        (None, None) => {
            let message = "Proxmox has not listed its guests yet";
            return Err(Problem::new(
                Reason::WaitingForClusterInfrastructure,
                message,
            ));
        }
    };
    let departures = ctx.connections.fleet.departures.load(Ordering::Relaxed);
    let digs = may_dig && (state.period_began).is_none_or(|at| ctx.clock.elapsed(at) > PERIOD);
    if let Some(latest) = &state.latest
        && Arc::ptr_eq(&latest.inventory, &inventory)
        && latest.departures == departures
        && ctx.clock.elapsed(latest.at) < SCAN_LIFETIME
        && !digs
        // Images and tombstones go too, and are not counted as departures.
        && !(may_dig && state.read.values().any(|one| one.has_lost_its_holder(ctx)))
    {
        return Ok(latest.found.clone());
    }
    if digs {
        state.period_began = Some(Instant::now());
    }
    let due = state.due(ctx, &inventory, digs);
    let reads = due.into_iter().map(|(vmid, guest)| async move {
        let config = connection.client.current_vm_config(&guest.host, vmid).await;
        (vmid, guest, config)
    });
    let reads: Vec<_> = reads.collect();
    let results: Vec<_> = stream::iter(reads)
        .buffer_unordered(READS_AT_ONCE)
        .collect()
        .await;
    let mut trouble = None;
    for (vmid, guest, config) in results {
        let vm = match config {
            Ok(config) => MarkedVm::of(vmid, &guest.host, &config),
            // It has gone or moved, which the next inventory shows.
            Err(error) if *error.kind() == ErrorKind::NotOnNode => None,
            Err(error) => {
                let problem = connection.trouble_on(&guest.host, &error);
                let failures = state.failures.entry(vmid).or_insert(Failures {
                    count: 0,
                    since: Instant::now(),
                });
                failures.count = failures.count.saturating_add(1);
                if guest.tags.contains(TAG) && !failures.have_lasted(ctx) {
                    trouble = Some(problem);
                }
                continue;
            }
        };
        let was_held = vm.as_ref().is_some_and(|vm| holders::is_held(ctx, vm));
        state.failures.remove(&vmid);
        state.read.insert(
            vmid,
            Reading {
                guest,
                vm,
                was_held,
            },
        );
    }
    if let Some(problem) = trouble {
        return Err(problem);
    }
    let mut found: Vec<_> = state
        .read
        .values()
        .filter_map(|one| one.vm.clone())
        .collect();
    found.sort_by_key(|vm| vm.vmid);
    let found: Arc<[_]> = found.into();
    state.latest = Some(Scan {
        inventory,
        departures,
        at: Instant::now(),
        found: found.clone(),
    });
    Ok(found)
}

impl State {
    /// Forgets the guests that no longer matter, and returns those to read now.
    fn due(&mut self, ctx: &Context, inventory: &Inventory, digs: bool) -> Vec<(VmId, Guest)> {
        self.read
            .retain(|vmid, _| inventory.guests.contains_key(vmid));
        self.failures
            .retain(|vmid, _| inventory.guests.contains_key(vmid));
        let (mut due, mut optional) = (Vec::new(), Vec::new());
        for (vmid, guest) in inventory
            .guests
            .iter()
            .filter(|(_, guest)| !guest.is_container)
        {
            let (is_tagged, reading) = (guest.tags.contains(TAG), self.read.get(vmid));
            let is_marked = reading.is_some_and(|reading| reading.vm.is_some());
            if !(is_tagged || is_marked || digs) {
                continue;
            }
            if is_accounted_for(ctx, *vmid, guest) {
                self.read.remove(vmid);
                continue;
            }
            let is_current = reading.is_some_and(|reading| match &reading.vm {
                _ if reading.has_lost_its_holder(ctx) => false,
                None if !is_tagged => reading.guest.name == guest.name,
                _ => reading.guest == *guest,
            });
            if is_current || inventory.is_down(&guest.host) {
                continue;
            }
            let failures = self.failures.get(vmid);
            if (is_tagged || is_marked) && !failures.is_some_and(|one| one.have_lasted(ctx)) {
                due.push((*vmid, guest.clone()));
            } else if digs && (is_tagged || !guest.is_template && guest.lock.is_none()) {
                // A clone that never got the tag has never run either.
                let failures = failures.map_or(0, |one| one.count);
                optional.push((failures, !guest.is_stopped(), *vmid, guest));
            }
        }
        optional.sort_by_key(|(failures, runs, ..)| (*failures, *runs));
        let optional = optional.into_iter().take(UNTAGGED_READS);
        due.extend(optional.map(|(.., vmid, guest)| (vmid, guest.clone())));
        due
    }
}

/// Whether a machine reports this guest, and its addresses. That takes no request, and no record.
fn is_accounted_for(ctx: &Context, vmid: VmId, guest: &Guest) -> bool {
    let reports = |machine: &Arc<ProxmoxMachine>| {
        let Some(status) = machine
            .status
            .as_ref()
            .filter(|_| machine::has_own_status(machine))
        else {
            return false;
        };
        // A clone is on its template's host, or without a name in the inventory, for a while.
        let is_same = match machine.is_provisioned() {
            true => status.proxmox_node.as_deref() == Some(guest.host.as_str()),
            false => !status.addresses.is_empty(),
        };
        is_same
            && status.vm_status.as_deref() != Some("lost")
            && (guest.name.is_none() || guest.name == machine.metadata.name)
            && k8s::has_finalizer(&**machine, capve_api::names::MACHINE_FINALIZER)
    };
    let machines = ctx.caches.proxmox_machines.lookup(&Key::vmid(vmid));
    machines.iter().any(reports)
}
