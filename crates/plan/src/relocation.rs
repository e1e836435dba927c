//! Whether a VM that has run should be on another host, and what keeps it where it is.

use std::collections::BTreeMap;

use capve_api::{AntiAffinity, ProxmoxHostMaintenanceSpec};
use capve_proxmox_types::{NodeName, StorageId};
use serde::{Deserialize, Serialize};

use crate::maintenance::{Cordon, Order};
use crate::placement::list;
use crate::template::{HostDevice, host_devices};
use crate::{Inventory, OwnedVm, Problem, Reason, Record, VmSpec, pci};

/// A migration that was decided on, and what it takes on its target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Move {
    pub from: NodeName,
    pub to: NodeName,
    pub memory_mib: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub space_gib: BTreeMap<StorageId, u64>,
}

impl Move {
    pub fn touches(&self, host: &str) -> bool {
        self.from.as_str() == host || self.to.as_str() == host
    }
}

/// Where a VM is asked to go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Goal {
    /// `None` for any host that fits.
    pub host: Option<String>,
    /// It goes back to a host that is still cordoned for others.
    pub is_return: bool,
    /// It starts only while fewer migrations than this are under way on its site.
    pub max_parallel: usize,
}

impl Goal {
    /// A drain goes before a return, and that before a person's wish.
    pub fn of(desired: &VmSpec, record: &Record, host: &NodeName) -> Option<Self> {
        if let Some(cordon) = ordered(desired, host, Order::Leave) {
            return Some(Self {
                host: None,
                is_return: false,
                max_parallel: cordon.max_parallel,
            });
        }
        let mut left = record
            .displaced_from
            .iter()
            .take_while(|home| *home != host);
        if let Some(cordon) = left.find_map(|home| ordered(desired, home, Order::Return)) {
            return Some(Self {
                host: Some(cordon.host.clone()),
                is_return: true,
                max_parallel: cordon.max_parallel,
            });
        }
        let wanted = desired.move_to.filter(|wanted| *wanted != host.as_str());
        wanted.map(Self::to)
    }

    pub fn to(host: &str) -> Self {
        let max_parallel = ProxmoxHostMaintenanceSpec::DEFAULT_PARALLEL.into();
        Self {
            host: Some(host.into()),
            is_return: false,
            max_parallel,
        }
    }
}

fn ordered<'a>(desired: &VmSpec<'a>, host: &NodeName, order: Order) -> Option<&'a Cordon> {
    (desired.cordons.iter()).find(|cordon| cordon.host == host.as_str() && cordon.order == order)
}

/// The hosts that a VM on `host` may yet have to return to. Once it is back on one, that and the
/// later ones are done with.
pub(crate) fn still_displaced_from(
    desired: &VmSpec,
    record: &Record,
    host: &NodeName,
) -> Vec<NodeName> {
    let is_back = |home: &NodeName| home == host && ordered(desired, home, Order::Leave).is_none();
    let left = record
        .displaced_from
        .iter()
        .take_while(|home| !is_back(home));
    left.filter(|home| desired.is_cordoned(home.as_str()))
        .cloned()
        .collect()
}

/// Fails if Proxmox would refuse to migrate `vm`, to whichever host.
pub fn check_movable(vm: &OwnedVm, inventory: &Inventory) -> Result<(), Problem> {
    let config = vm.config();
    let mut ties = Vec::from_iter(
        pci::in_config(config).map(|device| format!("the PCI device {}", device.mapping)),
    );
    for (key, device) in host_devices(config) {
        if !matches!(device, HostDevice::Iso(_) | HostDevice::Hookscript(_)) {
            ties.push(format!("{key}, a device of its host"));
        }
    }
    let volumes = config.drives().filter_map(|(_, drive)| drive.volume());
    for volume in volumes.filter(|volume| !inventory.is_shared(volume.storage())) {
        if volume.is_iso() {
            ties.push(format!(
                "the local ISO {volume} (an ejected seed goes when the Node joins, and others need a shared seedStorage)"
            ));
        } else if volume.base_owner().is_some() {
            ties.push(format!("{volume}, a linked clone on local storage"));
        } else if volume.owner().is_some_and(|owner| owner != vm.vmid()) {
            ties.push(format!(
                "{volume}, a local disk that is not its own, such as the CSI plugin's"
            ));
        }
    }
    let message = format!(
        "VM {} is tied to {} by {}, and is left as it is: remove that, or replace the machine",
        vm.vmid(),
        vm.host(),
        ties.join(", and ")
    );
    (ties.is_empty().then_some(())).ok_or_else(|| Problem::new(Reason::CannotMigrate, message))
}

/// What is wrong with a VM being on `host`, where the machines `neighbours` of its group are too.
pub fn misplacement(
    desired: &VmSpec,
    record: &Record,
    host: &str,
    neighbours: &[String],
) -> Option<Problem> {
    let allowed = desired.allowed_hosts(desired.binding_domain(record)).ok()?;
    if !allowed.is_empty() && !allowed.contains(&host) {
        let message = format!(
            "the VM is on {host}, but is allowed only {}: run `capve rebalance`, or allow that host",
            list(allowed)
        );
        return Some(Problem::new(Reason::OutsideAllowedHosts, message));
    }
    let is_broken =
        desired.spec.anti_affinity() == AntiAffinity::Required && !neighbours.is_empty();
    let message = format!(
        "the VM shares {host} with {}, which antiAffinity: Required forbids: run `capve rebalance`",
        list(neighbours)
    );
    is_broken.then(|| Problem::new(Reason::AntiAffinityBroken, message))
}
