//! What counts towards each ProxmoxIdentity's limits.
//!
//! A machine is charged before its clone, and again before anything makes its VM larger. A record
//! is input, so the size in it counts against other machines but grants its own nothing. Only this
//! manager's decision, or a status that a manager wrote, does that.

use std::collections::BTreeMap;

use capve_api::{Limits, ProxmoxIdentity, ProxmoxMachine, Usage, VmSize};
use capve_proxmox_types::{VmConfig, VmId};

use crate::inventory::GIB;

use crate::{OwnerKind, Problem, Reason, Record, VmSpec, boot, hardware};

/// The size of the VM `vmid` as it stands. Volumes that a CSI plugin has attached are not its own.
pub fn size_of(vmid: VmId, config: &VmConfig) -> VmSize {
    let disks = boot::disks(config).filter(|(_, drive)| {
        let owner = drive.volume().and_then(|volume| volume.owner());
        owner.is_none_or(|owner| owner == vmid)
    });
    let bytes = disks.filter_map(|(_, drive)| drive.size_bytes());
    VmSize {
        cpu: u64::from(config.sockets()) * u64::from(config.cores()),
        memory_mib: config.memory_mib(),
        disk_gib: sum(bytes.map(|bytes| bytes.div_ceil(GIB))),
    }
}

/// The size that a VM will have, given a template's config or the clone's own.
pub fn planned_size(desired: &VmSpec, source: &VmConfig) -> VmSize {
    let growth = hardware::growth(desired, source).unwrap_or_default();
    let present = boot::disks(source).map(|(slot, drive)| match growth {
        Some((boot, gib)) if boot == slot => gib,
        _ => drive.size_bytes().unwrap_or_default().div_ceil(GIB),
    });
    let volumes = desired.spec.additional_volumes().iter();
    let added = volumes.filter(|volume| source.get(&volume.disk).is_none());
    VmSize {
        cpu: desired.vcpus(source),
        memory_mib: desired.memory_mib(source),
        disk_gib: sum(present.chain(added.map(|volume| volume.size_gb.into()))),
    }
}

fn sum(figures: impl Iterator<Item = u64>) -> u64 {
    figures.fold(0, u64::saturating_add)
}

fn combined(one: VmSize, other: VmSize, combine: fn(u64, u64) -> u64) -> VmSize {
    VmSize {
        cpu: combine(one.cpu, other.cpu),
        memory_mib: combine(one.memory_mib, other.memory_mib),
        disk_gib: combine(one.disk_gib, other.disk_gib),
    }
}

/// A machine's namespace and name.
type Path = (String, String);

#[derive(Clone, Debug, PartialEq)]
pub struct Charge {
    pub identity: String,
    pub size: VmSize,
    is_granted: bool,
    stake: Stake,
}

/// What a charge is for.
#[derive(Clone, Debug, PartialEq)]
enum Stake {
    Machine,
    /// A spare, with its VMID. Only its disks count.
    Spare(Option<VmId>),
    /// A machine whose VM is the spare of this name and VMID, which then does not count beside it,
    /// unless it is the larger.
    Taker(String, Option<VmId>),
}

impl Stake {
    fn of(record: &Record) -> Self {
        match &record.spare {
            _ if record.is_spare() => Self::Spare(record.vmid),
            Some(spare) => Self::Taker(spare.name.clone(), record.vmid),
            None => Self::Machine,
        }
    }

    fn usage(&self, size: VmSize) -> Usage {
        match self {
            Self::Spare(_) => Usage {
                machines: 0,
                size: VmSize {
                    disk_gib: size.disk_gib,
                    ..VmSize::default()
                },
            },
            Self::Machine | Self::Taker(..) => Usage { machines: 1, size },
        }
    }
}

#[derive(Debug, Default)]
pub struct Quotas {
    machines: BTreeMap<Path, Charge>,
    /// By identity, the orphans that were last found of the namespaces that use it.
    orphans: BTreeMap<String, Vec<Usage>>,
}

impl Quotas {
    /// Takes in a stored machine. `may_claim` says whether its namespace uses an identity.
    pub fn enter(
        &mut self,
        machine: &ProxmoxMachine,
        record: &Record,
        may_claim: impl Fn(&str) -> bool,
    ) {
        let status = machine.status.as_ref().filter(|_| machine.has_own_status());
        let reported = status.and_then(|status| status.identity.clone().zip(status.size));
        self.enter_record(record, reported, may_claim);
    }

    /// Takes in a stored record, with the identity and the size that a manager has `reported` for it.
    pub fn enter_record(
        &mut self,
        record: &Record,
        reported: Option<(String, VmSize)>,
        may_claim: impl Fn(&str) -> bool,
    ) {
        if self.granted(record).is_some() {
            return;
        }
        let recorded = (record.identity.clone().filter(|name| may_claim(name))).map(|name| {
            (
                name,
                record
                    .placement
                    .as_ref()
                    .and_then(|it| it.size)
                    .unwrap_or_default(),
            )
        });
        let is_granted = reported.is_some();
        match reported.or(recorded) {
            Some((identity, size)) => self.set(record, identity, size, is_granted),
            None => self.remove(&record.namespace, &record.name),
        }
    }

    pub fn remove(&mut self, namespace: &str, name: &str) {
        self.machines.remove(&(namespace.into(), name.into()));
    }

    /// What a machine's status may report.
    pub fn granted(&self, record: &Record) -> Option<&Charge> {
        let charge = self.machines.get(&path(record));
        charge.filter(|charge| charge.is_granted)
    }

    /// Takes in the size of a VM that has run. It stays with the identity that it was made under,
    /// and one that was made under none goes to `identity`.
    pub fn observe(&mut self, record: &Record, identity: Option<&str>, size: VmSize) {
        let known = self.machines.get(&path(record));
        if let Some(identity) = known.map(|charge| &*charge.identity).or(identity) {
            self.set(record, identity.into(), size, true);
        }
    }

    /// Each with the kind of owner that its notes name.
    pub fn set_orphans(
        &mut self,
        identity: &str,
        orphans: impl IntoIterator<Item = (Option<OwnerKind>, VmSize)>,
    ) {
        let usage = |(kind, size)| match kind {
            Some(OwnerKind::WarmPool) => Stake::Spare(None).usage(size),
            _ => Stake::Machine.usage(size),
        };
        self.orphans
            .insert(identity.into(), orphans.into_iter().map(usage).collect());
    }

    /// Grants the record's machine `size`, unless that takes more of something that is used up.
    pub fn charge(
        &mut self,
        identity: &ProxmoxIdentity,
        record: &Record,
        size: VmSize,
    ) -> Result<(), Problem> {
        let name = identity.metadata.name.as_deref().unwrap_or_default();
        let stake = Stake::of(record);
        // What was granted on the strength of a spare is void without that spare.
        let held = self.granted(record).filter(|held| {
            held.identity == name
                && (held.stake == stake || !matches!(held.stake, Stake::Taker(..)))
        });
        let held = held.map(|held| stake.usage(held.size)).unwrap_or_default();
        let size = combined(size, held.size, u64::max);
        let others = self.usage_beside(name, Some((&path(record), &stake, size)));
        let limits = identity.spec.limits.clone().unwrap_or_default();
        let [wanted, held, others] = [stake.usage(size), held, others].map(figures);
        let what = if record.is_spare() {
            "a spare"
        } else {
            "this machine"
        };
        let rows = RESOURCES.iter().zip(ceilings(&limits));
        let rows = rows.zip(wanted.into_iter().zip(held).zip(others));
        let over = rows.filter_map(|(((field, unit), limit), ((wanted, held), used))| {
            let limit =
                limit.filter(|limit| wanted > held && used.saturating_add(wanted) > *limit)?;
            Some(format!(
                "{field}: {used} of {limit}{unit} are used, and {what} needs {wanted}"
            ))
        });
        let over = Vec::from_iter(over).join("; ");
        if over.is_empty() {
            self.set(record, name.into(), size, true);
            return Ok(());
        }
        let message =
            format!("the ProxmoxIdentity {name} has no room ({over}); capve goes on when it has");
        Err(Problem::new(Reason::LimitReached, message))
    }

    pub fn usage(&self, identity: &str) -> Usage {
        self.usage_beside(identity, None)
    }

    fn usage_beside(&self, identity: &str, own: Option<(&Path, &Stake, VmSize)>) -> Usage {
        let others = (self.machines.iter()).filter(|(path, charge)| {
            charge.identity == identity && own.is_none_or(|(own, ..)| own != *path)
        });
        let stakes = others
            .clone()
            .map(|(path, charge)| (path, &charge.stake, charge.size))
            .chain(own);
        let taken =
            BTreeMap::from_iter(
                stakes.filter_map(|((namespace, _), stake, size)| match stake {
                    Stake::Taker(spare, vmid) => Some(((namespace, spare, vmid), size.disk_gib)),
                    _ => None,
                }),
            );
        let others = others.filter(|((namespace, name), charge)| {
            !matches!(&charge.stake, Stake::Spare(vmid) if taken.get(&(namespace, name, vmid)) >= Some(&charge.size.disk_gib))
        });
        let orphans = self.orphans.get(identity).into_iter().flatten().copied();
        let all = others
            .map(|(_, charge)| charge.stake.usage(charge.size))
            .chain(orphans);
        all.fold(Usage::default(), |used, one| Usage {
            machines: used.machines + one.machines,
            size: combined(used.size, one.size, u64::saturating_add),
        })
    }

    fn set(&mut self, record: &Record, identity: String, size: VmSize, is_granted: bool) {
        let charge = Charge {
            identity,
            size,
            is_granted,
            stake: Stake::of(record),
        };
        self.machines.insert(path(record), charge);
    }
}

/// Each limit's field and unit, in the order of [`figures`] and [`ceilings`].
const RESOURCES: [(&str, &str); 4] = [
    ("machines", ""),
    ("cpu", ""),
    ("memory", " MiB"),
    ("disk", " GiB"),
];

fn figures(Usage { machines, size }: Usage) -> [u64; 4] {
    [machines, size.cpu, size.memory_mib, size.disk_gib]
}

fn ceilings(limits: &Limits) -> [Option<u64>; 4] {
    [
        limits.machines.map(u64::from),
        limits.cpu.map(u64::from),
        limits.memory_mib(),
        limits.disk_gib(),
    ]
}

/// Whether `used` is within the limits, and both in words.
pub fn summary(used: Usage, limits: &Limits) -> (bool, String) {
    let pairs = || figures(used).into_iter().zip(ceilings(limits));
    let rows = RESOURCES.iter().zip(pairs());
    let words = rows.map(|((field, unit), (used, limit))| match limit {
        Some(limit) => format!("{field} {used}/{limit}{unit}"),
        None => format!("{field} {used}{unit}"),
    });
    let is_within = pairs().all(|(used, limit)| limit.is_none_or(|limit| used <= limit));
    (is_within, Vec::from_iter(words).join(", "))
}

fn path(record: &Record) -> Path {
    (record.namespace.clone(), record.name.clone())
}
