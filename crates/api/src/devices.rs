//! A machine's disks and PCI devices.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::schema::{keyed_by, rule};

/// The disks of a VM.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Disks {
    /// Size and options of a disk that comes with the template.
    pub boot_volume: Option<BootVolume>,
    /// New, empty disks. They are destroyed with the VM.
    #[schemars(length(max = 57), transform = keyed_by("disk"))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additional_volumes: Vec<AdditionalVolume>,
}

/// The disk that the VM boots from. Options that are left out stay as the template has them.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BootVolume {
    /// The disk's slot in the template, such as `scsi0`.
    #[schemars(length(min = 1))]
    pub disk: String,
    /// Size in GiB. A disk is never shrunk.
    #[schemars(range(min = 5))]
    pub size_gb: u32,
    /// Whether space that the guest frees goes back to the storage.
    pub discard: Option<bool>,
    /// Whether the disk has an I/O thread of its own. Only for `scsi` and `virtio` slots.
    pub iothread: Option<bool>,
    /// Whether the guest sees the disk as an SSD. Not for `virtio` slots.
    pub ssd: Option<bool>,
    /// Whether Proxmox's backups include the disk.
    pub backup: Option<bool>,
}

/// A data disk.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(
    transform = rule(
        "!has(self.iothread) || !self.iothread || self.disk.startsWith('scsi') || self.disk.startsWith('virtio')",
        "iothread needs a scsi or virtio disk: remove it, or change disk"
    ),
    transform = rule(
        "!has(self.ssd) || !self.ssd || !self.disk.startsWith('virtio')",
        "ssd is not possible on a virtio disk: remove it, or use a scsi disk"
    )
)]
pub struct AdditionalVolume {
    /// A slot that the template leaves free: `scsi0` to `scsi30`, `virtio0` to `virtio15`, `sata0`
    /// to `sata5`, or `ide0` to `ide3`.
    #[schemars(length(max = 16), transform = rule(
        "self.matches('^(scsi([12]?[0-9]|30)|virtio([0-9]|1[0-5])|sata[0-5]|ide[0-3])$')",
        "disk is not a slot: use scsi0 to scsi30, virtio0 to virtio15, sata0 to sata5, or ide0 to ide3"
    ))]
    pub disk: String,
    /// Storage for the disk. By default that of the boot disk.
    #[schemars(length(min = 1))]
    pub storage: Option<String>,
    /// Size in GiB.
    #[schemars(range(min = 1))]
    pub size_gb: u32,
    /// Format of the disk. By default the storage's own.
    pub format: Option<DiskFormat>,
    /// Whether space that the guest frees goes back to the storage.
    pub discard: Option<bool>,
    /// Whether the disk has an I/O thread of its own. Only for `scsi` and `virtio` slots.
    pub iothread: Option<bool>,
    /// Whether the guest sees the disk as an SSD. Not for `virtio` slots.
    pub ssd: Option<bool>,
    /// Whether Proxmox's backups include the disk. By default they do.
    pub backup: Option<bool>,
}

/// The format of a disk image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DiskFormat {
    Raw,
    Qcow2,
    Vmdk,
}

impl DiskFormat {
    /// The name that Proxmox uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Raw => "raw",
            Self::Qcow2 => "qcow2",
            Self::Vmdk => "vmdk",
        }
    }
}

/// A host PCI device that is passed through to the guest.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PciDevice {
    /// Name of a PCI resource mapping in Proxmox.
    #[schemars(length(min = 1))]
    pub mapping: String,
    /// Whether the guest sees a PCI Express device. The template's machine type must be `q35`.
    pub pcie: Option<bool>,
    /// Whether the guest sees the device's ROM. By default it does.
    pub rom_bar: Option<bool>,
    /// Whether the device is the guest's main display.
    pub primary_gpu: Option<bool>,
    /// Type of mediated device to create, such as a slice of a GPU.
    #[schemars(length(min = 1))]
    pub mdev: Option<String>,
}
