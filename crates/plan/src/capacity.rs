//! What a machine will offer to Pods, for the autoscaler.

use capve_api::{NodeInfo, ProxmoxMachineSpec, ProxmoxMachineTemplateStatus};
use capve_proxmox_types::VmConfig;

use crate::seed_drive::is_arm;

/// `template` fills in what the manifest leaves to it. What neither tells is left out.
pub fn capacity(
    spec: &ProxmoxMachineSpec,
    template: Option<&VmConfig>,
) -> ProxmoxMachineTemplateStatus {
    let sockets = spec.num_sockets.or(template.map(VmConfig::sockets));
    let cores = spec.num_cores.or(template.map(VmConfig::cores));
    let cpus = (sockets.zip(cores)).map(|(sockets, cores)| u64::from(sockets) * u64::from(cores));
    let memory = (spec.memory_mib().map(u64::from)).or(template.map(VmConfig::memory_mib));
    let disk = spec.boot_volume().map(|volume| volume.size_gb);
    let quantities = [
        ("cpu", cpus.map(|cpus| cpus.to_string())),
        ("memory", memory.map(|mib| format!("{mib}Mi"))),
        ("ephemeral-storage", disk.map(|gib| format!("{gib}Gi"))),
    ];
    ProxmoxMachineTemplateStatus {
        capacity: quantities
            .into_iter()
            .filter_map(|(name, quantity)| Some((name.into(), quantity?)))
            .collect(),
        node_info: Some(NodeInfo {
            architecture: template
                .map(|config| if is_arm(config) { "arm64" } else { "amd64" }.into()),
            operating_system: Some("linux".into()),
        }),
        conditions: Vec::new(),
    }
}
