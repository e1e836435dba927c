//! The difference between a VM's config and its manifest.
//!
//! Values are compared parsed, only what differs is sent, and whatever the manifest does not
//! mention stays as it is.

use capve_api::{AdditionalVolume, NetworkDevice, PciDevice};
use capve_proxmox_types::{
    ConfigUpdate, Drive, InvalidValue, Nic, PropertyString, Slot, StorageId, Tags, VmConfig,
};

use crate::{Problem, Reason, Record, VmSpec, boot, seed_drive};

pub(crate) const GIB: u64 = 1 << 30;

/// Names the manifest's field in a value's refusal.
pub(crate) fn invalid(field: &str) -> impl Fn(InvalidValue) -> Problem {
    move |error| Problem::new(Reason::InvalidSpec, format!("spec.{field}: {error}"))
}

/// The first write: identity, CPU, memory, NICs and devices. It also turns off what a clone
/// inherits that would block later steps, or boot the VM without its seed.
pub fn settings(
    desired: &VmSpec,
    record: &Record,
    config: &VmConfig,
) -> Result<ConfigUpdate, Problem> {
    let spec = desired.spec;
    let mut update = ConfigUpdate::new();
    let mut set = |field: &str, key: &str, value: Option<String>| match value {
        Some(value) => update.set(key, value).map_err(invalid(field)),
        None => Ok(()),
    };
    fn unless<T: PartialEq + ToString>(wanted: Option<T>, present: Option<T>) -> Option<String> {
        wanted
            .filter(|wanted| Some(wanted) != present.as_ref())
            .map(|wanted| wanted.to_string())
    }

    if config.smbios_uuid() != Some(record.uuid) {
        let mut smbios = config.smbios();
        smbios.set_uuid(record.uuid);
        set("providerID", "smbios1", Some(smbios.to_string()))?;
    }
    set(
        "templateID",
        "protection",
        unless(Some(false), Some(config.is_protected())),
    )?;
    set(
        "startOnHostBoot",
        "onboot",
        unless(Some(false), Some(config.flag("onboot"))),
    )?;
    set(
        "numSockets",
        "sockets",
        unless(spec.num_sockets, Some(config.sockets())),
    )?;
    set(
        "numCores",
        "cores",
        unless(spec.num_cores, Some(config.cores())),
    )?;
    set("numa", "numa", unless(spec.numa, Some(config.flag("numa"))))?;
    set(
        "memoryMiB",
        "memory",
        unless(spec.memory_mib().map(u64::from), Some(config.memory_mib())),
    )?;
    let balloon = config.get("balloon").and_then(|mib| mib.parse().ok());
    set(
        "balloonMiB",
        "balloon",
        unless(wanted_balloon(desired, balloon, config)?, balloon),
    )?;
    if let Some(cpu_type) = &spec.cpu_type {
        let cpu =
            with_option(config.get("cpu"), "cputype", cpu_type).map_err(invalid("cpuType"))?;
        set("cpuType", "cpu", cpu)?;
    }
    // Only the agent can tell which address DHCP gave.
    if desired.uses_dhcp() && !config.agent_enabled() {
        set(
            "network",
            "agent",
            with_option(config.get("agent"), "enabled", "1").map_err(invalid("network"))?,
        )?;
    }
    let tags = Tags::new(&spec.tags)
        .map_err(invalid("tags"))?
        .union(&config.tags());
    set("tags", "tags", unless(Some(tags), Some(config.tags())))?;
    for device in spec.network_devices() {
        let present = device.index().and_then(|index| config.nic(index.into()));
        let field = format!("network.networkDevices[{}]", device.name);
        let wanted = nic(device, present.clone()).map_err(invalid(&field))?;
        if wanted.bridge().is_none() {
            let message = format!(
                "spec.{field}.bridge: the template has no bridge for {}: name one",
                device.name
            );
            return Err(Problem::new(Reason::InvalidSpec, message));
        }
        set(&field, &device.name, unless(Some(wanted), present))?;
    }
    for (index, device) in spec.pci_devices.iter().enumerate() {
        let (key, field) = (format!("hostpci{index}"), format!("pciDevices[{index}]"));
        let present = config
            .get(&key)
            .and_then(|text| PropertyString::parse(text, Some("host")).ok());
        set(
            &field,
            &key,
            unless(Some(pci(device).map_err(invalid(&field))?), present),
        )?;
    }
    set(
        "templateID",
        "scsihw",
        seed_drive::missing_controller(desired, config).map(String::from),
    )?;
    // The host's own CD drive would tie the VM to that host, and show it whatever is put in.
    for (slot, _) in config.drives().filter(|(_, drive)| drive.file() == "cdrom") {
        let empty = Drive::cdrom(None).to_string();
        set("templateID", &slot.to_string(), Some(empty))?;
    }
    // It says how many of the cores are plugged in, and would override the manifest.
    if config.get("vcpus").is_some() && spec.num_sockets.or(spec.num_cores).is_some() {
        update.delete("vcpus").map_err(invalid("numCores"))?;
    }
    Ok(update)
}

/// The config that a clone of `template` will start with, apart from its seed and data disks.
pub(crate) fn configured(
    desired: &VmSpec,
    record: &Record,
    template: &VmConfig,
) -> Result<VmConfig, Problem> {
    let update = settings(desired, record, template)?;
    let kept = (template.iter()).filter(|(key, _)| update.keys().all(|changed| changed != *key));
    Ok(VmConfig::from_pairs(kept.chain(update.sets())))
}

/// Sends again the NICs that a stopped VM has only as pending changes. Proxmox leaves one so when
/// SDN has no address for it, shows it as applied, and would boot the VM with the template's.
pub fn unapplied_nics(intended: &VmConfig, in_effect: &VmConfig) -> Result<ConfigUpdate, Problem> {
    let mut update = ConfigUpdate::new();
    for (index, nic) in intended.nics() {
        if in_effect.nic(index).as_ref() != Some(&nic) {
            (update.set(format!("net{index}"), nic)).map_err(invalid("network"))?;
        }
    }
    Ok(update)
}

/// Proxmox refuses a balloon above the memory, which a template's can be once memory shrinks.
fn wanted_balloon(
    desired: &VmSpec,
    present: Option<u64>,
    config: &VmConfig,
) -> Result<Option<u64>, Problem> {
    let memory = desired
        .spec
        .memory_mib()
        .map_or(config.memory_mib(), u64::from);
    match desired.spec.balloon_mib.map(u64::from) {
        Some(balloon) if balloon > memory => {
            let message = format!(
                "spec.balloonMiB: {balloon} is more than the VM's {memory} MiB of memory: lower it"
            );
            Err(Problem::new(Reason::InvalidSpec, message))
        }
        Some(balloon) => Ok(Some(balloon)),
        None => Ok(present.map(|balloon| balloon.min(memory))),
    }
}

/// `present` with its default option set to `value`, unless it is so already.
fn with_option(
    present: Option<&str>,
    key: &'static str,
    value: &str,
) -> Result<Option<String>, InvalidValue> {
    let mut options = PropertyString::parse(present.unwrap_or_default(), Some(key))?;
    if options.get(key) == Some(value) {
        return Ok(None);
    }
    options.set(key, value)?;
    Ok(Some(options.to_string()))
}

pub(crate) fn nic(device: &NetworkDevice, present: Option<Nic>) -> Result<Nic, InvalidValue> {
    let model = device.model.as_str();
    let mut nic = present.map_or_else(|| Nic::new(model), Ok)?;
    nic.set_model(model)?;
    let bridge = device.bridge.as_deref().map(str::trim);
    // A VLAN's number means something else on another bridge.
    if bridge.is_some_and(|bridge| nic.bridge() != Some(bridge)) {
        nic.remove("tag");
        nic.remove("trunks");
    }
    if device.vlan == Some(0) {
        nic.remove("tag");
    }
    let tag = device.vlan.filter(|tag| *tag != 0);
    let options = [
        ("bridge", bridge.map(String::from)),
        ("tag", tag.map(|tag| tag.to_string())),
        ("mtu", device.mtu.map(|mtu| mtu.to_string())),
        ("queues", device.queues.map(|queues| queues.to_string())),
        ("firewall", device.firewall.map(flag)),
    ];
    for (option, value) in options {
        if let Some(value) = value {
            nic.set(option, value)?;
        }
    }
    Ok(nic)
}

fn pci(device: &PciDevice) -> Result<PropertyString, InvalidValue> {
    let mut pci = PropertyString::new(Some("host"));
    let options = [
        ("mapping", Some(device.mapping.clone())),
        ("mdev", device.mdev.clone()),
        ("pcie", device.pcie.map(flag)),
        ("rombar", device.rom_bar.map(flag)),
        ("x-vga", device.primary_gpu.map(flag)),
    ];
    for (option, value) in options {
        if let Some(value) = value {
            pci.set(option, value)?;
        }
    }
    Ok(pci)
}

fn flag(on: bool) -> String {
    u8::from(on).to_string()
}

/// Allocates the data disks whose slots are still empty. Each such request makes new volumes, so
/// it is safe only with the digest of the config that it was worked out from.
pub fn data_disks(desired: &VmSpec, config: &VmConfig) -> Result<ConfigUpdate, Problem> {
    let mut update = ConfigUpdate::new();
    for volume in desired.spec.additional_volumes() {
        let field = format!("disks.additionalVolumes[{}]", volume.disk);
        let slot: Slot = volume.disk.parse().map_err(invalid(&field))?;
        if config.drive(slot).is_none() {
            let storage = match &volume.storage {
                Some(storage) => StorageId::new(storage.trim()).map_err(invalid(&field))?,
                None => boot::disk(desired, config)?.1.storage().clone(),
            };
            data_disk(volume, &storage)
                .and_then(|drive| update.set(slot, drive))
                .map_err(invalid(&field))?;
        }
    }
    Ok(update)
}

fn data_disk(volume: &AdditionalVolume, storage: &StorageId) -> Result<Drive, InvalidValue> {
    let mut drive = Drive::allocate(storage, volume.size_gb.into());
    let options = [
        (
            "format",
            volume.format.map(|format| format.as_str().to_owned()),
        ),
        (
            "discard",
            volume
                .discard
                .map(|on| if on { "on" } else { "ignore" }.to_owned()),
        ),
        // Off is the default, and some buses refuse these two even then.
        ("iothread", volume.iothread.filter(|on| *on).map(flag)),
        ("ssd", volume.ssd.filter(|on| *on).map(flag)),
        ("backup", volume.backup.map(flag)),
    ];
    for (option, value) in options {
        if let Some(value) = value {
            drive.set(option, value)?;
        }
    }
    Ok(drive)
}

/// The boot disk and its size in GiB, if it has yet to grow to that. It is never shrunk.
pub fn growth(desired: &VmSpec, config: &VmConfig) -> Result<Option<(Slot, u64)>, Problem> {
    let Some(volume) = desired.spec.boot_volume() else {
        return Ok(None);
    };
    let (slot, _) = boot::disk(desired, config)?;
    let present = config.drive(slot).and_then(|drive| drive.size_bytes());
    let gib = u64::from(volume.size_gb);
    Ok((present < Some(gib * GIB)).then_some((slot, gib)))
}

/// Turns on `onboot`, which waits until the VM has run from its seed.
pub fn autostart(
    desired: &VmSpec,
    record: &Record,
    config: &VmConfig,
) -> Result<ConfigUpdate, Problem> {
    let inherited = record
        .placement
        .as_ref()
        .is_some_and(|placement| placement.template_onboot);
    let mut update = ConfigUpdate::new();
    if desired.spec.start_on_host_boot.unwrap_or(inherited) && !config.flag("onboot") {
        update
            .set("onboot", true)
            .map_err(invalid("startOnHostBoot"))?;
    }
    Ok(update)
}
