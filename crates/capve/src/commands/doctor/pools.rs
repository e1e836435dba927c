//! Whether the resource pools that machines and images name exist.

use capve_plan::{Problem, Reason};

use super::access::Site;
use super::manifest::{Manifest, Origin};
use super::report::{Check, Report, quoted};

/// `given` is the pool of the command line.
pub async fn check(site: &Site, manifest: &Manifest, given: Option<&str>, report: &mut Report) {
    let option = Origin::without_file("option", "--pool");
    let cloning = (Check::Placement, Reason::CloneFailed);
    let importing = (Check::Image, Reason::ImportFailed);
    let machines = manifest.groups.iter().map(|group| &group.machine);
    let images = manifest.images.iter();
    let given = given.filter(|_| manifest.groups.is_empty());
    let named: Vec<_> = machines
        .map(|machine| (machine.spec.pool.as_deref(), &machine.origin, cloning))
        .chain(images.map(|image| (image.spec.pool.as_deref(), &image.origin, importing)))
        .chain([(given, &option, cloning)])
        .filter_map(|(pool, origin, failure)| Some((pool?.trim(), origin, failure)))
        .filter(|(pool, ..)| !pool.is_empty() && may_see(site, pool))
        .collect();
    if named.is_empty() {
        return;
    }
    let known = match site.connection.client.pools().await {
        Ok(known) => known,
        Err(error) => {
            return report
                .add(Check::Placement.warning("pools", format!("cannot be listed: {error}")));
        }
    };
    for (pool, origin, (check, reason)) in named {
        if known.iter().all(|known| known.id.as_str() != pool) {
            let problem = Problem::new(reason, format!("Proxmox has no pool {pool}"));
            let finding = origin.finding(check, &problem, "spec.pool");
            report.add(finding.fix(add_command(pool)));
        }
    }
}

pub fn add_command(pool: &str) -> String {
    format!("pveum pool add {}", quoted(pool))
}

/// Without `Pool.Audit` every pool looks missing. The privileges check reports that instead.
fn may_see(site: &Site, pool: &str) -> bool {
    site.permissions
        .allows(&format!("/pool/{pool}"), "Pool.Audit")
}
