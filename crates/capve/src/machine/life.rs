//! A machine that is not being deleted: bringing its VM up, and then its upkeep.

use std::time::{Duration, Instant};

use capve_plan::{
    Guest, Inventory, Problem, Reason, Record, Retry, Track, Wait, derived_uuid, planned_network,
    standing,
};
use uuid::Uuid;

use super::family::{Family, Link};
use super::keeper::MachineKeeper;
use super::state::State;
use super::status::{self, Report};
use super::{addresses, leases, refuse};
use crate::context::Context;
use crate::driver::{Driver, Halt, Outcome};
use crate::k8s;

/// Proxmox's statistics and our poll each take up to ten seconds to show a start.
const INVENTORY_LAG: Duration = Duration::from_secs(21);

pub(super) async fn live(
    ctx: &Context,
    family: &Family,
    state: &mut State,
    stored: Option<Record>,
) -> Result<Retry, Halt> {
    let started = stored.as_ref().is_some_and(|record| record.started);
    let allowed = if started {
        Ok(())
    } else {
        family.may_provision()
    };
    let first = || {
        let uuid = derived_uuid(
            k8s::namespace(&*family.machine),
            family.name(),
            Uuid::new_v4(),
        );
        standing::first_record(&family.machine, uuid)
    };
    let record = match allowed.and_then(|()| stored.clone().map_or_else(first, Ok)) {
        Ok(record) => record,
        Err(problem) => return refuse(ctx, family, state, problem).await,
    };
    let link = match family.link(ctx).await {
        Ok(Some(link)) => link,
        Ok(None) => return Ok(Retry::After(Wait::RECHECK)),
        Err(problem) => return refuse(ctx, family, state, problem).await,
    };
    let mut keeper = MachineKeeper::new(ctx, family);
    if stored.is_some() {
        keeper.mend(&record).await?;
        addresses::own(ctx, family, &record).await?;
    }

    let had_run = record.ran;
    let vouched = vouched_for(ctx, family, state, &record, &link.inventory);
    let evidence = family.evidence(ctx, &record);
    let mut driver = Driver::new(
        family.setting(ctx, &link, &evidence),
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
                joined: family.has_joined(),
            })
            .await?;
        report.add(status::SEED_RETIRED, seed);
        if family.machine.spec.high_availability.is_some() {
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
    let report = describe(ctx, family, &link, state, &record, report);
    let retry = status::publish(ctx, &keeper.machine, state, report).await?;
    state.is_doubted = false;
    let learn = leases::learn(ctx, family, &link, state, &record).await;
    Ok(retry.sooner(recheck).sooner(learn).sooner(marks))
}

fn is_unproven(outcome: &Outcome) -> bool {
    (outcome.as_ref()).is_err_and(|wait| wait.problem.reason.denies_ownership())
}

/// Adds what follows from the manifest and the claims.
fn describe(
    ctx: &Context,
    family: &Family,
    link: &Link,
    state: &mut State,
    record: &Record,
    mut report: Report,
) -> Report {
    let subject = family.subject(&link.proxmox_cluster);
    if let Some(name) = report.vm_name() {
        state.vm_name = Some(name.into());
    }
    report.place_in_domain(&subject, &family.machine);
    let claimed = addresses::known(ctx, family, Some(record));
    let mut all = report.guests_addresses(&family.machine, claimed);
    if subject.uses_dhcp() && record.ran {
        let (outcome, leased) = state
            .leases
            .report(report.is_ready(), &family.machine, &all);
        report.add(status::ADDRESSES_KNOWN, outcome);
        all.extend(leased);
    }
    let network = record
        .seed
        .format
        .zip(planned_network(&subject, record, &[]).ok());
    let ignored =
        network.map(|(format, network)| capve_seed::ignored_settings(format, &network).join("; "));
    let ignored = ignored.filter(|ignored| !ignored.is_empty());
    report.advise(
        status::SETTINGS_APPLIED,
        ignored.map(|ignored| Problem::new(Reason::SettingsIgnored, ignored)),
    );
    report.advise(
        status::NODE_JOINED,
        state.missing_node.take().filter(|_| !family.has_joined()),
    );
    report.with_addresses(all)
}

/// Whether a VM that is reported ready can be taken to be so still, without a request, and if so
/// when to think again. The inventory wakes the machine when its VM changes.
fn vouched_for(
    ctx: &Context,
    family: &Family,
    state: &State,
    record: &Record,
    inventory: &Inventory,
) -> Option<Retry> {
    let status = family
        .machine
        .status
        .as_ref()
        .filter(|status| record.ran && !state.is_doubted && !status.network.is_empty())?;
    k8s::find_condition(&status.conditions, status::READY)
        .filter(|ready| ready.status == "True")?;
    let is_rewritten = (state.existing_memory()).is_some_and(|memory| memory.is_rewritten(record));
    let is_restored = state.vm_name.is_none() && !super::has_own_status(&family.machine);
    let claimed = addresses::known(ctx, family, Some(record));
    if is_rewritten || is_restored || !status::reports_all(&family.machine, &claimed) {
        return None;
    }
    let listed = inventory.guests.get(&record.vmid?);
    if listed.is_some_and(|guest| {
        Some(guest.host.as_str()) != status.proxmox_node.as_deref()
            || inventory.is_down(&guest.host)
    }) {
        return None;
    }
    let known_name = state.vm_name.as_deref().unwrap_or(family.name());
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
