//! The seed's file name, and the drive that holds it.
//!
//! The guest must see exactly one `cidata` volume: with two, cloud-init silently takes the last.

use capve_proxmox_types::{Bus, ConfigUpdate, Drive, Slot, VmConfig, VolumeId};

use crate::{HostVolume, OwnedVm, Problem, Reason, Record, VmSpec, boot, hardware::invalid};

const PREFIX: &str = "capve-";
const CAPMOX_PREFIX: &str = "user-data-";
const SCRUBBED_SUFFIX: &str = "-scrubbed.iso";

/// The name for the next upload. Each gets its own, since a failed upload removes its destination.
pub(crate) fn next_file_name(record: &Record, scrubbed: bool) -> String {
    let suffix = if scrubbed { SCRUBBED_SUFFIX } else { ".iso" };
    let attempt = record.seed.attempts.saturating_add(1);
    format!("{PREFIX}{}-{attempt}{suffix}", record.uuid)
}

pub(crate) fn is_scrubbed(volume: &VolumeId) -> bool {
    volume.file_name().ends_with(SCRUBBED_SUFFIX)
}

/// CAPMOX's ISO, if it is attached to a VM that we adopted and the record lacks it.
pub(crate) fn inherited(record: &Record, vm: &OwnedVm) -> Option<HostVolume> {
    let name = format!("{CAPMOX_PREFIX}{}.iso", vm.vmid());
    let mut media = vm.config().drives().filter_map(|(_, drive)| drive.volume());
    let volume = media
        .find(|volume| record.adopted && volume.file_name() == name && !is_own(record, volume))?;
    Some(HostVolume {
        host: vm.host().clone(),
        volume,
    })
}

/// The machine's seed, if one is in a drive.
pub(crate) fn attached(record: &Record, config: &VmConfig) -> Option<(Slot, VolumeId)> {
    let mut media = (config.drives()).filter_map(|(slot, drive)| Some((slot, drive.volume()?)));
    media.find(|(_, volume)| is_own(record, volume))
}

fn is_own(record: &Record, volume: &VolumeId) -> bool {
    record.seed.files.iter().any(|file| file.volume == *volume)
}

/// Whether the VM is an ARM machine.
pub fn is_arm(config: &VmConfig) -> bool {
    let is_virt = |part: &str| part.trim_start_matches("type=").starts_with("virt");
    let machine = config.get("machine").unwrap_or_default();
    config.get("arch") == Some("aarch64") || machine.split(',').any(is_virt)
}

pub(crate) fn is_q35(config: &VmConfig) -> bool {
    (config.get("machine")).is_some_and(|machine| machine.contains("q35"))
}

/// The slot for the seed: that of the template's own cloud-init drive, or a free one.
///
/// Small kernels drive VirtIO SCSI and the IDE of `pc`, but often neither LSI, which is Proxmox's
/// default SCSI controller, nor the AHCI behind SATA and the IDE of `q35`.
pub fn slot(desired: &VmSpec, config: &VmConfig) -> Result<Slot, Problem> {
    let (is_arm, is_ovmf) = (is_arm(config), config.get("bios") == Some("ovmf"));
    let reads_scsi = reads_scsi(desired, config);
    // ARM has neither IDE nor SATA, and guests that boot through OVMF often miss a drive on IDE.
    let stays = |slot: &Slot| match slot.bus() {
        Bus::Scsi => reads_scsi || is_arm || is_ovmf,
        _ if is_arm => false,
        bus => bus != Bus::Ide || !(is_ovmf && reads_scsi),
    };
    let takes_scsi = is_arm || (reads_scsi && (is_ovmf || is_q35(config)));
    // Older q35 machines have only ide0 and ide2. The CSI plugin fills SCSI from the bottom.
    let ide = [0, 2, 1, 3]
        .into_iter()
        .filter_map(|index| Slot::new(Bus::Ide, index).ok())
        .filter(|_| !takes_scsi);
    let free = ide
        .chain(Bus::Scsi.slots().rev())
        .filter(|slot| config.drive(*slot).is_none());
    (rivals(config).filter(stays))
        .chain(free)
        .find(|slot| !desired.is_data_disk(&slot.to_string()))
        .ok_or_else(|| {
            let message =
                "no drive slot is free for the seed ISO: remove a drive from the template";
            Problem::new(Reason::TemplateUnsuitable, message)
        })
}

/// Whether the SCSI controller is VirtIO, will be, or is the one that the guest boots from.
fn reads_scsi(desired: &VmSpec, config: &VmConfig) -> bool {
    (config.get("scsihw")).is_some_and(|controller| controller.starts_with("virtio"))
        || leaves_controller_open(config)
        || boot::disk(desired, config).is_ok_and(|(slot, _)| slot.bus() == Bus::Scsi)
}

fn leaves_controller_open(config: &VmConfig) -> bool {
    config.get("scsihw").is_none() && config.drives().all(|(slot, _)| slot.bus() != Bus::Scsi)
}

/// The SCSI controller to give a VM whose seed will be its first use of one.
pub(crate) fn missing_controller(desired: &VmSpec, config: &VmConfig) -> Option<&'static str> {
    let is_on_scsi = slot(desired, config).is_ok_and(|slot| slot.bus() == Bus::Scsi);
    (is_on_scsi && leaves_controller_open(config)).then_some("virtio-scsi-single")
}

/// Makes `seed` the only `cidata` volume; empty if it is already.
pub(crate) fn attach(
    desired: &VmSpec,
    config: &VmConfig,
    seed: &VolumeId,
) -> Result<ConfigUpdate, Problem> {
    let slot = slot(desired, config)?;
    let mut update = match config.drive(slot).and_then(|drive| drive.volume()) {
        Some(present) if present == *seed => ConfigUpdate::new(),
        _ => change_medium(slot, Some(seed.clone()))?,
    };
    for rival in rivals(config).filter(|rival| *rival != slot) {
        update.delete(rival).map_err(invalid("templateID"))?;
    }
    Ok(update)
}

pub(crate) fn change_medium(slot: Slot, medium: Option<VolumeId>) -> Result<ConfigUpdate, Problem> {
    let mut update = ConfigUpdate::new();
    let drive = Drive::cdrom(medium);
    update.set(slot, drive).map_err(invalid("seedPolicy"))?;
    Ok(update)
}

/// The drives that hold a `cidata` volume. An ISO's label cannot be read, so its name has to tell.
pub(crate) fn rivals(config: &VmConfig) -> impl Iterator<Item = Slot> + use<> {
    let is_seed = |volume: VolumeId| {
        let name = volume.file_name().to_lowercase();
        let is_providers = name.starts_with(PREFIX) || name.starts_with(CAPMOX_PREFIX);
        volume.is_iso() && (is_providers || name.contains("cidata"))
    };
    config
        .drives()
        .filter(move |(slot, drive)| {
            slot.is_bootable() && (drive.is_cloud_init() || drive.volume().is_some_and(is_seed))
        })
        .map(|(slot, _)| slot)
}
