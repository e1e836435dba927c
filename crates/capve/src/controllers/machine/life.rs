//! A machine that is not being deleted: bringing its VM up, and then its upkeep.

use std::time::{Duration, Instant};

use capve_api::names::MOVE_TO_ANNOTATION;
use capve_engine::RecordStore;
use capve_plan::upkeep::{self, LastSeen};
use capve_plan::{
    Inventory, Outcome, Problem, Reason, Record, Retry, Track, VmSpec, Wait, derived_uuid, origin,
    placement, planned_network,
};
use serde_json::json;
use uuid::Uuid;

use super::scope::MachineScope;
use super::state::MachineMemory;
use super::status::{self, Report};
use super::{addresses, dhcp, group, refuse, stored};
use crate::context::Context;
use crate::controllers::harness::{Halt, Link, Scope, Store};
use crate::controllers::warm_pool;
use crate::k8s;

/// Nothing announces that a host without our VMs has gone down. A look costs no request.
const PEERS_RECHECK: Duration = Duration::from_secs(15);

pub(super) async fn live(
    ctx: &Context,
    scope: &MachineScope,
    memory: &mut MachineMemory,
    stored: Option<Record>,
) -> Result<Retry, Halt> {
    let started = stored.as_ref().is_some_and(|record| record.started);
    let allowed = if started {
        Ok(())
    } else {
        scope.may_provision()
    };
    let first = || {
        let uuid = derived_uuid(
            k8s::namespace(&*scope.machine),
            scope.name(),
            Uuid::new_v4(),
        );
        let mut record = origin::first_record(&scope.machine, uuid)?;
        scope.site()?.claim(&mut record);
        Ok(record)
    };
    let record = match allowed.and_then(|()| stored.clone().map_or_else(first, Ok)) {
        Ok(record) => record,
        Err(problem) => return refuse(ctx, scope, memory, problem).await,
    };
    let link = match Link::of(ctx, scope).await {
        Ok(Some(link)) => link,
        Ok(None) => return Ok(Retry::After(Wait::RECHECK)),
        // A VM that cannot be looked at is not known to be in trouble.
        Err(Problem {
            reason: Reason::NotAllowed,
            message,
        }) if started => {
            let problem = Problem::new(Reason::InvalidCredentials, message);
            return refuse(ctx, scope, memory, problem).await;
        }
        Err(problem) => return refuse(ctx, scope, memory, problem).await,
    };
    let mut store = Store::new(ctx, scope);
    if stored.is_some() {
        if stored::is_incomplete(&scope.machine, &record) {
            store.save(&record).await?;
        }
        addresses::own(ctx, scope, &record).await?;
    }

    let had_run = record.ran;
    let unchanged = still_runs(ctx, scope, memory, &record, &link.inventory);
    let desired = scope.desired(&link.proxmox_cluster);
    let peers = group::peers(ctx, scope, &desired, &record);
    let way = scope
        .site()
        .ok()
        .filter(|_| !record.started && (record.vmid.is_none() || record.spare.is_some()));
    let spares = way
        .map(|way| warm_pool::offers(ctx, &record.namespace, way))
        .unwrap_or_default();
    let desired = VmSpec {
        peers: &peers,
        spares: &spares,
        ..desired
    };
    let mut driver = store.driver(&link, desired, memory.vm(&record, stored.is_some()), record);
    let mut run = match unchanged {
        Some(_) => Ok(Reason::Ready),
        None => driver.follow(Track::Run).await?,
    };
    let (answers, mut marks) = (driver.answers().clone(), Retry::OnEvent);
    if driver.record().ran && !is_unproven(&run) {
        let outcome = driver.follow(Track::Marks).await?;
        if is_unproven(&outcome) {
            run = outcome;
        } else if let Err(wait) = outcome {
            marks = wait.retry;
        }
    }
    let has_upkeep = driver.record().ran && !is_unproven(&run);
    let mut report =
        Report::new(Some(driver.record()), run).with_answers(&answers, &link.inventory);
    let mut has_arrived = false;
    if has_upkeep {
        let seed = driver
            .follow(Track::RetireSeed {
                joined: scope.has_joined(),
            })
            .await?;
        report.add(status::SEED_RETIRED, seed);
        for (condition, track) in [
            (status::FIREWALL, Track::Firewall),
            (status::EDITS_APPLIED, Track::Edits),
            (status::HIGH_AVAILABILITY, Track::HighAvailability),
            (status::ANTI_AFFINITY_ENFORCED, Track::Separation),
        ] {
            report.add_unless_idle(condition, driver.follow(track).await?);
        }
        let moved = driver.follow(Track::Relocate).await?;
        if let Some(vm) = driver.answers().owned_vm() {
            report.host = Some(vm.host().to_string());
        }
        let reported = || scope.machine.status.as_ref()?.proxmox_node.clone();
        let (record, host) = (
            driver.record(),
            report.host.clone().or_else(reported).unwrap_or_default(),
        );
        has_arrived = moved.is_ok() && desired.move_to == Some(&host);
        let misplaced = || {
            placement::misplacement(
                &desired,
                record,
                &host,
                &group::neighbours(ctx, scope, record, &host),
            )
        };
        let placed = moved
            .and_then(|idle| misplaced().map_or(Ok(idle), |problem| Err(Wait::on_event(problem))));
        report.add_unless_idle(status::PLACED, placed);
    }
    let record = driver.record().clone();
    drop(driver);
    if has_arrived {
        let patch = json!({"metadata": {"annotations": {MOVE_TO_ANNOTATION: null}}});
        store.object = ctx
            .caches
            .proxmox_machines
            .patch(&store.object, patch)
            .await?;
    }

    if record.ran && !had_run {
        memory.state.first_ran = Some(Instant::now());
    }
    let recheck = unchanged.unwrap_or_else(|| match report.is_ready() {
        true => upkeep::recheck(&record, &link.inventory),
        false => Retry::OnEvent,
    });
    let report = describe(ctx, scope, &link, memory, &record, report);
    let retry = status::publish(ctx, &store.object, memory, report).await?;
    memory.state.is_due_for_audit = false;
    let learn = dhcp::learn(ctx, scope, &link, memory, &record).await;
    let apart = (record.separation).map_or(Retry::OnEvent, |_| Retry::After(PEERS_RECHECK));
    Ok([recheck, learn, marks, apart]
        .into_iter()
        .fold(retry, Retry::sooner))
}

fn is_unproven(outcome: &Outcome) -> bool {
    (outcome.as_ref()).is_err_and(|wait| wait.problem.reason.denies_ownership())
}

/// Adds what follows from the manifest and the claims.
fn describe(
    ctx: &Context,
    scope: &MachineScope,
    link: &Link,
    memory: &mut MachineMemory,
    record: &Record,
    mut report: Report,
) -> Report {
    let desired = scope.desired(&link.proxmox_cluster);
    if let Some(name) = report.vm_name() {
        memory.state.vm_name = Some(name.into());
    }
    report.site = (scope.site().ok()).and_then(|site| site.access().site_name(&site.cluster));
    if let Some(size) = report.size().filter(|_| record.ran) {
        let identity = desired.identity.and_then(|it| it.metadata.name.as_deref());
        ctx.quotas.lock().observe(record, identity, size);
    }
    report.place_in_domain(&desired, &scope.machine);
    let claimed = addresses::known(ctx, scope, Some(record));
    let mut all = report.guests_addresses(&scope.machine, claimed);
    if desired.uses_dhcp() && record.ran {
        let (outcome, leased) = memory
            .state
            .leases
            .report(report.is_ready(), &scope.machine, &all);
        report.add(status::ADDRESSES_KNOWN, outcome);
        all.extend(leased);
    }
    let network = record
        .seed
        .format
        .zip(planned_network(&desired, record, &[]).ok());
    let ignored =
        network.map(|(format, network)| capve_seed::ignored_settings(format, &network).join("; "));
    let ignored = ignored.filter(|ignored| !ignored.is_empty());
    report.advise(
        status::SETTINGS_APPLIED,
        ignored.map(|ignored| Problem::new(Reason::SettingsIgnored, ignored)),
    );
    report.advise(
        status::NODE_JOINED,
        memory
            .state
            .missing_node
            .take()
            .filter(|_| !scope.has_joined()),
    );
    report.with_addresses(all)
}

/// See [`upkeep::still_runs`]. A VM is read when its record or its claims have changed, and when an
/// identity has yet to count it.
fn still_runs(
    ctx: &Context,
    scope: &MachineScope,
    memory: &MachineMemory,
    record: &Record,
    inventory: &Inventory,
) -> Option<Retry> {
    let state = &memory.state;
    let seen = LastSeen {
        name: state.vm_name.as_deref(),
        first_ran: state.first_ran.map(|at| ctx.clock.elapsed(at)),
    };
    upkeep::still_runs(&scope.machine, record, inventory, seen).filter(|_| {
        let is_rewritten =
            (memory.known(&record.name)).is_some_and(|known| known.vm.is_rewritten(record));
        let claimed = addresses::known(ctx, scope, Some(record));
        let is_uncounted = scope.site().is_ok_and(|site| site.identity.is_some())
            && ctx.quotas.lock().granted(record).is_none();
        !state.is_due_for_audit
            && !is_rewritten
            && !is_uncounted
            && status::reports_all(&scope.machine, &claimed)
    })
}
