//! A change to a VM's config. Each value is checked by its key's grammar as it goes in.

use std::{collections::BTreeMap, fmt};

use super::{
    Boot, Drive, InvalidValue, Nic, PropertyString, Slot, Smbios, Tags,
    grammar::{self, LARGE, Rule},
};

/// A key is either set or deleted, whichever was asked last: Proxmox refuses both at once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConfigUpdate(BTreeMap<String, Option<String>>);

impl ConfigUpdate {
    pub fn new() -> Self {
        Self::default()
    }

    /// Booleans may be given as `true` and `false`; they are stored as Proxmox needs them.
    pub fn set(
        &mut self,
        key: impl fmt::Display,
        value: impl fmt::Display,
    ) -> Result<(), InvalidValue> {
        let key = key.to_string();
        self.insert(Format::of(&key)?, key, value.to_string())
    }

    /// Like [`Self::set`], but a key whose grammar is not known here is checked by `rule`.
    pub fn set_plain(&mut self, key: &str, rule: Rule, value: String) -> Result<(), InvalidValue> {
        let format = Format::of(key).unwrap_or(Format::Plain(rule));
        self.insert(format, key.into(), value)
    }

    fn insert(
        &mut self,
        format: Format,
        key: String,
        mut value: String,
    ) -> Result<(), InvalidValue> {
        format.check(&key, &value).map_err(|mut invalid| {
            if invalid.field != key {
                invalid.field = format!("{key} {}", invalid.field);
            }
            invalid
        })?;
        if let (Format::Plain(Rule::Boolean), Some(flag)) = (format, grammar::boolean(&value)) {
            value = u8::from(flag).to_string();
        }
        self.0.insert(key, Some(value));
        Ok(())
    }

    /// Deleting a disk's key makes it `unusedN`; deleting that key destroys the volume.
    pub fn delete(&mut self, key: impl fmt::Display) -> Result<(), InvalidValue> {
        let key = key.to_string();
        Format::of(&key)?;
        self.0.insert(key, None);
        Ok(())
    }

    /// The value that `key` is set to.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_deref()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Every key that changes, with its new value, or `None` if it is deleted.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0.iter().map(|(k, v)| (k.as_str(), v.as_deref()))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn sets(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter_map(|(key, value)| Some((key, value?)))
    }

    pub fn deletes(&self) -> impl Iterator<Item = &str> {
        self.iter()
            .filter_map(|(key, value)| value.is_none().then_some(key))
    }
}

#[derive(Clone, Copy)]
enum Format {
    Plain(Rule),
    /// A property string: its default key, the option that it needs, and each option's rule.
    Options(&'static str, Option<&'static str>, fn(&str) -> Option<Rule>),
    Boot,
    Drive(Slot),
    Nic,
    Smbios,
    Tags,
}

const OS_TYPES: &[&str] = &[
    "l26", "l24", "other", "solaris", "w2k", "w2k3", "w2k8", "win10", "win11", "win7", "win8",
    "wvista", "wxp",
];
const KEYBOARDS: &[&str] = &[
    "da", "de", "de-ch", "en-gb", "en-us", "es", "fi", "fr", "fr-be", "fr-ca", "fr-ch", "hu", "is",
    "it", "ja", "lt", "mk", "nl", "no", "pl", "pt", "pt-br", "sl", "sv", "tr",
];
const SCSI_CONTROLLERS: &[&str] = &[
    "virtio-scsi-single",
    "virtio-scsi-pci",
    "lsi",
    "lsi53c810",
    "megasas",
    "pvscsi",
];
const DISPLAYS: &[&str] = &[
    "std",
    "cirrus",
    "none",
    "qxl",
    "qxl2",
    "qxl3",
    "qxl4",
    "serial0",
    "serial1",
    "serial2",
    "serial3",
    "virtio",
    "virtio-gl",
    "vmware",
];

impl Format {
    fn of(key: &str) -> Result<Self, InvalidValue> {
        let is_one_of = |prefix, capacity| grammar::index(key, prefix, capacity).is_some();
        let is_name = |text: &str| text.split('.').all(grammar::is_label);
        let is_short = |text: &str| text.chars().count() <= 8192;
        Ok(match key {
            "name" => Self::Plain(Rule::Text(is_name, "a DNS name")),
            "description" => Self::Plain(Rule::Text(is_short, "at most 8192 characters")),
            "cores" | "sockets" | "vcpus" => Self::Plain(Rule::Integer(1, LARGE)),
            "balloon" => Self::Plain(Rule::Integer(0, LARGE)),
            "acpi" | "allow-ksm" | "localtime" | "numa" | "onboot" | "protection" | "tablet" => {
                Self::Plain(Rule::Boolean)
            }
            "cpulimit" => Self::Plain(Rule::Text(is_cpu_limit, "0 to 128, written like 2 or 1.5")),
            "hotplug" => Self::Plain(Rule::Text(
                is_hotplug,
                "0, 1, or some of network,disk,cpu,memory,usb,cloudinit",
            )),
            "keyboard" => Self::Plain(Rule::OneOf(KEYBOARDS)),
            "bios" => Self::Plain(Rule::OneOf(&["seabios", "ovmf"])),
            "ostype" => Self::Plain(Rule::OneOf(OS_TYPES)),
            "scsihw" => Self::Plain(Rule::OneOf(SCSI_CONTROLLERS)),
            "agent" => Self::Options("enabled", Some("enabled"), agent_rule),
            "cpu" => Self::Options("cputype", None, cpu_rule),
            "machine" => Self::Options("type", None, machine_rule),
            "memory" => Self::Options("current", Some("current"), memory_rule),
            "vga" => Self::Options("type", None, vga_rule),
            "rng0" => Self::Options("source", Some("source"), rng_rule),
            "watchdog" => Self::Options("model", None, watchdog_rule),
            "boot" => Self::Boot,
            "smbios1" => Self::Smbios,
            "tags" => Self::Tags,
            _ if is_one_of("net", Nic::CAPACITY) => Self::Nic,
            // Host devices that are not mapped are for root alone, which a token never is.
            _ if is_one_of("serial", 4) => Self::Plain(Rule::OneOf(&["socket"])),
            _ if is_one_of("hostpci", grammar::PCI_DEVICES) => {
                Self::Options("host", Some("mapping"), pci_rule)
            }
            _ => {
                Self::Drive(key.parse().map_err(|_| {
                    InvalidValue::new("config key", key, "no such key can be written")
                })?)
            }
        })
    }

    fn check(self, key: &str, value: &str) -> Result<(), InvalidValue> {
        match self {
            Self::Plain(rule) => rule.check(key, value),
            Self::Options(default_key, needed, rule) => {
                let options = PropertyString::parse(value, Some(default_key))?;
                if options.is_empty() || needed.is_some_and(|n| options.get(n).is_none()) {
                    let problem = format!("give {}", needed.unwrap_or(default_key));
                    return Err(InvalidValue::new(key, value, problem));
                }
                grammar::check_options(&options, rule)
            }
            Self::Boot => value.parse::<Boot>().map(drop),
            Self::Drive(slot) => value.parse::<Drive>()?.check(slot.bus()),
            Self::Nic => value.parse::<Nic>()?.check(),
            Self::Smbios => value.parse::<Smbios>()?.check(),
            Self::Tags => value.parse::<Tags>().map(drop),
        }?;
        // Parsers skip blank parts, but Proxmox refuses a line break in any line of a config.
        if key != "description" && value.contains(char::is_control) {
            return Err(InvalidValue::new(key, value, "keep it on one line"));
        }
        Ok(())
    }
}

fn agent_rule(option: &str) -> Option<Rule> {
    Some(match option {
        "enabled" | "fstrim_cloned_disks" => Rule::Boolean,
        "freeze-fs" | "freeze-fs-on-backup" | "guest-fsfreeze" => Rule::Boolean,
        "type" => Rule::OneOf(&["virtio", "isa"]),
        _ => return None,
    })
}

fn cpu_rule(option: &str) -> Option<Rule> {
    let is_model = |text: &str| grammar::is_word(text, "-_.+");
    let is_vendor = |text: &str| text.len() <= 12 && grammar::is_word(text, "");
    let is_width = |text: &str| text == "host" || matches!(text.parse(), Ok(8..=64_u8));
    let are_flags = |text: &str| {
        text.split(';').all(|flag| {
            flag.strip_prefix(['+', '-'])
                .is_some_and(|name| grammar::is_word(name, "-_."))
        })
    };
    Some(match option {
        "cputype" | "reported-model" => Rule::Text(is_model, "a CPU model such as host"),
        "flags" => Rule::Text(are_flags, "flags such as +aes;-pcid"),
        "hidden" => Rule::Boolean,
        "hv-vendor-id" => Rule::Text(is_vendor, "up to 12 letters or digits"),
        "phys-bits" => Rule::Text(is_width, "8 to 64, or host"),
        "guest-phys-bits" => Rule::Integer(32, 64),
        "level" => Rule::Integer(0, LARGE),
        _ => return None,
    })
}

fn machine_rule(option: &str) -> Option<Rule> {
    Some(match option {
        "type" => Rule::Text(is_machine_type, "pc, q35, virt, or one like pc-q35-9.0"),
        "viommu" => Rule::OneOf(&["intel", "virtio"]),
        "aw-bits" => Rule::Integer(32, 64),
        "enable-s3" | "enable-s4" => Rule::Boolean,
        _ => return None,
    })
}

fn is_machine_type(text: &str) -> bool {
    let pc = text.strip_suffix(".pxe").filter(|t| t.starts_with("pc-"));
    let rest = pc.unwrap_or(text);
    let (base, revision) = rest.split_once("+pve").unwrap_or((rest, "0"));
    let version = ["pc-i440fx-", "pc-q35-", "pc-", "virt-"]
        .iter()
        .find_map(|family| base.strip_prefix(family));
    let is_version = |v: &str| v.contains('.') && v.split('.').all(grammar::is_digits);
    let is_versioned = base == "virt" || version.is_some_and(is_version);
    matches!(text, "pc" | "q35")
        || (text.len() <= 40 && is_versioned && grammar::is_digits(revision))
}

fn memory_rule(option: &str) -> Option<Rule> {
    (option == "current").then_some(Rule::Integer(grammar::LEAST_MEMORY_MIB.into(), LARGE))
}

fn pci_rule(option: &str) -> Option<Rule> {
    Some(match option {
        "mapping" => Rule::Text(grammar::is_config_id, "the name of a resource mapping"),
        "mdev" => Rule::Text(grammar::is_mdev, "a mediated device type"),
        "pcie" | "rombar" | "x-vga" | "legacy-igd" => Rule::Boolean,
        _ => return None,
    })
}

fn vga_rule(option: &str) -> Option<Rule> {
    Some(match option {
        "type" => Rule::OneOf(DISPLAYS),
        "memory" => Rule::Integer(4, 512),
        "clipboard" => Rule::OneOf(&["vnc"]),
        _ => return None,
    })
}

fn rng_rule(option: &str) -> Option<Rule> {
    Some(match option {
        "source" => Rule::OneOf(&["/dev/urandom", "/dev/random", "/dev/hwrng"]),
        "max_bytes" => Rule::Integer(0, LARGE),
        "period" => Rule::Integer(1, LARGE),
        _ => return None,
    })
}

fn watchdog_rule(option: &str) -> Option<Rule> {
    Some(match option {
        "model" => Rule::OneOf(&["i6300esb", "ib700"]),
        "action" => Rule::OneOf(&["reset", "shutdown", "poweroff", "pause", "debug", "none"]),
        _ => return None,
    })
}

/// Proxmox may report it as a number, so only a spelling that reads back the same will do.
fn is_cpu_limit(text: &str) -> bool {
    let is_limit = |limit: f64| limit <= 128.0 && limit.to_string() == text;
    text.len() <= 6 && grammar::is_number(text) && text.parse().is_ok_and(is_limit)
}

fn is_hotplug(text: &str) -> bool {
    let features = ["network", "disk", "cpu", "memory", "usb", "cloudinit"];
    matches!(text, "0" | "1") || text.split(',').all(|one| features.contains(&one))
}
