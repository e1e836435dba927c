//! The difference between a VM's config and its manifest.
//!
//! Values are compared parsed, only what differs is sent, and whatever the manifest does not
//! mention stays as it is. Plain options come from [`fields::MACHINE`]; the others are worked out here.

use std::fmt::Display;

use capve_api::{AdditionalVolume, NetworkDevice, PciDevice, extra_config, fields};
use capve_proxmox_types::{
    ConfigUpdate, Drive, InvalidValue, Nic, PropertyString, Slot, StorageId, Tags, VmConfig,
};

use crate::inventory::GIB;
pub(crate) use crate::vm_spec::invalid;
use crate::vm_spec::{bridge_and_tag, own_storage};
use crate::{Problem, Reason, Record, VmSpec, boot, seed_drive};

/// The record's UUID. It also turns off what a clone inherits that would block later steps, or boot
/// the VM without its seed.
pub(crate) fn identity(
    record: &Record,
    config: &VmConfig,
    update: &mut ConfigUpdate,
) -> Result<(), Problem> {
    if config.smbios_uuid() != Some(record.uuid) {
        let mut smbios = config.smbios();
        smbios.set_uuid(record.uuid);
        update
            .set("smbios1", smbios)
            .map_err(invalid("providerID"))?;
    }
    for (field, key) in [("templateID", "protection"), ("startOnHostBoot", "onboot")] {
        if config.flag(key) {
            update.set(key, false).map_err(invalid(field))?;
        }
    }
    Ok(())
}

/// The first write: identity, CPU, memory, NICs and devices.
pub fn settings(
    desired: &VmSpec,
    record: &Record,
    config: &VmConfig,
) -> Result<ConfigUpdate, Problem> {
    let spec = desired.spec;
    let mut update = ConfigUpdate::new();
    for field in fields::MACHINE {
        (field.write_plain(spec, config, &mut update)).map_err(invalid(field.name))?;
    }
    for (key, value) in &spec.extra_config {
        extra_config::write(key, value, config, &mut update).map_err(invalid("extraConfig"))?;
    }
    identity(record, config, &mut update)?;
    let mut set = |field: &str, key: &str, value: &dyn Display| {
        update.set(key, value).map_err(invalid(field))
    };
    let memory = desired.memory_mib(config);
    if memory != config.memory_mib() {
        set("memoryMiB", "memory", &memory)?;
    }
    if let Some(balloon) = new_balloon(spec.balloon_mib, memory, config)? {
        set("balloonMiB", "balloon", &balloon)?;
    }
    // Only the agent can tell which address DHCP gave.
    let has_agent = config.agent_enabled() || spec.extra_config.contains_key("agent");
    let agent = (desired.uses_dhcp() && !has_agent).then_some("1");
    for (field, key, option, value) in [
        ("cpuType", "cpu", "cputype", spec.cpu_type.as_deref()),
        ("network", "agent", "enabled", agent),
    ] {
        let Some(value) = value else { continue };
        let present = config.get(key).unwrap_or_default();
        let mut options = PropertyString::parse(present, Some(option)).map_err(invalid(field))?;
        if options.get(option) != Some(value) {
            options.set(option, value).map_err(invalid(field))?;
            set(field, key, &options)?;
        }
    }
    let tags = Tags::new(&spec.tags).map_err(invalid("tags"))?;
    if !tags.is_subset(&config.tags()) {
        set("tags", "tags", &tags.union(&config.tags()))?;
    }
    for device in spec.network_devices() {
        let present = device.index().and_then(|index| config.nic(index.into()));
        let name = &device.name;
        let field = format!("network.networkDevices[{name}]");
        let wanted = nic(device, present.clone()).map_err(invalid(&field))?;
        if wanted.bridge().is_none() {
            let message =
                format!("spec.{field}.bridge: the template has no bridge for {name}: name one");
            return Err(Problem::new(Reason::InvalidSpec, message));
        }
        if present.as_ref() != Some(&wanted) {
            set(&field, name, &wanted)?;
        }
    }
    for (index, device) in spec.pci_devices.iter().enumerate() {
        let (key, field) = (format!("hostpci{index}"), format!("pciDevices[{index}]"));
        let wanted = pci(device).map_err(invalid(&field))?;
        let is_wanted = |text| PropertyString::parse(text, Some("host")).as_ref() == Ok(&wanted);
        if !config.get(&key).is_some_and(is_wanted) {
            set(&field, &key, &wanted)?;
        }
    }
    if let Some((slot, drive)) = changed_boot_disk(desired, config)? {
        set("disks.bootVolume", &slot.to_string(), &drive)?;
    }
    if let Some(controller) = seed_drive::missing_controller(desired, config) {
        set("templateID", "scsihw", &controller)?;
    }
    // The host's own CD drive would tie the VM to that host, and show it whatever is put in.
    for (slot, _) in config.drives().filter(|(_, drive)| drive.file() == "cdrom") {
        set("templateID", &slot.to_string(), &Drive::cdrom(None))?;
    }
    // `vcpus` says how many of the cores are plugged in, and would override the manifest.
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
fn new_balloon(asked: Option<u32>, memory: u64, config: &VmConfig) -> Result<Option<u64>, Problem> {
    let present: Option<u64> = config.get("balloon").and_then(|mib| mib.parse().ok());
    let wanted = asked.map(u64::from).or(present.map(|mib| mib.min(memory)));
    if let Some(balloon) = wanted.filter(|balloon| *balloon > memory) {
        let message = format!(
            "spec.balloonMiB: {balloon} is more than the VM's {memory} MiB of memory: lower it"
        );
        return Err(Problem::new(Reason::InvalidSpec, message));
    }
    Ok(wanted.filter(|_| wanted != present))
}

pub(crate) fn nic(device: &NetworkDevice, present: Option<Nic>) -> Result<Nic, InvalidValue> {
    let model = device.model.as_str();
    let mut nic = present.map_or_else(|| Nic::new(model), Ok)?;
    nic.set_model(model)?;
    let (bridge, tag) = bridge_and_tag(device);
    // A VLAN's number means something else on another bridge.
    if bridge.is_some_and(|bridge| nic.bridge() != Some(bridge)) {
        nic.remove("tag");
        nic.remove("trunks");
    }
    if device.vlan == Some(0) {
        nic.remove("tag");
    }
    let options = [
        ("bridge", bridge.map(String::from)),
        ("tag", tag),
        ("mtu", device.mtu.map(|mtu| mtu.to_string())),
        ("queues", device.queues.map(|queues| queues.to_string())),
        ("firewall", device.firewall.map(flag)),
    ];
    given(options).try_for_each(|(option, value)| nic.set(option, value))?;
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
    given(options).try_for_each(|(option, value)| pci.set(option, value))?;
    Ok(pci)
}

fn given<K, V, const N: usize>(options: [(K, Option<V>); N]) -> impl Iterator<Item = (K, V)> {
    (options.into_iter()).filter_map(|(option, value)| Some((option, value?)))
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
            let storage = match own_storage(volume) {
                Some(storage) => storage.map_err(invalid(&field))?,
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
    if let Some(format) = volume.format {
        drive.set("format", format.as_str())?;
    }
    let options = DiskOptions {
        discard: volume.discard,
        iothread: volume.iothread,
        ssd: volume.ssd,
        backup: volume.backup,
    };
    options.set_on(drive)
}

/// The boot disk with the manifest's options, if it lacks one of them.
fn changed_boot_disk(
    desired: &VmSpec,
    config: &VmConfig,
) -> Result<Option<(Slot, Drive)>, Problem> {
    let options = desired.spec.boot_volume().map(|volume| DiskOptions {
        discard: volume.discard,
        iothread: volume.iothread,
        ssd: volume.ssd,
        backup: volume.backup,
    });
    let Some(options) = options.filter(|options| *options != DiskOptions::default()) else {
        return Ok(None);
    };
    let (slot, _) = boot::disk(desired, config)?;
    let present = config.drive(slot);
    let wanted = present.clone().map(|drive| options.set_on(drive));
    let wanted = wanted.transpose().map_err(invalid("disks.bootVolume"))?;
    Ok((wanted.filter(|wanted| Some(wanted) != present.as_ref())).map(|drive| (slot, drive)))
}

/// What the boot disk and data disks both can be given.
#[derive(Clone, Copy, Default, PartialEq)]
struct DiskOptions {
    discard: Option<bool>,
    iothread: Option<bool>,
    ssd: Option<bool>,
    backup: Option<bool>,
}

impl DiskOptions {
    fn set_on(self, mut drive: Drive) -> Result<Drive, InvalidValue> {
        if let Some(on) = self.discard {
            drive.set("discard", if on { "on" } else { "ignore" })?;
        }
        for (option, on) in given([("iothread", self.iothread), ("ssd", self.ssd)]) {
            match on {
                true => drive.set(option, flag(on))?,
                // Off is the default, and some buses refuse these two even then.
                false => drop(drive.remove(option)),
            }
        }
        if let Some(on) = self.backup {
            drive.set("backup", flag(on))?;
        }
        Ok(drive)
    }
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
    let mut update = ConfigUpdate::new();
    if starts_on_host_boot(desired, record) && !config.flag("onboot") {
        (update.set("onboot", true)).map_err(invalid("startOnHostBoot"))?;
    }
    Ok(update)
}

pub(crate) fn starts_on_host_boot(desired: &VmSpec, record: &Record) -> bool {
    let inherited = (record.placement.as_ref()).is_some_and(|placement| placement.template_onboot);
    desired.spec.start_on_host_boot.unwrap_or(inherited)
}
