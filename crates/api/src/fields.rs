//! What each field of a machine's spec is in Proxmox, when it is written, and what that takes.
//!
//! The planner, admission and the API reference read this table. For a plain option, which is one
//! value under one config key, the row is all that they need. Other fields have code in the planner.

use capve_proxmox_types::grammar::{self, LARGE, Rule};
use capve_proxmox_types::{ConfigUpdate, InvalidValue, VmConfig};

use crate::ProxmoxMachineSpec;

/// A Proxmox privilege, and words that complete "needed to".
pub type Privilege = (&'static str, &'static str);

pub const ALLOCATE: Privilege = ("VM.Allocate", "create and destroy VMs");
pub const CLONE: Privilege = ("VM.Clone", "clone the template");
pub const CONSOLE: Privilege = ("Sys.Console", "register VMs with HA");
pub const MAPPING: Privilege = ("Mapping.Use", "pass PCI devices through");
pub const SDN: Privilege = ("SDN.Use", "connect VMs");
pub const SPACE: Privilege = ("Datastore.AllocateSpace", "make disks");
const CPU: Privilege = ("VM.Config.CPU", "set cores and sockets");
const DISK: Privilege = ("VM.Config.Disk", "grow disks and set the boot order");
const HARDWARE: Privilege = ("VM.Config.HWType", "set the SMBIOS UUID");
const MEMORY: Privilege = ("VM.Config.Memory", "set memory");
const NETWORK: Privilege = ("VM.Config.Network", "set network devices");
const OPTIONS: Privilege = ("VM.Config.Options", "set tags and options");

const COUNT: Rule = Rule::Integer(1, LARGE);

/// One row for each field of [`ProxmoxMachineSpec`]. Admission warns in this order.
pub const MACHINE: &[Field] = &[
    at_clone("imageRef", "vmid", &[CLONE]),
    at_clone("imageSelector", "vmid", &[CLONE]),
    at_clone("templateID", "vmid", &[CLONE]),
    at_clone("templateName", "vmid", &[CLONE]),
    at_clone("templateSelector", "vmid", &[CLONE]),
    at_clone("snapName", "snapname", &[]),
    at_clone("full", "full", &[]),
    at_clone("storage", "storage", &[SPACE]),
    at_clone("format", "format", &[]),
    at_clone("sourceNode", "", &[]),
    at_clone("vmIDRange", "", &[]),
    at_clone("virtualMachineID", "newid", &[ALLOCATE]).without_warning(),
    before_boot("providerID", "smbios1", &[HARDWARE]).without_warning(),
    before_boot("numSockets", "sockets", &[CPU]).plain(COUNT, "1", |spec| text(spec.num_sockets)),
    before_boot("numCores", "cores", &[CPU]).plain(COUNT, "1", |spec| text(spec.num_cores)),
    before_boot("cpuType", "cpu", &[CPU]),
    before_boot("numa", "numa", &[CPU]).plain(Rule::Boolean, "0", |spec| text(spec.numa)),
    before_boot("memoryMiB", "memory", &[MEMORY]),
    before_boot("balloonMiB", "balloon", &[MEMORY]),
    before_boot("disks", "scsiN, virtioN, sataN, ideN", &[DISK, SPACE]),
    before_boot("network", "netN, agent", &[NETWORK, OPTIONS, SDN]),
    before_boot("pciDevices", "hostpciN", &[HARDWARE, MAPPING]),
    before_boot("bootOrder", "boot", &[DISK]),
    before_boot("extraConfig", "", &[CPU, HARDWARE, MEMORY, OPTIONS]),
    live("tags", "tags", &[OPTIONS]),
    live("description", "description", &[OPTIONS]),
    live("startOnHostBoot", "onboot", &[OPTIONS]),
    live("pool", "pool", &[ALLOCATE]),
    live("highAvailability", "", &[CONSOLE]),
    live("firewall", "", &[NETWORK]),
    not_on_vm("allowedNodes"),
    not_on_vm("antiAffinity"),
    not_on_vm("restartPolicy"),
    not_on_vm("shutdownTimeoutSeconds"),
    not_on_vm("seedPolicy"),
    not_on_vm("checks"),
    not_on_vm("metadataSettings"),
];

/// When a field's value reaches the VM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Applies {
    AtClone,
    BeforeFirstBoot,
    /// An edit reaches a VM that has run.
    Live,
    /// The field steers capve itself.
    NotOnVm,
}

#[derive(Clone, Copy)]
pub struct Field {
    /// As a manifest spells it.
    pub name: &'static str,
    /// The clone's parameter or the config's key; several have commas between them. May be empty.
    pub key: &'static str,
    pub applies: Applies,
    pub privileges: &'static [Privilege],
    /// Whether admission warns of an edit once the machine is provisioned.
    pub(crate) warns: bool,
    plain: Option<(Rule, &'static str, Getter)>,
}

type Getter = fn(&ProxmoxMachineSpec) -> Option<String>;

impl Field {
    /// Adds a plain option to `update`, if `spec` sets it and `config` has another value.
    pub fn write_plain(
        &self,
        spec: &ProxmoxMachineSpec,
        config: &VmConfig,
        update: &mut ConfigUpdate,
    ) -> Result<(), InvalidValue> {
        let Some((rule, default, value)) = self.plain else {
            return Ok(());
        };
        let normal = |value: &str| match rule {
            Rule::Boolean => text(grammar::boolean(value)),
            Rule::Integer(..) => text(value.parse::<u64>().ok()),
            _ => text(Some(value)),
        };
        let present = config.get(self.key).and_then(normal).or(normal(default));
        match value(spec).filter(|wanted| normal(wanted) != present) {
            Some(wanted) => update.set_plain(self.key, rule, wanted),
            None => Ok(()),
        }
    }

    /// Makes this a plain option. `default` is what Proxmox assumes when the key is absent.
    const fn plain(mut self, rule: Rule, default: &'static str, value: Getter) -> Self {
        self.plain = Some((rule, default, value));
        self
    }

    /// Admission refuses an edit of this field by a check of its own.
    const fn without_warning(mut self) -> Self {
        self.warns = false;
        self
    }
}

type Name = &'static str;

const fn row(name: Name, applies: Applies, key: Name, privileges: &'static [Privilege]) -> Field {
    Field {
        name,
        key,
        applies,
        privileges,
        warns: matches!(applies, Applies::AtClone | Applies::BeforeFirstBoot),
        plain: None,
    }
}

const fn at_clone(name: Name, key: Name, privileges: &'static [Privilege]) -> Field {
    row(name, Applies::AtClone, key, privileges)
}

const fn before_boot(name: Name, key: Name, privileges: &'static [Privilege]) -> Field {
    row(name, Applies::BeforeFirstBoot, key, privileges)
}

const fn live(name: Name, key: Name, privileges: &'static [Privilege]) -> Field {
    row(name, Applies::Live, key, privileges)
}

const fn not_on_vm(name: Name) -> Field {
    row(name, Applies::NotOnVm, "", &[])
}

fn text(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}
