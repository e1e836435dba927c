//! What a Proxmox cluster has to offer, whatever the manifest: hosts, storages and templates.

use std::collections::BTreeMap;

use capve_api::{CloneRoute, ProxmoxClusterSpec, ProxmoxMachineSpec};
use capve_plan::placement::{self, SpreadGroup, Verdict};
use capve_plan::{Inventory, Notes, OwnerKind, Problem, Reason, Storage, VmSpec, boot};
use capve_proxmox::VmId;
use futures::future::join_all;

use super::access::Site;
use super::blank_record;
use super::report::{Check, Level, Report, listed};

pub async fn hosts(site: &Site, report: &mut Report) {
    let inventory = &site.inventory;
    let hosts = inventory.hosts.iter().map(|(name, host)| async move {
        if let Some(absence) = host.absence() {
            let effect = match host.is_down() {
                true => "takes no machines until it returns",
                false => "takes machines only when no other host fits",
            };
            return Check::Hosts.warning(name, format!("{absence}, and {effect}"));
        }
        let bridges = match site.connection.client.bridges(name).await {
            Ok(bridges) => listed(bridges.iter().map(|bridge| match bridge.active {
                true => bridge.name.clone(),
                false => format!("{} (not up)", bridge.name),
            })),
            Err(error) => return Check::Hosts.warning(name, format!("does not answer: {error}")),
        };
        let guests = inventory.guests.values();
        let running = guests.filter(|guest| guest.host == *name && guest.holds_memory());
        let used = running
            .map(|guest| guest.memory_mib)
            .fold(0, u64::saturating_add);
        let (free, all) = (
            host.memory_mib.saturating_sub(used) / 1024,
            host.memory_mib / 1024,
        );
        let capacity = match host.cpus {
            0 => "its capacity cannot be seen".into(),
            cpus => format!("{cpus} CPUs, {free} of {all} GiB of memory free"),
        };
        Check::Hosts.ok(name, format!("{capacity}; bridges: {bridges}"))
    });
    report.findings.extend(join_all(hosts).await);
}

/// For some storages the cluster's statistics count reserved blocks as free, so ask their hosts.
async fn with_exact_figures(site: &Site) -> Inventory {
    let mut inventory = Inventory::clone(&site.inventory);
    let is_inexact = |storage: &Storage| storage.holds("images") && !storage.has_exact_figures();
    let hosts = (site.online_hosts()).filter(|(_, host)| host.storages.values().any(is_inexact));
    let answers = join_all(hosts.map(|(name, _)| site.connection.storages(name))).await;
    for (storage, formats) in answers.into_iter().flatten().flatten() {
        inventory.correct(&storage, formats);
    }
    inventory
}

pub async fn storages(site: &Site, report: &mut Report) {
    let inventory = with_exact_figures(site).await;
    let mut spaces: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (name, host) in inventory.hosts.iter().filter(|(_, host)| host.is_online()) {
        for (id, storage) in &host.storages {
            let mut uses = vec!["images", "iso", "import"];
            uses.retain(|content| storage.holds(content));
            if uses.is_empty() {
                continue;
            }
            let free = storage
                .free_gib
                .map_or("unknown space".into(), |gib| format!("{gib} GiB"));
            let spaces = spaces.entry((id, &storage.kind, uses)).or_default();
            if !storage.shared {
                spaces.push(format!("{free} on {name}"));
            } else if spaces.is_empty() {
                spaces.push(format!("{free}, shared"));
            }
        }
    }
    for ((id, kind, uses), spaces) in spaces {
        let message = format!("{kind}, for {}; free: {}", listed(uses), listed(spaces));
        report.add(Check::Storage.ok(id, message));
    }
}

/// Checks each host for a storage for disks and one for seeds. Without a manifest it is unknown
/// which hosts will be used, so a lack is only a warning while some host has both.
pub fn usable_hosts(site: &Site, cluster: &ProxmoxClusterSpec, report: &mut Report) {
    let inventory = &site.inventory;
    let (mut lacks, mut some_host_will_do) = (BTreeMap::<_, Vec<_>>::new(), false);
    for (name, host) in site.online_hosts() {
        let mut storages = host.storages.values();
        let for_disks = storages.any(|it| it.holds("images") && it.free_gib != Some(0));
        let no_disks = (!for_disks)
            .then(|| "has no storage with room for disk images that the token may see".to_owned());
        let no_seeds = placement::seed_storage(cluster, inventory, name).err();
        some_host_will_do |= no_disks.is_none() && no_seeds.is_none();
        for lack in no_disks.into_iter().chain(no_seeds) {
            lacks.entry(lack).or_default().push(name);
        }
    }
    for (lack, hosts) in lacks {
        let fix = "give a storage that content type under Datacenter, Storage, and the token its privileges on it";
        let finding = Check::Storage.problem(listed(hosts), lack).fix(fix);
        report.add(finding.warning_if(some_host_will_do));
    }
}

/// A template may not be meant for capve at all, so its faults are only warnings.
pub async fn templates(site: &Site, cluster: &ProxmoxClusterSpec, report: &mut Report) {
    let guests = site.inventory.guests.iter();
    let templates: Vec<_> = guests
        .filter(|(_, guest)| guest.is_template && !guest.is_container)
        .collect();
    if templates.is_empty() {
        let finding = Check::Template.warning("all hosts", "the token sees no template");
        report.add(finding.fix("make one, or let capve do so with the flavor image"));
    }
    for (vmid, guest) in templates {
        let name = format!("{vmid} ({})", guest.name.as_deref().unwrap_or_default());
        if let Err(problem) = template(site, cluster, *vmid, &name, report).await {
            report.add(Check::Template.of(&name, &problem).level(Level::Warning));
        }
    }
}

async fn template(
    site: &Site,
    cluster: &ProxmoxClusterSpec,
    vmid: VmId,
    name: &str,
    report: &mut Report,
) -> Result<(), Problem> {
    let spec = |full| ProxmoxMachineSpec {
        template_id: vmid.get().try_into().ok(),
        allowed_nodes: site.host_names(),
        full: Some(full),
        ..Default::default()
    };
    let (full, linked, record) = (spec(true), spec(false), blank_record());
    let (full, linked) = (
        VmSpec::new("", &full, cluster),
        VmSpec::new("", &linked, cluster),
    );
    let survey = site
        .connection
        .placement_facts(&full, &record, site.sized_inventory())
        .await?;
    for template in &survey.templates {
        // It is made for machines that bring their own network devices.
        let notes = Notes::read(template.config.get("description").unwrap_or_default());
        if notes.is_some_and(|it| it.owner.is_none_or(|owner| owner.kind == OwnerKind::Image)) {
            let message = format!("on {}, kept by capve for a ProxmoxImage", template.host);
            report.add(Check::Template.ok(name, message));
            continue;
        }
        let (slot, volume) = boot::disk(&full, &template.config)?;
        let verdicts =
            |desired| placement::verdicts(desired, &record, SpreadGroup::default(), &survey, []);
        let of_full_clones = verdicts(&full)?;
        let message = format!(
            "on {}, boots from {slot} on {}; full clones: {}; linked clones: {}",
            template.host,
            volume.storage(),
            routes(&of_full_clones),
            routes(&verdicts(&linked)?)
        );
        report.add(Check::Template.ok(name, message));
        let mut faults = template.faults(&full, &record);
        faults.extend(placement::common_faults(&full, &survey));
        // A clone on the template's own host needs no route, so a refusal there is the template's fault.
        let at_home = |verdict: &Verdict| verdict.host == template.host.as_str();
        if let Some(verdict) = of_full_clones.into_iter().find(at_home) {
            let against = verdict.outcome.err().into_iter().flatten();
            let refusal =
                |why| Problem::new(Reason::NoHostFits, format!("{}: {why}", template.host));
            faults.extend(against.map(refusal).chain(verdict.warnings));
        }
        for fault in &faults {
            report.add(Check::Template.of(name, fault).level(Level::Warning));
        }
    }
    Ok(())
}

/// The hosts that fit, by the route to them.
pub fn routes(verdicts: &[Verdict]) -> String {
    let by = |route| {
        let takes = |it: &&Verdict| (it.outcome.as_ref()).is_ok_and(|placed| placed.route == route);
        let hosts = Vec::from_iter(verdicts.iter().filter(takes).map(|it| it.host.as_str()));
        (!hosts.is_empty()).then(|| format!("{} ({})", hosts.join(" "), route_name(route)))
    };
    let routes = [CloneRoute::Local, CloneRoute::Shared, CloneRoute::Migration];
    listed(routes.into_iter().filter_map(by))
}

pub fn route_name(route: CloneRoute) -> &'static str {
    match route {
        CloneRoute::Local => "local",
        CloneRoute::Shared => "shared",
        CloneRoute::Migration => "migration",
    }
}
