//! A machine's group: its cluster's control plane, one worker pool, or the cluster's other machines.

use std::sync::Arc;

use capve_api::capi::{self, Machine};
use capve_api::{AntiAffinity, ProxmoxMachine};
use capve_plan::separation::Peer;
use capve_plan::{Record, VmSpec, origin};
use kube::ResourceExt;

use super::scope::MachineScope;
use crate::context::Context;
use crate::k8s::{self, Key};

/// It is unique within the namespace. Records hold it, so its form never changes.
pub(super) fn name(machine: &ProxmoxMachine, owner: Option<&Machine>) -> String {
    let label = |key| label(machine, owner, key);
    let cluster = owner
        .map(|owner| owner.spec.cluster_name.as_str())
        .or_else(|| k8s::cluster_name(machine));
    let role = label(capi::CONTROL_PLANE_LABEL).map_or("worker", |_| "control-plane");
    let pool = [
        capi::DEPLOYMENT_NAME_LABEL,
        capi::SET_NAME_LABEL,
        capi::POOL_NAME_LABEL,
    ]
    .into_iter()
    .find_map(label);
    format!(
        "{}/{role}/{}",
        cluster.unwrap_or_default(),
        pool.unwrap_or_default()
    )
}

pub(super) fn label<'a>(
    machine: &'a ProxmoxMachine,
    owner: Option<&'a Machine>,
    key: &str,
) -> Option<&'a str> {
    owner
        .and_then(|owner| k8s::label(owner, key))
        .or_else(|| k8s::label(machine, key))
}

/// The group's machines of which `is_wanted` holds, the scope's own among them.
pub(super) fn members(
    ctx: &Context,
    scope: &MachineScope,
    is_wanted: impl Fn(&ProxmoxMachine) -> bool,
) -> Vec<Arc<ProxmoxMachine>> {
    let key = Key::cluster(
        k8s::namespace(&*scope.machine),
        scope.cluster_name.as_deref().unwrap_or_default(),
    );
    let mut all = ctx.caches.proxmox_machines.lookup(&key);
    all.retain(|one| {
        is_wanted(one)
            && name(one, ctx.caches.machines.owner_of(&**one).as_deref()) == scope.group_name
    });
    all
}

/// The host of a VM that has proved to be the machine's, and is not known to be gone.
fn proven_host(machine: &ProxmoxMachine) -> Option<&str> {
    let status = machine
        .status
        .as_ref()
        .filter(|_| machine.has_own_status() && !k8s::is_deleting(machine))?;
    let has_vm = !status.network.is_empty() && status.vm_status.as_deref() != Some("lost");
    status.proxmox_node.as_deref().filter(|_| has_vm)
}

/// The names of the others on `host`, if anti-affinity is required.
pub(super) fn neighbours(
    ctx: &Context,
    scope: &MachineScope,
    record: &Record,
    host: &str,
) -> Vec<String> {
    if scope.machine.spec.anti_affinity() != AntiAffinity::Required {
        return Vec::new();
    }
    let is_beside = |other: &ProxmoxMachine| {
        proven_host(other) == Some(host)
            && origin::own_record(other)
                .is_some_and(|its| its.site == record.site && its.name != record.name)
    };
    members(ctx, scope, is_beside)
        .iter()
        .map(|other| other.name_any())
        .collect()
}

/// See [`VmSpec::peers`].
pub(super) fn peers(
    ctx: &Context,
    scope: &MachineScope,
    desired: &VmSpec,
    record: &Record,
) -> Vec<Peer> {
    if !desired.spec.enforces_anti_affinity() {
        return Vec::new();
    }
    let peer = |machine: &Arc<ProxmoxMachine>| {
        let its = origin::own_record(machine).filter(|its| its.site == record.site)?;
        // A record can be rewritten to name any guest, but a status cannot.
        let proven = machine.status.as_ref()?.observed_vmid;
        Peer::of(&its, &scope.group_name, proven_host(machine)?)
            .filter(|peer| proven == Some(peer.vmid.get()))
    };
    members(ctx, scope, |_| true)
        .iter()
        .filter_map(peer)
        .collect()
}
