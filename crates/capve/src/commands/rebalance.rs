//! `capve rebalance`: works out the moves, and asks the machines for them by an annotation.
//!
//! The manager checks each host again, and migrates a few VMs at a time.

use std::collections::HashMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use capve_api::names::MOVE_TO_ANNOTATION;
use capve_api::{MachinePhase, ProxmoxMachine};
use capve_plan::placement::{Migrant, Reservation};
use capve_plan::placement::{check_movable, misplacement};
use capve_plan::relocation::Move;
use capve_plan::{ConfigView, Problem, Vm, rebalance};
use capve_proxmox::NodeName;
use clap::Args;
use kube::api::Patch;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::fleet::{Access, printable};
use crate::context::Context;
use crate::controllers::machine::Resident;
use crate::k8s::{self, call};

const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// A busy manager does not speed up with a fast clock.
const LEAST_REAL_PATIENCE: Duration = Duration::from_secs(8);

#[derive(Debug, Args)]
pub struct Options {
    /// Print the moves, and make none
    #[arg(long)]
    dry_run: bool,

    /// Only the machines of the Clusters of this name
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,

    /// Ask for the moves, and do not wait
    #[arg(long)]
    no_wait: bool,

    #[command(flatten)]
    access: Access,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let (ctx, mut out) = (options.access.open().await?, io::stdout());
    let machines = ctx.caches.proxmox_machines.all().into_iter();
    if let Some(name) = options.cluster.as_deref() {
        let is_of_it = |machine: Arc<ProxmoxMachine>| {
            options.access.covers(k8s::namespace(&*machine))
                && k8s::cluster_name(&*machine) == Some(name)
        };
        anyhow::ensure!(
            machines.clone().any(is_of_it),
            "--cluster: no machine belongs to a Cluster {name:?}: see `capve vms`"
        );
    }
    let mut sites: Vec<Vec<Resident>> = Vec::new();
    for resident in machines.filter_map(|machine| Resident::of(&ctx, machine)) {
        match sites.iter_mut().find(|site| {
            site.iter()
                .take(1)
                .all(|first| first.site.may_be(&resident.site))
        }) {
            Some(site) => site.push(resident),
            None => sites.push(vec![resident]),
        }
    }
    let (mut moves, mut is_whole) = (Vec::new(), true);
    for site in &sites {
        match plan(&ctx, &options, site, &mut is_whole).await {
            Ok(found) => moves.extend(found),
            Err(problem) => {
                is_whole = false;
                writeln!(
                    io::stderr(),
                    "capve: a site is left out: {}",
                    printable(&problem.to_string())
                )?;
            }
        }
    }
    for (machine, Move { from, to, .. }) in &moves {
        writeln!(out, "{}: {from} -> {to}", describe(machine))?;
    }
    if moves.is_empty() {
        writeln!(out, "no move would spread any group better")?;
    } else if !options.dry_run {
        for (machine, chosen) in &moves {
            ask(&ctx, machine, Some(&chosen.to)).await?;
        }
        is_whole &= options.no_wait || follow(&ctx, moves).await?;
    }
    Ok(if is_whole {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn describe(machine: &ProxmoxMachine) -> String {
    format!(
        "{}/{} (VM {})",
        k8s::namespace(machine),
        machine.name_any(),
        machine.spec.vmid().unwrap_or_default()
    )
}

fn warn(one: &Resident, problem: &Problem) {
    let (machine, message) = (describe(one.machine()), printable(&problem.message));
    let _ = writeln!(io::stderr(), "capve: {machine}: {message}");
}

/// The moves on one site. Only VMs that share a host with their group, or are misplaced, are read.
async fn plan(
    ctx: &Context,
    options: &Options,
    site: &[Resident],
    is_whole: &mut bool,
) -> Result<Vec<(Arc<ProxmoxMachine>, Move)>, Problem> {
    let reservations = Vec::from_iter(site.iter().filter_map(|one| {
        // A move that is asked for counts as made.
        let host = NodeName::new(one.desired().move_to.or(one.host())?).ok();
        Some(Reservation {
            host,
            kin: one.group(),
            ..Reservation::unplaced(one.record.vmid?)
        })
    }));
    let (mut read, mut facts) = (Vec::new(), None);
    for one in site {
        let (desired, record, group) = (one.desired(), &one.record, one.group());
        let is_chosen = options.access.covers(&record.namespace)
            && options
                .cluster
                .as_deref()
                .is_none_or(|name| desired.cluster_name == Some(name));
        let is_at_rest = one.machine().phase() == MachinePhase::Running
            && !one.is_paused()
            && record.moving.is_none()
            && desired.move_to.is_none();
        let (Some(vmid), Some(Ok(host)), true) = (
            record.vmid,
            one.host().map(NodeName::new),
            is_chosen && is_at_rest,
        ) else {
            continue;
        };
        let is_beside = |other: &Reservation| {
            other.vmid != vmid && other.kin.is_group_of(group) && other.host.as_ref() == Some(&host)
        };
        if !reservations.iter().any(is_beside)
            && misplacement(&desired, record, host.as_str(), &[]).is_none()
        {
            continue;
        }
        let looked = async {
            let connection = one.connect(ctx).await?;
            let inventory = connection.snapshot().await?;
            let vm = (connection.locate(record.uuid, vmid, &[host], false, ConfigView::InEffect))
                .await?;
            Ok((connection, inventory, vm))
        };
        let (connection, inventory, vm) = match looked.await {
            Ok(found) => found,
            Err(problem) => {
                *is_whole = false;
                warn(one, &problem);
                continue;
            }
        };
        if let Vm::Ours(vm) = vm {
            if let Err(problem) = check_movable(&vm, &inventory) {
                warn(one, &problem);
            }
            read.push((one, desired, vm));
        }
        if facts.is_none() {
            facts = Some(connection.migration_facts(inventory).await?);
        }
    }
    let migrants = Vec::from_iter(read.iter().map(|(one, desired, vm)| Migrant {
        desired,
        record: &one.record,
        group: one.group(),
        vm,
    }));
    let moves = rebalance::moves(&migrants, &facts.unwrap_or_default(), reservations).into_iter();
    Ok(moves
        .map(|(at, chosen)| (read[at].0.machine().clone(), chosen))
        .collect())
}

/// `None` takes the request back.
async fn ask(ctx: &Context, machine: &ProxmoxMachine, host: Option<&NodeName>) -> Result<()> {
    let api: Api<ProxmoxMachine> = Api::namespaced(ctx.client.clone(), k8s::namespace(machine));
    let patch = Patch::Merge(json!({"metadata": {"annotations": {MOVE_TO_ANNOTATION: host}}}));
    let written = call(api.patch(&machine.name_any(), &k8s::patch_params(), &patch)).await?;
    ctx.caches.proxmox_machines.remember(written);
    Ok(())
}

/// Returns whether every move was made. One that the manager cannot make is taken back, once the
/// others have ended: they may free the host that it needs.
async fn follow(ctx: &Context, mut moves: Vec<(Arc<ProxmoxMachine>, Move)>) -> Result<bool> {
    let (mut out, mut is_whole, mut stuck_rounds) = (io::stdout(), true, 0);
    while !moves.is_empty() {
        tokio::time::sleep(LOOK_AGAIN).await;
        let (mut stuck, mut open) = (HashMap::new(), Vec::new());
        for (machine, chosen) in moves {
            let current = ctx
                .caches
                .proxmox_machines
                .get(k8s::namespace(&*machine), &machine.name_any());
            let Some(current) = current.filter(|current| !k8s::is_deleting(&**current)) else {
                writeln!(out, "{} is deleted", describe(&machine))?;
                continue;
            };
            let now = Resident::of(ctx, current);
            if now.as_ref().and_then(Resident::host) == Some(chosen.to.as_str()) {
                writeln!(out, "{} is on {}", describe(&machine), chosen.to)?;
            } else {
                stuck.extend(standstill(now.as_ref(), &chosen.to).map(|why| (open.len(), why)));
                open.push((machine, chosen));
            }
        }
        stuck_rounds = if stuck.len() == open.len() {
            stuck_rounds + 1
        } else {
            0
        };
        moves = open;
        let patience = ctx.clock.scaled(capve_plan::Wait::RECHECK * 2);
        if LOOK_AGAIN * stuck_rounds > patience.max(LEAST_REAL_PATIENCE) {
            for (at, (machine, _)) in std::mem::take(&mut moves).iter().enumerate() {
                ask(ctx, machine, None).await?;
                let why = stuck.remove(&at).unwrap_or_default();
                writeln!(out, "{} stays: {}", describe(machine), printable(&why))?;
                is_whole = false;
            }
        }
    }
    Ok(is_whole)
}

/// Why a machine is not on its way to `host`.
fn standstill(machine: Option<&Resident>, host: &NodeName) -> Option<String> {
    let Some(machine) = machine else {
        return Some("capve does not look after its VM at present: see its conditions".into());
    };
    if machine.is_paused() {
        return Some("it or its Cluster is paused".into());
    }
    if machine.desired().move_to != Some(host.as_str()) && machine.record.moving.is_none() {
        return Some("the request was taken back".into());
    }
    let obstacle = machine.obstacle().filter(|it| !it.reason.is_progress());
    obstacle.map(|problem| problem.to_string())
}
