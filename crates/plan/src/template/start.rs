//! Configs that Proxmox accepts, and then refuses to start on any host.

use capve_proxmox_types::{Bus, PropertyString, VmConfig};

use crate::VmSpec;
use crate::pci::numbered;
use crate::seed_drive::{is_arm, is_q35, rivals};

/// With memory hotplug, a VM has this much, and the rest in modules.
const STATIC_MIB: u64 = 1024;
const MODULE_MIB: u64 = 512;
/// After so many modules their size doubles.
const MODULES_OF_A_SIZE: u64 = 32;

const CPUS_OF_32_BITS: [&str; 8] = [
    "486", "athlon", "coreduo", "kvm32", "pentium", "pentium2", "pentium3", "qemu32",
];

/// `config` is the template's, with the manifest applied.
pub(super) fn refusals(desired: &VmSpec, config: &VmConfig) -> impl Iterator<Item = String> {
    let checks = [
        pcie(desired, config),
        cpu(config),
        ide(config),
        memory(config),
    ];
    checks.into_iter().flatten()
}

fn pcie(desired: &VmSpec, config: &VmConfig) -> Option<String> {
    let (index, _) = numbered(config, "hostpci")
        .find(|(_, device)| device.flag("pcie") == Some(true) && !is_q35(config))?;
    let device = match index < desired.spec.pci_devices.len() {
        true => format!("spec.pciDevices[{index}].pcie:"),
        false => format!("the template's hostpci{index} has pcie, and"),
    };
    let fix = match desired.spec.uses_image() {
        true => "use a ProxmoxImage whose spec.hardware.machine is q35",
        false => "change the template's",
    };
    Some(format!(
        "{device} a PCI Express device needs the machine type q35: {fix}, or do without pcie"
    ))
}

fn cpu(config: &VmConfig) -> Option<String> {
    let cpu = PropertyString::parse(config.get("cpu")?, Some("cputype")).ok()?;
    let model = cpu.get("cputype")?;
    (config.get("bios") == Some("ovmf") && CPUS_OF_32_BITS.contains(&model)).then(|| {
        format!("spec.cpuType: the template boots through OVMF, and {model} has 32 bits: choose a model with 64")
    })
}

fn ide(config: &VmConfig) -> Option<String> {
    let mut slots = config.drives().map(|(slot, _)| slot);
    let slot = slots.find(|slot| slot.bus() == Bus::Ide && rivals(config).all(|r| r != *slot))?;
    is_arm(config)
        .then(|| format!("the template has {slot}, but ARM has no IDE: move the drive to SCSI"))
}

fn memory(config: &VmConfig) -> Option<String> {
    let (mib, has_numa) = (config.memory_mib(), config.flag("numa"));
    let hotplug = config.get("hotplug").unwrap_or_default();
    let is_pluggable = hotplug.split([',', ';', ' ']).any(|what| what == "memory");
    let hugepages = config.get("hugepages");
    if !has_numa {
        let need = (is_pluggable.then_some("memory hotplug")).or(hugepages.map(|_| "hugepages"))?;
        return Some(format!(
            "spec.numa: the template has {need}, which Proxmox starts only with NUMA: set it to true"
        ));
    }
    if is_pluggable {
        let (least, module) = match hugepages {
            Some("1024") => (STATIC_MIB * u64::from(config.sockets()), 2 * MODULE_MIB),
            _ => (STATIC_MIB, MODULE_MIB),
        };
        let next = pluggable_size(mib, least, module);
        return (next != mib).then(|| {
            format!("spec.memoryMiB: the template has memory hotplug, whose modules do not add up to {mib} MiB: use {next}")
        });
    }
    let of_nodes = numbered(config, "numa")
        .filter_map(|(_, node)| node.get("memory")?.parse::<u64>().ok())
        .reduce(u64::saturating_add)?;
    (of_nodes != mib).then(|| {
        format!("spec.memoryMiB: the template's NUMA nodes have {of_nodes} MiB together, not {mib}: use that, or change them")
    })
}

/// The first size from `mib` up that is `least` and a whole number of modules.
fn pluggable_size(mib: u64, least: u64, mut module: u64) -> u64 {
    let mut size = least;
    while size < mib {
        let count = (mib - size).div_ceil(module).min(MODULES_OF_A_SIZE);
        size = size.saturating_add(module.saturating_mul(count));
        module = module.saturating_mul(2);
    }
    size
}
