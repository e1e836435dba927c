//! How a VM that has run stands on its host: what ties it there, and whether it belongs there.

use capve_api::AntiAffinity;

use super::list;
use crate::template::{HostDevice, host_devices};
use crate::{Inventory, OwnedVm, Problem, Reason, Record, VmSpec, pci};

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
