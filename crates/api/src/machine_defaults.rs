//! What a ProxmoxCluster gives to all of its machines.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::schema::{TAG, set};
use crate::{Firewall, HighAvailability, ProxmoxMachineSpec, RestartPolicy, VmIdRange};

/// Each field is that of a ProxmoxMachine.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineDefaults {
    /// Proxmox tags, which are added to each machine's own.
    #[schemars(inner(regex(pattern = TAG)), transform = set)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Proxmox resource pool that the VMs join.
    pub pool: Option<String>,
    /// The VMIDs for new machines.
    #[serde(rename = "vmIDRange")]
    pub vm_id_range: Option<VmIdRange>,
    /// Whether Proxmox starts the VMs when their host boots.
    pub start_on_host_boot: Option<bool>,
    /// What to do when a VM is found stopped.
    pub restart_policy: Option<RestartPolicy>,
    /// Registers the running VMs with Proxmox HA.
    pub high_availability: Option<HighAvailability>,
    /// Enables Proxmox's firewall for the VMs.
    pub firewall: Option<Firewall>,
}

impl MachineDefaults {
    /// Fills in what `spec` leaves out.
    pub fn apply(&self, spec: &mut ProxmoxMachineSpec) {
        let Self {
            tags,
            pool,
            vm_id_range,
            start_on_host_boot,
            restart_policy,
            high_availability,
            firewall,
        } = self.clone();
        for tag in tags {
            if !spec.tags.iter().any(|own| own.eq_ignore_ascii_case(&tag)) {
                spec.tags.push(tag);
            }
        }
        spec.pool = (spec.pool.take().filter(|own| !own.trim().is_empty())).or(pool);
        spec.vm_id_range = spec.vm_id_range.take().or(vm_id_range);
        spec.start_on_host_boot = spec.start_on_host_boot.or(start_on_host_boot);
        spec.restart_policy = spec.restart_policy.or(restart_policy);
        spec.high_availability = spec.high_availability.take().or(high_availability);
        spec.firewall = spec.firewall.take().or(firewall);
    }
}
