//! Checks of a machine's spec, apart from its network.

use std::collections::HashSet;

use capve_proxmox_types::{
    Boot, Bus, ConfigUpdate, Slot, VmConfig, VmId, grammar, grammar::LEAST_MEMORY_MIB,
};

use super::{Field, limits, network};
use crate::ranges::parse_network;
use crate::{Firewall, IpFamily, NetworkDevice, ProxmoxMachineSpec, extra_config, fields};

pub(super) fn check(at: &mut Field<'_>, spec: &ProxmoxMachineSpec) {
    if template_choices(spec) == 0 {
        at.fault("no template is named: set one of templateID, templateName, templateSelector, imageRef and imageSelector");
    }
    check_pattern(at, spec);
}

/// The checks that hold in a ProxmoxMachineTemplate too, where a ClusterClass patch may be what
/// names the Proxmox template.
pub(super) fn check_pattern(at: &mut Field<'_>, spec: &ProxmoxMachineSpec) {
    source(at, spec);
    hardware(at, spec);
    disks(at, spec);
    extra_keys(at, spec);
    at.child("allowedNodes").hosts(&spec.allowed_nodes);
    at.child("tags").each(&spec.tags, limits::TAGS, |_, _| {});
    if let Some(id) = spec.virtual_machine_id
        && ![-1, 0].contains(&id)
        && VmId::try_from(id).is_err()
    {
        at.child("virtualMachineID").fault(format!(
            "{id} is not a VMID: use 100 to 999999999, or leave it out"
        ));
    }
    if let Some(length) = spec.description.as_ref().map(String::len)
        && length > limits::DESCRIPTION_BYTES
    {
        at.child("description").fault(format!(
            "has {length} bytes: shorten it to {}",
            limits::DESCRIPTION_BYTES
        ));
    }
    if let Some(asked) = &spec.firewall {
        firewall(&mut at.child("firewall"), asked, spec.network_devices());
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
        spec.image_selector.is_some(),
    ];
    given.into_iter().filter(|given| *given).count()
}

fn source(at: &mut Field<'_>, spec: &ProxmoxMachineSpec) {
    if template_choices(spec) > 1 {
        at.fault("the template is named twice: keep one of templateID, templateName, templateSelector, imageRef and imageSelector");
    }
    if let Some(id) = spec.template_id.filter(|id| VmId::try_from(*id).is_err()) {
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
    for field in fields::MACHINE {
        if let Err(error) = field.write_plain(spec, &VmConfig::default(), &mut ConfigUpdate::new())
        {
            at.child(field.name).fault(error.to_string());
        }
    }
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
            if !grammar::is_config_id(mapping) {
                at.child("mapping").fault(format!(
                    "{mapping:?} is not the name of a resource mapping: write a letter, and then letters, digits and - _"
                ));
            }
            if device.mdev.as_deref().is_some_and(|mdev| !grammar::is_mdev(mdev)) {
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
        if Boot::order([device]).is_err() {
            at.fault(format!("{device:?} is not a device that Proxmox boots from: name one like scsi0 or net0"));
        } else if !listed.insert(device) {
            at.fault(format!("{device} is listed twice: remove one"));
        }
    });
}

fn disks(at: &mut Field<'_>, spec: &ProxmoxMachineSpec) {
    let boot_disk = spec.boot_volume().map(|volume| &volume.disk);
    if let Some(disk) = boot_disk.filter(|disk| !disk.parse().is_ok_and(Slot::is_bootable)) {
        at.child("disks.bootVolume.disk").fault(format!(
            "{disk:?} is not a disk slot: use scsi0 to scsi30, virtio0 to virtio15, sata0 to sata5, or ide0 to ide3"
        ));
    }
    if let Some(volume) = spec.boot_volume()
        && let Ok(slot) = volume.disk.parse::<Slot>()
    {
        if volume.iothread == Some(true) && !matches!(slot.bus(), Bus::Scsi | Bus::Virtio) {
            at.child("disks.bootVolume.iothread")
                .fault("needs a scsi or virtio disk: remove it");
        }
        if volume.ssd == Some(true) && slot.bus() == Bus::Virtio {
            at.child("disks.bootVolume.ssd")
                .fault("is not possible on a virtio disk: remove it");
        }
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

fn extra_keys(at: &mut Field<'_>, spec: &ProxmoxMachineSpec) {
    let mut update = ConfigUpdate::new();
    for (key, value) in &spec.extra_config {
        if let Err(error) = extra_config::write(key, value, &VmConfig::default(), &mut update) {
            at.child("extraConfig").fault(error.to_string());
        }
    }
    let uses_dhcp = |device: &NetworkDevice| IpFamily::ALL.iter().any(|one| device.uses_dhcp(*one));
    if update.get("agent").is_some()
        && !VmConfig::from_pairs(update.sets()).agent_enabled()
        && spec.network_devices().iter().any(uses_dhcp)
    {
        at.child("extraConfig.agent")
            .fault("only the agent can tell the addresses from DHCP: enable it");
    }
}

fn firewall(at: &mut Field<'_>, firewall: &Firewall, devices: &[NetworkDevice]) {
    let mut listed = HashSet::new();
    at.child("securityGroups").each(&firewall.security_groups, usize::MAX, |at, group| {
        if !grammar::is_security_group(group) {
            at.fault(format!(
                "{group:?} is not the name of a security group: write a letter, and then 1 to 17 letters, digits and - _"
            ));
        } else if !listed.insert(group) {
            at.fault(format!("{group} is listed twice: remove one"));
        }
    });
    let filtered = || {
        devices
            .iter()
            .filter(|device| device.firewall != Some(false))
    };
    if !devices.is_empty() && filtered().next().is_none() {
        at.fault("every network device has firewall: false: remove that from one, or remove this");
    }
    let Some(filter) = &firewall.ip_filter else {
        return;
    };
    let (mut at, mut families) = (at.child("ipFilter.allowedRanges"), Vec::new());
    at.each(
        &filter.allowed_ranges,
        usize::MAX,
        |at, text| match parse_network(text) {
            None => at.fault(format!(
                "{text:?} is not an address or a CIDR block: write one like 192.0.2.0/24"
            )),
            Some(block) if block.prefix_len() == 0 => {
                at.fault(format!(
                    "{text} would allow every address: narrow it, or remove ipFilter"
                ));
            }
            Some(block) => families.push(IpFamily::of(block.addr())),
        },
    );
    for family in IpFamily::ALL
        .into_iter()
        .filter(|one| !families.contains(one))
    {
        if let Some(device) = filtered().find(|device| device.uses_dhcp(family)) {
            at.fault(format!(
                "{} gets its {family} address from DHCP, which the filter would block: list the DHCP range",
                device.name
            ));
        }
    }
}
