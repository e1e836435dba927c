//! A machine that is not being deleted: bringing its VM up, and then its upkeep.

use std::time::{Duration, Instant};

use capve_plan::{
    Guest, Inventory, Problem, Reason, Record, Retry, Track, Wait, derived_uuid, origin,
    planned_network,
};
use uuid::Uuid;

use super::keeper::MachineKeeper;
use super::scope::{Link, MachineScope};
use super::state::State;
use super::status::{self, Report};
use super::{addresses, dhcp, refuse};
use crate::context::Context;
use crate::driver::{Driver, Halt, Outcome};
use crate::k8s;

/// Proxmox's statistics and our poll each take up to ten seconds to show a start.
const INVENTORY_LAG: Duration = Duration::from_secs(21);

pub(super) async fn live(
    ctx: &Context,
    scope: &MachineScope,
    state: &mut State,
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
        origin::first_record(&scope.machine, uuid)
    };
    let record = match allowed.and_then(|()| stored.clone().map_or_else(first, Ok)) {
        Ok(record) => record,
        Err(problem) => return refuse(ctx, scope, state, problem).await,
    };
    let link = match scope.link(ctx).await {
        Ok(Some(link)) => link,
        Ok(None) => return Ok(Retry::After(Wait::RECHECK)),
        Err(problem) => return refuse(ctx, scope, state, problem).await,
    };
    let mut keeper = MachineKeeper::new(ctx, scope);
    if stored.is_some() {
        keeper.mend(&record).await?;
        addresses::own(ctx, scope, &record).await?;
    }

    let had_run = record.ran;
    let vouched = vouched_for(ctx, scope, state, &record, &link.inventory);
    let evidence = scope.evidence(ctx, &record);
    let mut driver = Driver::new(
        scope.setting(ctx, &link, &evidence),
        link.inventory.clone(),
        &mut keeper,
        state.memory(stored.as_ref()),
        record,
    );
    let mut run = match vouched {
        Some(_) => Ok(Reason::Ready),
        None => driver.follow(Track::Run).await?,
    };
    let (sight, mut marks) = (driver.seen().clone(), Retry::OnEvent);
    if driver.record().ran && !is_unproven(&run) {
        let outcome = driver.follow(Track::Marks).await?;
        if is_unproven(&outcome) {
            run = outcome;
        } else if let Err(wait) = outcome {
            marks = wait.retry;
        }
    }
    let has_upkeep = driver.record().ran && !is_unproven(&run);
    let mut report = Report::new(Some(driver.record()), run).with_sight(&sight, &link.inventory);
    if has_upkeep {
        let seed = driver
            .follow(Track::RetireSeed {
                joined: scope.has_joined(),
            })
            .await?;
        report.add(status::SEED_RETIRED, seed);
        if scope.machine.spec.high_availability.is_some() {
            report.add(
                status::HIGH_AVAILABILITY,
                driver.follow(Track::HighAvailability).await?,
            );
        }
    }
    let record = driver.record().clone();
    drop(driver);

    if record.ran && !had_run {
        state.first_ran = Some(Instant::now());
    }
    let recheck = vouched.unwrap_or_else(|| recheck_if_unlisted(&record, &link.inventory, &report));
    let report = describe(ctx, scope, &link, state, &record, report);
    let retry = status::publish(ctx, &keeper.machine, state, report).await?;
    state.is_doubted = false;
    let learn = dhcp::learn(ctx, scope, &link, state, &record).await;
    Ok(retry.sooner(recheck).sooner(learn).sooner(marks))
}

fn is_unproven(outcome: &Outcome) -> bool {
    (outcome.as_ref()).is_err_and(|wait| wait.problem.reason.denies_ownership())
}

/// Adds what follows from the manifest and the claims.
fn describe(
    ctx: &Context,
    scope: &MachineScope,
    link: &Link,
    state: &mut State,
    record: &Record,
    mut report: Report,
) -> Report {
    let desired = scope.desired(&link.proxmox_cluster);
    if let Some(name) = report.vm_name() {
        state.vm_name = Some(name.into());
    }
    report.place_in_domain(&desired, &scope.machine);
    let claimed = addresses::known(ctx, scope, Some(record));
    let mut all = report.guests_addresses(&scope.machine, claimed);
    if desired.uses_dhcp() && record.ran {
        let (outcome, leased) = state.leases.report(report.is_ready(), &scope.machine, &all);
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
        state.missing_node.take().filter(|_| !scope.has_joined()),
    );
    report.with_addresses(all)
}

/// Whether a VM that is reported ready can be taken to be so still, without a request, and if so
/// when to think again. The inventory wakes the machine when its VM changes.
fn vouched_for(
    ctx: &Context,
    scope: &MachineScope,
    state: &State,
    record: &Record,
    inventory: &Inventory,
) -> Option<Retry> {
    let status = scope
        .machine
        .status
        .as_ref()
        .filter(|status| record.ran && !state.is_doubted && !status.network.is_empty())?;
    k8s::find_condition(&status.conditions, status::READY)
        .filter(|ready| ready.status == "True")?;
    let is_rewritten = (state.existing_memory()).is_some_and(|memory| memory.is_rewritten(record));
    let is_restored = state.vm_name.is_none() && !super::has_own_status(&scope.machine);
    let claimed = addresses::known(ctx, scope, Some(record));
    if is_rewritten || is_restored || !status::reports_all(&scope.machine, &claimed) {
        return None;
    }
    let listed = inventory.guests.get(&record.vmid?);
    if listed.is_some_and(|guest| {
        Some(guest.host.as_str()) != status.proxmox_node.as_deref()
            || inventory.is_down(&guest.host)
    }) {
        return None;
    }
    let known_name = state.vm_name.as_deref().unwrap_or(scope.name());
    if listed.is_some_and(|guest| guest.is_running() && guest.name.as_deref() == Some(known_name)) {
        return Some(Retry::OnEvent);
    }
    let age = ctx.clock.elapsed(state.first_ran?);
    INVENTORY_LAG.checked_sub(age).map(Retry::After)
}

/// A VM that runs while the inventory says otherwise could stop again without any change in it.
fn recheck_if_unlisted(record: &Record, inventory: &Inventory, report: &Report) -> Retry {
    let listed = record.vmid.and_then(|vmid| inventory.guests.get(&vmid));
    if report.is_ready() && !listed.is_some_and(Guest::is_running) {
        Retry::After(Wait::RECHECK)
    } else {
        Retry::OnEvent
    }
}
