//! Checks of a machine's spec, apart from its network.

use std::{collections::HashSet, ops::RangeInclusive};

use super::{Field, limits, network, slot_number};
use crate::ProxmoxMachineSpec;

const VMIDS: RangeInclusive<i64> = 100..=999_999_999;
const LEAST_MEMORY_MIB: u32 = 16;

/// Each bus with its number of slots.
const DISK_BUSES: [(&str, usize); 4] = [("scsi", 31), ("virtio", 16), ("sata", 6), ("ide", 4)];
const OTHER_BOOT_BUSES: [(&str, usize); 3] = [
    ("net", limits::NETWORK_DEVICES),
    ("hostpci", 16),
    ("usb", 14),
];

pub(super) fn check(at: &mut Field<'_>, spec: &ProxmoxMachineSpec) {
    if template_choices(spec) == 0 {
        at.fault("no template is named: set one of templateID, templateName, templateSelector and imageRef");
    }
    check_pattern(at, spec);
}

/// The checks that hold in a ProxmoxMachineTemplate too, where a ClusterClass patch may be what
/// names the Proxmox template.
pub(super) fn check_pattern(at: &mut Field<'_>, spec: &ProxmoxMachineSpec) {
    source(at, spec);
    hardware(at, spec);
    disks(at, spec);
    at.child("allowedNodes").hosts(&spec.allowed_nodes);
    at.child("tags").each(&spec.tags, limits::TAGS, |_, _| {});
    if let Some(id) = spec
        .virtual_machine_id
        .filter(|id| ![-1, 0].contains(id) && !VMIDS.contains(id))
    {
        at.child("virtualMachineID").fault(format!(
            "{id} is not a VMID: use 100 to 999999999, or leave it out"
        ));
    }
    if let Some(length) = spec
        .description
        .as_ref()
        .map(String::len)
        .filter(|n| *n > limits::DESCRIPTION_BYTES)
    {
        at.child("description").fault(format!(
            "has {length} bytes: shorten it to {}",
            limits::DESCRIPTION_BYTES
        ));
    }
    if let Some(network) = &spec.network {
        network::check(&mut at.child("network"), network);
    }
}

fn template_choices(spec: &ProxmoxMachineSpec) -> usize {
    let given = [
        spec.template_id.is_some(),
        spec.template_name.is_some(),
        spec.template_selector.is_some(),
        spec.image_ref.is_some(),
    ];
    given.into_iter().filter(|given| *given).count()
}

fn source(at: &mut Field<'_>, spec: &ProxmoxMachineSpec) {
    if template_choices(spec) > 1 {
        at.fault("the template is named twice: keep one of templateID, templateName, templateSelector and imageRef");
    }
    if let Some(id) = spec
        .template_id
        .filter(|id| !VMIDS.contains(&i64::from(*id)))
    {
        at.child("templateID")
            .fault(format!("{id} is not a VMID: use 100 to 999999999"));
    }
    if let Some(selector) = &spec.template_selector {
        at.child("templateSelector.matchTags")
            .each(&selector.match_tags, limits::TAGS, |_, _| {});
    }
    at.optional_name("templateName", &spec.template_name);
    at.optional_name("sourceNode", &spec.source_node);
    at.optional_name("snapName", &spec.snap_name);
    at.optional_name("storage", &spec.storage);
    at.optional_name("pool", &spec.pool);
}

fn hardware(at: &mut Field<'_>, spec: &ProxmoxMachineSpec) {
    at.optional_name("cpuType", &spec.cpu_type);
    if let Some(memory) = spec.memory_mib() {
        if memory < LEAST_MEMORY_MIB {
            at.child("memoryMiB").fault(format!(
                "{memory} MiB is below Proxmox's least: give {LEAST_MEMORY_MIB} or more"
            ));
        }
        if let Some(balloon) = spec.balloon_mib.filter(|balloon| *balloon > memory) {
            at.child("balloonMiB").fault(format!(
                "{balloon} is more than memoryMiB: lower it to {memory} or less"
            ));
        }
    }

    let mut has_primary_gpu = false;
    at.child("pciDevices")
        .each(&spec.pci_devices, usize::MAX, |at, device| {
            let mapping = &device.mapping;
            let begins_well = mapping.starts_with(|c: char| c.is_ascii_alphabetic());
            if !(is_word(mapping) && begins_well && mapping.len() > 1) {
                at.child("mapping").fault(format!(
                    "{mapping:?} is not the name of a resource mapping: write a letter, and then letters, digits and - _"
                ));
            }
            if device.mdev.as_deref().is_some_and(|mdev| !is_word(mdev)) {
                at.child("mdev")
                    .fault("is not a mediated device type: write one, of letters, digits and - _");
            }
            if device.primary_gpu == Some(true) && std::mem::replace(&mut has_primary_gpu, true) {
                at.child("primaryGpu")
                    .fault("another device is the primary GPU: set it on one only");
            }
        });

    let mut listed = HashSet::new();
    at.child("bootOrder").each(&spec.boot_order, usize::MAX, |at, device| {
        if !is_slot(device, &DISK_BUSES) && !is_slot(device, &OTHER_BOOT_BUSES) {
            at.fault(format!("{device:?} is not a device that Proxmox boots from: name one like scsi0 or net0"));
        } else if !listed.insert(device) {
            at.fault(format!("{device} is listed twice: remove one"));
        }
    });
}

fn disks(at: &mut Field<'_>, spec: &ProxmoxMachineSpec) {
    let boot_disk = spec.boot_volume().map(|volume| &volume.disk);
    if let Some(disk) = boot_disk.filter(|disk| !is_slot(disk, &DISK_BUSES)) {
        at.child("disks.bootVolume.disk").fault(format!(
            "{disk:?} is not a disk slot: use scsi0 to scsi30, virtio0 to virtio15, sata0 to sata5, or ide0 to ide3"
        ));
    }
    at.child("disks.additionalVolumes").each(
        spec.additional_volumes(),
        usize::MAX,
        |at, volume| {
            at.optional_name("storage", &volume.storage);
            if Some(&volume.disk) == boot_disk {
                at.child("disk").fault(format!(
                    "{} is the boot volume: choose a free slot",
                    volume.disk
                ));
            }
        },
    );
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && (text.chars()).all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

fn is_slot(name: &str, buses: &[(&str, usize)]) -> bool {
    buses
        .iter()
        .any(|(bus, slots)| slot_number(name, bus).is_some_and(|number| number < *slots))
}
