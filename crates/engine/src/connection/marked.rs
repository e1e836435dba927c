//! Finds the marked VMs that no machine's status accounts for.
//!
//! Their notes say which addresses they have, and which of them are orphans. The inventory shows
//! no notes, so each such VM is read once, and again only when the inventory shows it changed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use capve_plan::orphan::MarkedVm;
use capve_plan::{Guest, Inventory, Problem, Reason, TAG};
use capve_proxmox::{ErrorKind, VmId};
use futures::{StreamExt, stream};

use super::Connection;
use crate::clock::Clock;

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

/// What the caller knows of the objects that own VMs.
pub trait Holders: Sync {
    /// Whether some object's record would reach `vm`.
    fn holds(&self, vm: &MarkedVm) -> bool;

    /// Whether a machine reports this guest and its addresses, so that it need not be read.
    fn accounts_for(&self, vmid: VmId, guest: &Guest) -> bool;

    /// How many machines have gone so far. Each may have left an orphan.
    fn departures(&self) -> u64;
}

/// What one connection has read.
#[derive(Default)]
pub(super) struct Scanner(tokio::sync::Mutex<State>);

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
    fn have_lasted(&self, clock: Clock) -> bool {
        self.count >= PATIENCE.0 && clock.elapsed(self.since) >= PATIENCE.1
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
    fn has_lost_its_holder(&self, holders: &impl Holders) -> bool {
        self.was_held && (self.vm.as_ref()).is_some_and(|vm| !holders.holds(vm))
    }
}

struct Scan {
    inventory: Arc<Inventory>,
    departures: u64,
    at: Instant,
    found: Arc<[MarkedVm]>,
}

impl Connection {
    /// The marked VMs that no machine's status accounts for. It fails while a tagged one is unread,
    /// unless that one's host is down.
    pub async fn marked_vms(&self, holders: &impl Holders) -> Result<Arc<[MarkedVm]>, Problem> {
        self.scan(holders, false).await
    }

    /// Those of them that no object holds. This call also makes headway with the untagged guests.
    pub async fn orphans(&self, holders: &impl Holders) -> Result<Vec<MarkedVm>, Problem> {
        let marked = self.scan(holders, true).await?;
        Ok(marked
            .iter()
            .filter(|vm| !holders.holds(vm))
            .cloned()
            .collect())
    }

    async fn scan(
        &self,
        holders: &impl Holders,
        may_read_untagged: bool,
    ) -> Result<Arc<[MarkedVm]>, Problem> {
        let clock = self.clock;
        let mut state = self.scanner.0.lock().await;
        let inventory = match (self.inventory(), &state.latest) {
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
        let departures = holders.departures();
        let reads_untagged =
            may_read_untagged && (state.period_began).is_none_or(|at| clock.elapsed(at) > PERIOD);
        if let Some(latest) = &state.latest
        && Arc::ptr_eq(&latest.inventory, &inventory)
        && latest.departures == departures
        && clock.elapsed(latest.at) < SCAN_LIFETIME
        && !reads_untagged
        // Images and tombstones go too, and are not counted as departures.
        && !(may_read_untagged && state.read.values().any(|one| one.has_lost_its_holder(holders)))
        {
            return Ok(latest.found.clone());
        }
        if reads_untagged {
            state.period_began = Some(Instant::now());
        }
        let due = state.due(holders, clock, &inventory, reads_untagged);
        let reads = due.into_iter().map(|(vmid, guest)| async move {
            let config = self.client.current_vm_config(&guest.host, vmid).await;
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
                    let problem = self.trouble_on(&guest.host, &error);
                    let failures = state.failures.entry(vmid).or_insert(Failures {
                        count: 0,
                        since: Instant::now(),
                    });
                    failures.count = failures.count.saturating_add(1);
                    if guest.tags.contains(TAG) && !failures.have_lasted(clock) {
                        trouble = Some(problem);
                    }
                    continue;
                }
            };
            let was_held = vm.as_ref().is_some_and(|vm| holders.holds(vm));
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
}

impl State {
    /// Forgets the guests that no longer matter, and returns those to read now.
    fn due(
        &mut self,
        holders: &impl Holders,
        clock: Clock,
        inventory: &Inventory,
        reads_untagged: bool,
    ) -> Vec<(VmId, Guest)> {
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
            if !(is_tagged || is_marked || reads_untagged) {
                continue;
            }
            if holders.accounts_for(*vmid, guest) {
                self.read.remove(vmid);
                continue;
            }
            let is_current = reading.is_some_and(|reading| match &reading.vm {
                _ if reading.has_lost_its_holder(holders) => false,
                None if !is_tagged => reading.guest.name == guest.name,
                _ => reading.guest == *guest,
            });
            if is_current || inventory.is_down(&guest.host) {
                continue;
            }
            let failures = self.failures.get(vmid);
            if (is_tagged || is_marked) && !failures.is_some_and(|one| one.have_lasted(clock)) {
                due.push((*vmid, guest.clone()));
            } else if reads_untagged && (is_tagged || !guest.is_template && guest.lock.is_none()) {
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
