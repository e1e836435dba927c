//! When a machine's status can stand for its VM, so that a fleet at rest costs no requests.

use std::time::Duration;

use capve_api::{MachinePhase, ProxmoxMachine, names::MACHINE_FINALIZER};

use crate::{Guest, Inventory, Outcome, Reason, Record, Retry, Wait, hostname};

/// Proxmox's statistics and our poll each take up to ten seconds to show a start.
const INVENTORY_LAG: Duration = Duration::from_secs(21);

/// The phase of a machine whose track `Run` has ended so.
pub fn phase(run: &Outcome) -> MachinePhase {
    use Reason::*;
    match run.as_ref().map_err(|wait| wait.problem.reason) {
        Ok(_) => MachinePhase::Running,
        // These come only while the VM is made, under credentials that work.
        Err(
            WaitingForStorage
            | Cloning
            | Migrating
            | Configuring
            | ConfigurationFailed
            | SeedFailed
            | Starting
            | StartFailed
            | FirewallDisabled
            | SecurityGroupNotFound,
        ) => MachinePhase::Provisioning,
        Err(_) => MachinePhase::Waiting,
    }
}

/// What this process has seen of a machine's VM.
#[derive(Clone, Copy, Debug, Default)]
pub struct LastSeen<'a> {
    /// Its name when it was last read. An admin may have changed it.
    pub name: Option<&'a str>,
    /// How long ago it first ran, if this process saw that.
    pub first_ran: Option<Duration>,
}

/// Whether a VM that is reported as running can be taken to run still, and if so when to think
/// again. The inventory wakes the machine when its VM changes.
pub fn still_runs(
    machine: &ProxmoxMachine,
    record: &Record,
    inventory: &Inventory,
    seen: LastSeen,
) -> Option<Retry> {
    let status = machine.status.as_ref()?;
    let is_reported =
        record.ran && machine.phase() == MachinePhase::Running && !status.network.is_empty();
    // A list from the time of the clone shows the VM on its template's host.
    let listed = (inventory.guests.get(&record.vmid?)).filter(|guest| !guest.is_being_cloned());
    let has_moved = listed.is_some_and(|guest| {
        Some(guest.host.as_str()) != status.proxmox_node.as_deref()
            || inventory.is_down(&guest.host)
    });
    if !is_reported || has_moved || !machine.has_own_status() {
        return None;
    }
    let given = hostname::of(&record.name, record.uuid);
    let name = seen.name.unwrap_or(&given);
    if listed.is_some_and(|guest| guest.is_running() && guest.name.as_deref() == Some(name)) {
        return Some(Retry::OnEvent);
    }
    INVENTORY_LAG.checked_sub(seen.first_ran?).map(Retry::After)
}

/// When to read a VM again that was just seen to run. While the inventory says otherwise, it could
/// stop without any change there.
pub fn recheck(record: &Record, inventory: &Inventory) -> Retry {
    let listed = record.vmid.and_then(|vmid| inventory.guests.get(&vmid));
    match listed.is_some_and(Guest::is_running) {
        true => Retry::OnEvent,
        false => Retry::After(Wait::RECHECK),
    }
}

/// Whether the status of a machine with the guest's VMID reports that guest and its addresses.
pub fn accounts_for(machine: &ProxmoxMachine, guest: &Guest) -> bool {
    let Some(status) = machine.status.as_ref().filter(|_| machine.has_own_status()) else {
        return false;
    };
    // A clone is on its template's host, or without a name in the inventory, for a while.
    let is_same = match machine.is_provisioned() {
        true => status.proxmox_node.as_deref() == Some(guest.host.as_str()),
        false => !status.addresses.is_empty(),
    };
    let mut finalizers = machine.metadata.finalizers.iter().flatten();
    is_same
        && status.vm_status.as_deref() != Some("lost")
        && (guest.name.as_deref()).is_none_or(|name| name == hostname::of_machine(machine))
        && finalizers.any(|finalizer| finalizer == MACHINE_FINALIZER)
}
