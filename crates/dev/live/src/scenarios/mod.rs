//! The table of scenarios. To add one, write its function and give it a row.

mod burst;
mod clones;
mod day_two;
mod high_availability;
mod image;
mod stale_endpoint;

use anyhow::Result;
use futures::future::LocalBoxFuture;

use crate::Live;
use crate::run::Run;

pub(crate) struct Scenario {
    pub name: &'static str,
    pub about: &'static str,
    /// An error is the reason to skip it.
    pub needs: fn(&Live) -> Result<()>,
    /// Starts with a manager and a ready cluster, and says what it saw. Afterwards the cluster is
    /// deleted, and anything that is then left in Proxmox fails the scenario.
    pub run: for<'a> fn(&'a Run<'a>) -> LocalBoxFuture<'a, Result<String>>,
}

pub(crate) static SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "linked",
        about: "The life of a linked clone",
        needs: |live| live.site.can_link(),
        run: |run| Box::pin(clones::linked(run)),
    },
    Scenario {
        name: "full",
        about: "The life of a full clone",
        needs: |_| Ok(()),
        run: |run| Box::pin(clones::full(run)),
    },
    Scenario {
        name: "second-host",
        about: "A clone straight to another host",
        needs: |live| live.site.is_template_shared(),
        run: |run| Box::pin(clones::second_host(run)),
    },
    Scenario {
        name: "migration",
        about: "A clone that is migrated to another host's local storage",
        needs: |live| clones::migration_storage(live).map(drop),
        run: |run| Box::pin(clones::migration(run)),
    },
    Scenario {
        name: "data-disks",
        about: "A grown disk and two new ones",
        needs: |live| live.site.first_disk().map(drop),
        run: |run| Box::pin(clones::data_disks(run)),
    },
    Scenario {
        name: "burst",
        about: "Twelve machines at once, without a lost upload",
        needs: |live| live.options.room_for(burst::MACHINES),
        run: |run| Box::pin(burst::run(run)),
    },
    Scenario {
        name: "crash",
        about: "kill -9 for the manager in the middle of a clone",
        needs: |_| Ok(()),
        run: |run| Box::pin(clones::crash(run)),
    },
    Scenario {
        name: "image",
        about: "A template from a ProxmoxImage, and a machine from that",
        needs: image::needs,
        run: |run| Box::pin(image::run(run)),
    },
    Scenario {
        name: "drain",
        about: "Running VMs that leave a host and return",
        needs: day_two::needs_for_drain,
        run: |run| Box::pin(day_two::drain(run)),
    },
    Scenario {
        name: "edits",
        about: "Edits that reach a running VM, and its graceful shutdown",
        needs: |_| Ok(()),
        run: |run| Box::pin(day_two::edits(run)),
    },
    Scenario {
        name: "firewall",
        about: "A VM's firewall, set up and removed",
        needs: |_| Ok(()),
        run: |run| Box::pin(day_two::firewall(run)),
    },
    Scenario {
        name: "stale-endpoint",
        about: "The manager's only URL is a host whose corosync has stopped",
        needs: |live| stale_endpoint::hosts(live).map(drop),
        run: |run| Box::pin(stale_endpoint::run(run)),
    },
    // HA arms the hosts' watchdogs, after which a host whose corosync stops would reboot.
    Scenario {
        name: "ha",
        about: "A machine under Proxmox's HA manager",
        needs: high_availability::needs,
        run: |run| Box::pin(high_availability::run(run)),
    },
    Scenario {
        name: "ha-apart",
        about: "Anti-affinity that HA enforces, through a drain",
        needs: day_two::needs_for_separation,
        run: |run| Box::pin(day_two::separation(run)),
    },
];

/// The scenarios of these names, or all if there are none.
pub(crate) fn chosen(names: &[String]) -> impl Iterator<Item = &'static Scenario> {
    (SCENARIOS.iter()).filter(|each| names.is_empty() || names.iter().any(|name| name == each.name))
}
