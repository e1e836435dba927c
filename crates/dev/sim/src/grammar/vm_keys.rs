//! The keys of a VM's config: their types and the privilege that changing each needs.

use super::devices::NIC_MODELS;
use super::types::Type::{
    self, Bool, Format, Int, List, Number, OneOf, Pattern, Props, Short, Text,
};
use super::types::{CONFIG_ID, COUNT, DNS_NAME, Fields, POSITIVE, STORAGE, TEXT};
use super::{bus, is_drive};

const VOLUME: Type = Format(
    "unable to parse volume ID '{}'",
    "none|cdrom|/.+|[a-zA-Z][a-zA-Z0-9_.-]*[a-zA-Z0-9]:.+",
);
const MAC: Type = Format(
    "value does not look like a valid unicast MAC address",
    "[a-fA-F0-9][02468aceACE](:[a-fA-F0-9]{2}){5}",
);
const BOOT_DEVICE: Type = Format(
    "invalid boot device '{}'",
    "ide[0-3]|sata[0-5]|scsi([12]?[0-9]|30)|virtio([0-9]|1[0-5])|net([12]?[0-9]|3[01])|\
     usb([0-9]|1[0-3])|hostpci([0-9]|1[0-5])",
);
const TAG: Type = Format("invalid characters in tag", "[a-zA-Z0-9_][a-zA-Z0-9_+.-]*");
const UUID: &str = "[a-fA-F0-9]{8}(-[a-fA-F0-9]{4}){3}-[a-fA-F0-9]{12}";
const BASE64: Type = Pattern("[A-Za-z0-9+/]+={0,2}");

const IMAGE: Fields = &[
    ("file?", VOLUME),
    ("volume?", VOLUME),
    ("format?", OneOf("raw|qcow|qed|qcow2|vmdk|cloop")),
    ("import-from?", VOLUME),
    (
        "size?",
        Format(
            "value does not look like a valid disk size",
            r"[0-9]+(\.[0-9]+)?[KMGT]?",
        ),
    ),
];
const DRIVE: Fields = &[
    ("aio?", OneOf("native|threads|io_uring")),
    ("backup?", Bool),
    (
        "cache?",
        OneOf("none|writethrough|writeback|unsafe|directsync"),
    ),
    ("detect_zeroes?", Bool),
    ("discard?", OneOf("ignore|on")),
    ("iops?", COUNT),
    ("iops_max?", COUNT),
    ("iops_rd?", COUNT),
    ("iops_rd_max?", COUNT),
    ("iops_wr?", COUNT),
    ("iops_wr_max?", COUNT),
    ("mbps?", Number),
    ("mbps_max?", Number),
    ("mbps_rd?", Number),
    ("mbps_rd_max?", Number),
    ("mbps_wr?", Number),
    ("mbps_wr_max?", Number),
    ("media?", OneOf("cdrom|disk")),
    ("replicate?", Bool),
    ("rerror?", OneOf("ignore|report|stop")),
    ("serial?", Text(60)),
    ("shared?", Bool),
    ("snapshot?", Bool),
    ("werror?", OneOf("enospc|ignore|report|stop")),
];
const NOT_VIRTIO: Fields = &[("ssd?", Bool), ("wwn?", Pattern("0x[0-9a-fA-F]{16}"))];
const THREADED: Fields = &[("iothread?", Bool), ("ro?", Bool)];
const SCSI: Fields = &[
    ("product?", Text(16)),
    ("queues?", Int(2, i64::MAX)),
    ("scsiblock?", Bool),
    ("vendor?", Text(8)),
];
const EFI: Fields = &[
    ("efitype?", OneOf("2m|4m")),
    ("ms-cert?", TEXT),
    ("pre-enrolled-keys?", Bool),
];
const NIC: Fields = &[
    ("model?", OneOf(NIC_MODELS)),
    ("macaddr?", MAC),
    ("e1000?", MAC),
    ("e1000e?", MAC),
    ("rtl8139?", MAC),
    ("virtio?", MAC),
    ("vmxnet3?", MAC),
    (
        "bridge?",
        Format("invalid bridge ID '{}'", "[a-zA-Z0-9_.-]+"),
    ),
    ("firewall?", Bool),
    ("link_down?", Bool),
    ("mtu?", Int(1, 65520)),
    ("queues?", Int(0, 64)),
    ("rate?", Number),
    ("tag?", Int(1, 4094)),
    ("trunks?", Pattern("[0-9]+(-[0-9]+)?(;[0-9]+(-[0-9]+)?)*")),
];
const PCI: Fields = &[
    ("host?", Pattern("[a-f0-9:.;]+")),
    ("mapping?", CONFIG_ID),
    ("legacy-igd?", Bool),
    ("mdev?", Pattern(r"[^/\.:]+")),
    ("pcie?", Bool),
    ("rombar?", Bool),
    ("romfile?", TEXT),
    ("x-vga?", Bool),
];
const AGENT: Fields = &[
    ("enabled", Bool),
    ("freeze-fs-on-backup?", Bool),
    ("fstrim_cloned_disks?", Bool),
    ("type?", OneOf("virtio|isa")),
];
const BOOT: Fields = &[
    ("legacy?", Pattern("[acdn]{1,4}")),
    ("order?", List(&BOOT_DEVICE)),
];
const CPU: Fields = &[
    ("cputype?", TEXT),
    (
        "flags?",
        Pattern("[+-][a-zA-Z0-9_.-]+(;[+-][a-zA-Z0-9_.-]+)*"),
    ),
    ("hidden?", Bool),
    ("hv-vendor-id?", TEXT),
    ("phys-bits?", TEXT),
    ("reported-model?", TEXT),
];
const MACHINE: Fields = &[
    (
        "type?",
        Pattern(r"(pc|q35|virt|(pc|pc-i440fx|pc-q35|virt)-[0-9.]+)(\+pve[0-9]+)?(\.pxe)?"),
    ),
    ("viommu?", OneOf("intel|virtio")),
];
const SMBIOS: Fields = &[
    ("uuid?", Pattern(UUID)),
    ("base64?", Bool),
    ("family?", BASE64),
    ("manufacturer?", BASE64),
    ("product?", BASE64),
    ("serial?", BASE64),
    ("sku?", BASE64),
    ("version?", BASE64),
];
const RNG: Fields = &[
    ("source", OneOf("/dev/urandom|/dev/random|/dev/hwrng")),
    ("max_bytes?", Int(i64::MIN, i64::MAX)),
    ("period?", Int(i64::MIN, i64::MAX)),
];
const VGA: Fields = &[
    (
        "type?",
        OneOf(
            "cirrus|qxl|qxl2|qxl3|qxl4|none|serial0|serial1|serial2|serial3|std|virtio|virtio-gl|vmware",
        ),
    ),
    ("clipboard?", OneOf("vnc")),
    ("memory?", Int(4, 512)),
];
const WATCHDOG: Fields = &[
    ("model?", OneOf("i6300esb|ib700")),
    ("action?", OneOf("reset|shutdown|poweroff|pause|debug|none")),
];
const KEYMAPS: &str = "de|de-ch|da|en-gb|en-us|es|fi|fr|fr-be|fr-ca|fr-ch|hu|is|it|ja|lt|mk|nl|no|\
    pl|pt|pt-br|sv|sl|tr";

/// The type of a config key, if there is such a key.
pub fn key_type(key: &str) -> Option<Type> {
    Some(match bus(key) {
        "ide" => Props(
            "file",
            &[IMAGE, DRIVE, NOT_VIRTIO, &[("model?", Text(120))]],
        ),
        "sata" => Props("file", &[IMAGE, DRIVE, NOT_VIRTIO]),
        "scsi" => Props("file", &[IMAGE, DRIVE, NOT_VIRTIO, THREADED, SCSI]),
        "virtio" => Props("file", &[IMAGE, DRIVE, THREADED]),
        "efidisk" => Props("file", &[IMAGE, EFI]),
        "tpmstate" => Props("file", &[IMAGE, &[("version?", OneOf("v1.2|v2.0"))]]),
        "unused" => VOLUME,
        "net" => Props("model", &[NIC]),
        "hostpci" => Props("host", &[PCI]),
        "serial" => Pattern("/dev/.+|socket"),
        "" => return plain_key_type(key),
        _ => TEXT,
    })
}

fn plain_key_type(key: &str) -> Option<Type> {
    Some(match key {
        "acpi" | "allow-ksm" | "autostart" | "ciupgrade" | "freeze" | "keephugepages" | "kvm"
        | "localtime" | "numa" | "onboot" | "protection" | "reboot" | "tablet" | "tdf"
        | "template" => Bool,
        "cores" | "smp" | "sockets" | "vcpus" => POSITIVE,
        "balloon" | "migrate_speed" => COUNT,
        "cpulimit" | "migrate_downtime" => Number,
        "affinity" | "args" | "audio0" | "cicustom" | "cipassword" | "ciuser" | "hookscript"
        | "hugepages" | "ivshmem" | "lock" | "nameserver" | "searchdomain"
        | "spice_enhancements" | "sshkeys" | "startdate" | "startup" | "vmgenid" => TEXT,
        "agent" => Props("enabled", &[AGENT]),
        "arch" => OneOf("x86_64|aarch64"),
        "bios" => OneOf("seabios|ovmf"),
        "boot" => Props("legacy", &[BOOT]),
        "bootdisk" => Pattern("(ide|sata|scsi|virtio)[0-9]+"),
        "citype" => OneOf("configdrive2|nocloud|opennebula"),
        "cpu" => Props("cputype", &[CPU]),
        "cpuunits" => Int(1, 262_144),
        "description" => Text(8192),
        "hotplug" => Format(
            "invalid hotplug feature '{}'",
            "[01]|((network|disk|cpu|memory|usb|cloudinit)([,; ]+|$))*",
        ),
        "keyboard" => OneOf(KEYMAPS),
        "machine" => Props("type", &[MACHINE]),
        "memory" => Props("current", &[&[("current", Int(16, i64::MAX))]]),
        "name" => DNS_NAME,
        "ostype" => OneOf("other|wxp|w2k|w2k3|w2k8|wvista|win7|win8|win10|win11|l24|l26|solaris"),
        "rng0" => Props("source", &[RNG]),
        "scsihw" => OneOf("lsi|lsi53c810|virtio-scsi-pci|virtio-scsi-single|megasas|pvscsi"),
        "shares" => Int(0, 50_000),
        "smbios1" => Short(512, &Props("", &[SMBIOS])),
        "tags" => List(&TAG),
        "vga" => Props("type", &[VGA]),
        "vmstate" => VOLUME,
        "vmstatestorage" => STORAGE,
        "watchdog" => Props("model", &[WATCHDOG]),
        _ => return None,
    })
}

/// Who may change a key.
pub enum Guard {
    /// Any one of these privileges on the VM.
    Any(&'static [&'static str]),
    /// It depends on the value.
    Drive,
    Root,
}

/// After `check_vm_modify_config_perm` in `API2/Qemu.pm`.
pub fn guard(key: &str) -> Guard {
    Guard::Any(match (bus(key), key) {
        _ if is_drive(key) => return Guard::Drive,
        ("unused", _) | (_, "boot" | "bootdisk" | "vmstate" | "vmstatestorage") => {
            &["VM.Config.Disk"]
        }
        ("net", _) => &["VM.Config.Network"],
        ("numa", _)
        | (_, "cores" | "cpu" | "cpulimit" | "cpuunits" | "numa" | "smp" | "sockets" | "vcpus") => {
            &["VM.Config.CPU"]
        }
        (_, "memory" | "balloon" | "shares" | "allow-ksm") => &["VM.Config.Memory"],
        ("hostpci" | "serial" | "usb", _)
        | (_, "acpi" | "audio0" | "hotplug" | "kvm" | "machine" | "rng0" | "scsihw")
        | (_, "smbios1" | "tablet" | "vga" | "watchdog") => &["VM.Config.HWType"],
        (_, "agent" | "autostart" | "bios" | "description" | "keyboard" | "localtime" | "name")
        | (_, "migrate_downtime" | "migrate_speed" | "onboot" | "ostype" | "protection")
        | (_, "reboot" | "startdate" | "startup" | "tags" | "tdf" | "template") => {
            &["VM.Config.Options"]
        }
        _ if is_cloudinit_key(key) => &["VM.Config.Cloudinit", "VM.Config.Network"],
        _ => return Guard::Root,
    })
}

pub fn is_cloudinit_key(key: &str) -> bool {
    key.starts_with("ci")
        || bus(key) == "ipconfig"
        || matches!(key, "nameserver" | "searchdomain" | "sshkeys")
}
