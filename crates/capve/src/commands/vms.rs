//! `capve vms`: one line for each machine and each orphan, from Kubernetes and from Proxmox.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use capve_api::{AddressType, ProxmoxMachine};
use capve_engine::Connection;
use capve_plan::access::Access;
use capve_plan::orphan::MarkedVm;
use capve_plan::site::SiteId;
use capve_plan::{Guest, Inventory, Problem};
use capve_proxmox::{Power, VmId};
use clap::{Args, ValueEnum};
use futures::future::join_all;
use kube::ResourceExt;
use serde::Serialize;

use super::fleet::{self, printable};
use super::orphan;
use crate::context::Context;
use crate::controllers::machine::Resident;
use crate::k8s;

#[derive(Debug, Args)]
pub struct Options {
    /// Only the VMs with this VMID
    vmid: Option<VmId>,

    /// Only the VMs on hosts of this name
    #[arg(long)]
    host: Option<String>,

    /// Only the VMs on this site
    #[arg(long)]
    site: Option<String>,

    /// Only the VMs with capve's marks that no object holds
    #[arg(long)]
    orphans: bool,

    /// How to print the list
    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    output: Format,

    /// Destroy the orphan with this VMID, and its disks. It asks first
    #[arg(long, value_name = "VMID", conflicts_with_all = ["vmid", "orphans", "output"])]
    delete_orphan: Option<VmId>,

    /// Do not ask
    #[arg(long, requires = "delete_orphan")]
    yes: bool,

    #[command(flatten)]
    access: fleet::Access,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(Debug, Default, Serialize)]
struct Row {
    site: String,
    host: Option<String>,
    vmid: Option<u32>,
    namespace: String,
    cluster: String,
    machine: String,
    role: String,
    addresses: Vec<String>,
    /// Proxmox's word.
    state: &'static str,
    /// That of the machine's condition `Ready`, or `Orphan`.
    reason: String,
}

/// A site, through each set of credentials that leads to it: they may see different guests.
struct Site {
    id: SiteId,
    name: String,
    reached: Vec<Reached>,
    problems: BTreeSet<String>,
}

/// With its orphans.
type Reached = (Arc<Connection>, Arc<Inventory>, Vec<MarkedVm>);

pub async fn run(options: Options) -> Result<ExitCode> {
    let ctx = options.access.open().await?;
    let sites = sites(&ctx, &options.access).await;
    let vmid = options.vmid.or(options.delete_orphan).map(u32::from);
    let is_wanted = |row: &Row| {
        vmid.is_none_or(|vmid| row.vmid == Some(vmid))
            && (options.host.is_none() || row.host == options.host)
            && options.site.as_ref().is_none_or(|site| row.site == *site)
            && options.access.covers(&row.namespace)
    };
    let (mut orphans, mut is_whole) = (Vec::new(), true);
    for site in &sites {
        let mut seen = BTreeSet::new();
        for (connection, inventory, found) in &site.reached {
            let new = found.iter().filter(|vm| seen.insert(vm.vmid));
            orphans.extend(new.map(|vm| (of_orphan(site, inventory, vm), connection, vm)));
        }
        for problem in &site.problems {
            is_whole = false;
            writeln!(
                io::stderr(),
                "capve: the site {}: {}",
                printable(&site.name),
                printable(problem)
            )?;
        }
    }
    orphans.retain(|(row, ..)| is_wanted(row));
    if let Some(vmid) = options.delete_orphan {
        let [(row, connection, vm)] = orphans.as_slice() else {
            anyhow::ensure!(
                orphans.is_empty(),
                "several sites have an orphan {vmid}: pass --site or --host"
            );
            anyhow::bail!("VM {vmid} is not an orphan: see `capve vms {vmid}`");
        };
        table(std::slice::from_ref(row))?;
        return orphan::delete(&ctx, connection, vm, options.yes).await;
    }
    let machines = ctx
        .caches
        .proxmox_machines
        .all()
        .into_iter()
        .filter(|_| !options.orphans);
    let mut rows = Vec::from_iter(
        machines
            .map(|machine| of_machine(&ctx, &sites, machine))
            .filter(is_wanted),
    );
    rows.extend(orphans.into_iter().map(|(row, ..)| row));
    if rows.is_empty() && is_whole {
        check_names(&options, &sites)?;
    }
    rows.sort_by(|one, other| {
        (&one.site, &one.host, one.vmid).cmp(&(&other.site, &other.host, other.vmid))
    });
    match options.output {
        Format::Table => table(&rows)?,
        Format::Json => writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&rows)?)?,
    }
    Ok(if is_whole {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// An empty list for a mistyped name would pass for an empty host.
fn check_names(options: &Options, sites: &[Site]) -> Result<()> {
    let inventories = sites.iter().flat_map(|site| &site.reached);
    let hosts = inventories.flat_map(|(_, inventory, _)| inventory.hosts.keys());
    let hosts = BTreeSet::from_iter(hosts.map(|host| host.as_str()));
    let names = BTreeSet::from_iter(sites.iter().map(|site| site.name.as_str()));
    for (flag, wanted, known) in [
        ("site", &options.site, names),
        ("host", &options.host, hosts),
    ] {
        if let Some(wanted) = wanted.as_deref().filter(|it| !known.contains(it)) {
            let known = printable(&Vec::from_iter(known).join(", "));
            anyhow::bail!("--{flag}: no cluster uses a {flag} {wanted:?}: choose from [{known}]");
        }
    }
    Ok(())
}

async fn sites(ctx: &Context, wanted: &fleet::Access) -> Vec<Site> {
    let mut clusters = ctx.caches.proxmox_clusters.all();
    clusters.retain(|cluster| wanted.covers(k8s::namespace(&**cluster)));
    let mut ways: Vec<(SiteId, Vec<_>)> = Vec::new();
    for cluster in &clusters {
        for access in Access::all(&cluster.spec) {
            let Ok(id) = access.site(cluster) else {
                continue;
            };
            match ways.iter_mut().find(|(known, _)| known.may_be(&id)) {
                Some((_, all)) => all.push((cluster, access)),
                None => ways.push((id, vec![(cluster, access)])),
            }
        }
    }
    let reach = ways.into_iter().map(|(id, all)| async move {
        let name = all
            .iter()
            .find_map(|(cluster, access)| access.site_name(cluster));
        let reach = all.iter().map(|(cluster, access)| async move {
            let connection = ctx.connect(cluster, access).await?;
            let inventory = connection.snapshot().await?;
            Ok::<_, Problem>((connection, inventory))
        });
        let mut site = Site {
            id,
            name: name.unwrap_or_default(),
            reached: Vec::new(),
            problems: BTreeSet::new(),
        };
        for outcome in join_all(reach).await {
            let found = async {
                let (connection, inventory) = outcome?;
                // Tokens that see the same guests share an inventory.
                if !site
                    .reached
                    .iter()
                    .any(|(_, known, _)| Arc::ptr_eq(known, &inventory))
                {
                    let orphans = connection.orphans(ctx).await?;
                    site.reached.push((connection, inventory, orphans));
                }
                Ok::<_, Problem>(())
            };
            if let Err(problem) = found.await {
                site.problems.insert(problem.to_string());
            }
        }
        site
    });
    join_all(reach).await
}

fn of_machine(ctx: &Context, sites: &[Site], machine: Arc<ProxmoxMachine>) -> Row {
    let status = machine.status.clone().unwrap_or_default();
    let resident = Resident::of(ctx, machine.clone());
    let site = resident
        .as_ref()
        .and_then(|one| sites.iter().find(|site| site.id.may_be(&one.site)));
    let vmid = resident.as_ref().and_then(|one| one.record.vmid);
    let inventory = site.and_then(|site| {
        let mut all = site.reached.iter().map(|(_, inventory, _)| inventory);
        let listing = all
            .clone()
            .find(|one| vmid.is_some_and(|vmid| one.guests.contains_key(&vmid)));
        // Only the credentials that failed might have shown it.
        listing.or(all.next().filter(|_| site.problems.is_empty()))
    });
    // The VMID of a lost VM may be another guest's by now.
    let is_lost = status.vm_status.as_deref() == Some("lost");
    let guest = inventory
        .zip(vmid)
        .and_then(|(all, vmid)| all.guests.get(&vmid))
        .filter(|_| !is_lost);
    let addresses = status
        .addresses
        .into_iter()
        .filter(|it| it.type_ == AddressType::InternalIp);
    let ready = k8s::find_condition(machine.conditions(), "Ready");
    Row {
        site: status.site.unwrap_or_default(),
        host: guest
            .map(|guest| guest.host.to_string())
            .or(status.proxmox_node),
        vmid: vmid.map(u32::from).or(machine.spec.vmid()),
        namespace: k8s::namespace(&*machine).into(),
        cluster: k8s::cluster_name(&*machine).unwrap_or_default().into(),
        machine: machine.name_any(),
        role: resident
            .as_ref()
            .and_then(|one| one.desired().role)
            .unwrap_or_default()
            .into(),
        addresses: addresses.map(|it| it.address).collect(),
        state: inventory.map_or("unknown", |inventory| state(inventory, guest)),
        reason: ready.map(|it| it.reason.clone()).unwrap_or_default(),
    }
}

fn of_orphan(site: &Site, inventory: &Inventory, vm: &MarkedVm) -> Row {
    let (notes, owner) = (&vm.notes, vm.notes.owner.as_ref());
    Row {
        site: site.name.clone(),
        host: Some(vm.host.to_string()),
        vmid: Some(vm.vmid.get()),
        namespace: owner.map(|it| it.namespace.clone()).unwrap_or_default(),
        cluster: notes.cluster.clone().unwrap_or_default(),
        machine: owner.map(|it| it.name.clone()).unwrap_or_default(),
        role: notes.role.clone().unwrap_or_default(),
        addresses: notes.addresses.iter().map(ToString::to_string).collect(),
        state: state(inventory, inventory.guests.get(&vm.vmid)),
        reason: "Orphan".into(),
    }
}

fn state(inventory: &Inventory, guest: Option<&Guest>) -> &'static str {
    match guest.map(|guest| (inventory.is_down(&guest.host), guest.power)) {
        None => "absent",
        Some((false, Power::Running)) => "running",
        Some((false, Power::Stopped)) => "stopped",
        Some((false, Power::Halted)) => "paused",
        Some(_) => "unknown",
    }
}

fn table(rows: &[Row]) -> io::Result<()> {
    let head = [
        "SITE",
        "HOST",
        "VMID",
        "NAMESPACE",
        "CLUSTER",
        "MACHINE",
        "ROLE",
        "ADDRESS",
        "STATE",
        "REASON",
    ];
    let cells = rows.iter().map(|row| {
        let (vmid, addresses) = (
            row.vmid.map(|vmid| vmid.to_string()).unwrap_or_default(),
            row.addresses.join(","),
        );
        let host = row.host.as_deref().unwrap_or_default();
        [
            &row.site,
            host,
            &vmid,
            &row.namespace,
            &row.cluster,
            &row.machine,
            &row.role,
            &addresses,
            row.state,
            &row.reason,
        ]
        .map(|text| printable(if text.is_empty() { "-" } else { text }))
    });
    let lines = Vec::from_iter(std::iter::once(head.map(String::from)).chain(cells));
    let widths: [usize; 10] = std::array::from_fn(|at| {
        lines
            .iter()
            .map(|line| line[at].chars().count())
            .max()
            .unwrap_or_default()
    });
    for line in &lines {
        let padded = Vec::from_iter(
            line.iter()
                .zip(widths)
                .map(|(cell, width)| format!("{cell:width$}")),
        );
        writeln!(io::stdout(), "{}", padded.join("  ").trim_end())?;
    }
    Ok(())
}
