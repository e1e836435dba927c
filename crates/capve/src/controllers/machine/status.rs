//! Turns what a pass found into status. Whatever the pass did not look at stays as it was.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use capve_api::{
    AddressType, Condition, DeviceAddresses, Initialization, MachineAddress, MachinePhase,
    NetworkStatus, ProxmoxMachine, ProxmoxMachineStatus, VmSize,
};
use capve_plan::placement::same_shortfalls;
use capve_plan::{
    Answers, Evidence, Inventory, Marks, NicAddress, Outcome, Power, Problem, Reason, Record,
    Retry, Vm, VmSpec, Wait, quota, upkeep,
};
use capve_proxmox::VmConfig;

use super::state::MachineMemory;
use crate::context::Context;
use crate::controllers::harness::Halt;
use crate::k8s;
use capve_engine::Memory;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub(super) const READY: &str = "Ready";
const PROVISIONED: &str = "VirtualMachineProvisioned";
pub(super) const SEED_RETIRED: &str = "SeedRetired";
pub(super) const EDITS_APPLIED: &str = "EditsApplied";
pub(super) const FIREWALL: &str = "Firewall";
pub(super) const HIGH_AVAILABILITY: &str = "HighAvailability";
pub(super) const ANTI_AFFINITY_ENFORCED: &str = "AntiAffinityEnforced";
pub(super) const PLACED: &str = "Placed";
pub(super) const ADDRESSES_KNOWN: &str = "AddressesKnown";
pub(super) const NODE_JOINED: &str = "NodeJoined";
pub(super) const SETTINGS_APPLIED: &str = "GuestSettingsApplied";

/// A step that is usually over by then is not worth a write sooner.
const BRIEF: Duration = Duration::from_secs(3);

/// What one pass has to say.
pub(super) struct Report {
    record: Option<Record>,
    ready: Outcome,
    others: Vec<(&'static str, Outcome)>,
    pub site: Option<String>,
    pub host: Option<String>,
    vm_status: Option<String>,
    config: Option<VmConfig>,
    failure_domain: Option<String>,
    addresses: Vec<NicAddress>,
    /// Conditions that no longer have anything to say.
    withdrawn: Vec<&'static str>,
}

impl Report {
    pub fn new(record: Option<&Record>, ready: Outcome) -> Self {
        let unplaced = record
            .filter(|record| !record.started)
            .and_then(|record| record.placement.as_ref());
        let hidden = ready
            .as_ref()
            .is_err_and(|wait| wait.problem.reason.hides_the_truth());
        Self {
            host: unplaced.map(|placement| placement.host.to_string()),
            vm_status: (hidden && record.is_some_and(|record| record.started))
                .then(|| "unknown".into()),
            record: record.cloned(),
            site: None,
            ready,
            others: Vec::new(),
            config: None,
            failure_domain: None,
            addresses: Vec::new(),
            withdrawn: Vec::new(),
        }
    }

    pub fn with_answers(mut self, answers: &Answers, inventory: &Inventory) -> Self {
        let started = self.record.as_ref().filter(|record| record.started);
        match answers.vm() {
            Some(Vm::Ours(vm)) => {
                self.host = Some(vm.host().to_string());
                self.config = Some(vm.config().clone());
            }
            Some(Vm::Unproven(_)) => {}
            Some(_) if started.is_some() => self.vm_status = Some("lost".into()),
            // Its host is down, perhaps after a migration that nobody saw.
            None if self.vm_status.is_some() => {
                let listed = started.and_then(|record| inventory.guests.get(&record.vmid?));
                self.host = listed.map(|guest| guest.host.to_string());
            }
            _ => {}
        }
        match answers.power() {
            Some(Power::Running) => self.vm_status = Some("running".into()),
            Some(Power::Stopped) => self.vm_status = Some("stopped".into()),
            Some(Power::Halted(state)) => self.vm_status = Some(state.clone()),
            None => {}
        }
        self
    }

    pub fn with_addresses(self, addresses: Vec<NicAddress>) -> Self {
        Self { addresses, ..self }
    }

    /// The static addresses to report. They are the `claimed` ones, unless the guest has run with
    /// others, as after a restore that lost its claims.
    pub fn guests_addresses(
        &self,
        machine: &ProxmoxMachine,
        claimed: Vec<NicAddress>,
    ) -> Vec<NicAddress> {
        let Some(record) = self.record.as_ref().filter(|record| record.ran) else {
            return claimed;
        };
        let reported = reported_addresses(machine);
        let Some(marks) = self.config.as_ref().map(Marks::of) else {
            let stands = reported.is_empty() || reports_all(machine, &claimed);
            return if stands { claimed } else { Vec::new() };
        };
        let noted = marks.notes_of(record.uuid).map(|notes| &notes.addresses);
        let Some(noted) = noted.filter(|noted| !noted.is_empty()) else {
            return claimed;
        };
        let placed = |address: &IpAddr| {
            let known = claimed
                .iter()
                .chain(&reported)
                .find(|nic| nic.address == *address);
            known.cloned().unwrap_or(NicAddress {
                device: "net0".into(),
                address: *address,
            })
        };
        noted.iter().map(placed).collect()
    }

    pub fn add(&mut self, condition: &'static str, outcome: Outcome) {
        self.others.push((condition, outcome));
    }

    /// For a track that ends in [`Reason::Ready`] when it has nothing to say.
    pub fn add_unless_idle(&mut self, condition: &'static str, outcome: Outcome) {
        match outcome {
            Ok(Reason::Ready) => self.withdrawn.push(condition),
            outcome => self.add(condition, outcome),
        }
    }

    pub fn place_in_domain(&mut self, desired: &VmSpec, machine: &ProxmoxMachine) {
        let reported = || machine.status.as_ref()?.proxmox_node.as_deref();
        self.failure_domain = self
            .host
            .as_deref()
            .or_else(reported)
            .and_then(|host| desired.domain_of(host))
            .map(String::from);
    }

    /// For a condition that is there only while it has a problem to show.
    pub fn advise(&mut self, condition: &'static str, problem: Option<Problem>) {
        match problem {
            Some(problem) => self.add(condition, Err(Wait::on_event(problem))),
            None => self.withdrawn.push(condition),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.ready.is_ok()
    }

    pub fn size(&self) -> Option<VmSize> {
        Some(quota::size_of(
            self.record.as_ref()?.vmid?,
            self.config.as_ref()?,
        ))
    }

    pub fn vm_name(&self) -> Option<&str> {
        self.config.as_ref()?.name()
    }

    fn retry(&self) -> Retry {
        let outcomes =
            std::iter::once(&self.ready).chain(self.others.iter().map(|(_, outcome)| outcome));
        outcomes
            .filter_map(|outcome| outcome.as_ref().err())
            .fold(Retry::OnEvent, |retry, wait| retry.sooner(wait.retry))
    }

    fn status(&self, machine: &ProxmoxMachine, memory: Option<&Memory>) -> ProxmoxMachineStatus {
        let mut status = machine.status.clone().unwrap_or_default();
        let (record, generation) = (self.record.as_ref(), machine.metadata.generation);
        let is_copy = self
            .ready
            .as_ref()
            .is_err_and(|wait| wait.problem.reason == Reason::CopiedObject);
        if is_copy {
            status = ProxmoxMachineStatus {
                conditions: status.conditions,
                ..ProxmoxMachineStatus::default()
            };
        }
        let is_in_doubt =
            (self.ready.as_ref()).is_err_and(|wait| wait.problem.reason == Reason::OwnerUnproven);
        let has_run = record.is_some_and(|record| record.ran) && !is_in_doubt;
        let provisioned = (has_run || machine.is_provisioned()) && !is_copy;
        if provisioned {
            status.initialization = Some(Initialization {
                provisioned: Some(true),
            });
            status.bootstrap_data_provided = Some(true);
        }
        status.site = self.site.clone().or(status.site);
        if let Some(host) = &self.host {
            let before = status.proxmox_node.replace(host.clone());
            if before.as_ref().is_some_and(|before| before != host) && machine.is_provisioned() {
                status.previous_proxmox_node = before;
            }
        }
        // CAPMOX's word may be all that proves its VM, so it stays until the VM has been seen.
        if self.vm_status.as_deref() != Some("unknown")
            || !Evidence::of_machine(machine).left_by_capmox
        {
            status.vm_status = self.vm_status.clone().or(status.vm_status);
        }
        status.failure_domain = self.failure_domain.clone().or(status.failure_domain);
        status.clone_route = record.and_then(|record| Some(record.placement.as_ref()?.route));
        let task = memory
            .and_then(Memory::task)
            .filter(|_| self.ready.is_err());
        status.task_ref = task.map(|(upid, _)| upid.to_string());
        status.clone_progress = task.and_then(|(_, percent)| percent);
        status.retry_after = None;
        status.observed_uid.clone_from(&machine.metadata.uid);
        let phase = match k8s::is_deleting(machine) {
            true => MachinePhase::Deleting,
            false => upkeep::phase(&self.ready),
        };
        if status.phase.replace(phase) != Some(phase) || status.phase_since.is_none() {
            status.phase_since = Some(Time(jiff::Timestamp::now()));
        }
        // The MAC addresses also show, to a later pass, which VM a random UUID was proven on.
        let shows_nics = provisioned || record.is_some_and(|record| !record.proves_itself());
        if let Some(config) = self.config.as_ref().filter(|_| shows_nics) {
            status.network = nics(config);
            status.observed_vmid = record.and_then(|record| record.vmid).map(u32::from);
        }
        // A running guest keeps its addresses even if its claims are deleted or have yet to be moved.
        if !self.addresses.is_empty() && !is_copy {
            let hostname = capve_plan::hostname::of_machine(machine);
            set_addresses(&mut status, &hostname, &self.addresses);
        }

        let conditions = &mut status.conditions;
        set(conditions, generation, READY, &self.ready);
        set(
            conditions,
            generation,
            PROVISIONED,
            if provisioned {
                &Ok(Reason::Provisioned)
            } else {
                &self.ready
            },
        );
        k8s::set_paused(conditions, generation, false);
        for (condition, outcome) in &self.others {
            set(conditions, generation, condition, outcome);
        }
        conditions.retain(|condition| !self.withdrawn.contains(&condition.type_.as_str()));
        status
    }
}

fn set(conditions: &mut Vec<Condition>, generation: Option<i64>, type_: &str, outcome: &Outcome) {
    match outcome {
        Ok(reason) => k8s::set_condition(
            conditions,
            generation,
            type_,
            *reason != Reason::SeedKept,
            reason,
            "",
        ),
        Err(Wait { problem, .. }) => {
            // Figures that move with every poll are not worth a write.
            let mut problem = problem.clone();
            if let Some(old) = k8s::find_condition(conditions, type_)
                && problem.reason == Reason::NoHostFits
                && same_shortfalls(&old.message, &problem.message)
            {
                problem.message.clone_from(&old.message);
            }
            k8s::set_outcome(conditions, generation, type_, Some(&problem));
        }
    }
}

fn nics(config: &VmConfig) -> Vec<NetworkStatus> {
    let describe = |(index, nic): (u16, capve_proxmox::Nic)| {
        Some(NetworkStatus {
            network_name: Some(format!("net{index}")),
            mac_addr: nic.mac()?.into(),
            connected: nic.flag("link_down") != Some(true),
            ip_addrs: Vec::new(),
        })
    };
    config.nics().filter_map(describe).collect()
}

fn set_addresses(status: &mut ProxmoxMachineStatus, hostname: &str, addresses: &[NicAddress]) {
    let mut addresses = addresses.to_vec();
    addresses.sort_by_key(|nic| (nic.device.len(), nic.device.clone(), nic.address.is_ipv6()));
    addresses.dedup();
    let internal = addresses.iter().map(|nic| MachineAddress {
        type_: AddressType::InternalIp,
        address: nic.address.to_string(),
    });
    status.addresses = std::iter::once(MachineAddress {
        type_: AddressType::Hostname,
        address: hostname.into(),
    })
    .chain(internal)
    .collect();
    let of = |device: &str, wanted: fn(&IpAddr) -> bool| -> Vec<String> {
        addresses
            .iter()
            .filter(|nic| nic.device == device && wanted(&nic.address))
            .map(|nic| nic.address.to_string())
            .collect()
    };
    status.ip_addresses = addresses
        .chunk_by(|a, b| a.device == b.device)
        .filter_map(<[_]>::first)
        .map(|nic| DeviceAddresses {
            net: nic.device.clone(),
            ipv4: of(&nic.device, IpAddr::is_ipv4),
            ipv6: of(&nic.device, IpAddr::is_ipv6),
        })
        .collect();
    for nic in &mut status.network {
        nic.ip_addrs = of(nic.network_name.as_deref().unwrap_or_default(), |_| true);
    }
}

pub(super) fn reports_all(machine: &ProxmoxMachine, addresses: &[NicAddress]) -> bool {
    let reported = reported_addresses(machine);
    (addresses.iter()).all(|one| reported.iter().any(|other| other.address == one.address))
}

/// The addresses that the machine's status shows.
pub(super) fn reported_addresses(machine: &ProxmoxMachine) -> Vec<NicAddress> {
    let devices = machine
        .status
        .iter()
        .flat_map(|status| &status.ip_addresses);
    let texts = devices.flat_map(|device| {
        device
            .ipv4
            .iter()
            .chain(&device.ipv6)
            .map(|address| (&device.net, address))
    });
    texts
        .filter_map(|(device, address)| {
            Some(NicAddress {
                device: device.clone(),
                address: address.parse().ok()?,
            })
        })
        .collect()
}

/// Writes the status if it has changed, and says when the report calls for another look.
pub(super) async fn publish(
    ctx: &Context,
    machine: &Arc<ProxmoxMachine>,
    memory: &mut MachineMemory,
    report: Report,
) -> Result<Retry, Halt> {
    let before =
        k8s::find_condition(machine.conditions(), READY).map(|ready| ready.reason.as_str());
    let reason = report
        .ready
        .as_ref()
        .map_or_else(|wait| wait.problem.reason, |reason| *reason);
    if !machine.is_provisioned()
        && matches!(
            reason,
            Reason::WaitingForAddress | Reason::Configuring | Reason::Starting
        )
    {
        let since = memory
            .state
            .unreported
            .filter(|(known, _)| *known == reason)
            .map_or_else(Instant::now, |(_, since)| since);
        memory.state.unreported = Some((reason, since));
        if let Some(left) = BRIEF.checked_sub(ctx.clock.elapsed(since)) {
            return Ok(report.retry().sooner(Retry::After(left)));
        }
    }
    let mut status = report.status(machine, memory.known(super::name(machine)));
    // One that came with a backup grants nothing.
    let charge =
        (report.record.as_ref()).and_then(|record| ctx.quotas.lock().granted(record).cloned());
    if charge.is_some() || !machine.has_own_status() {
        (status.identity, status.size) = charge.map(|it| (it.identity, it.size)).unzip();
    }
    let written = ctx
        .caches
        .proxmox_machines
        .write_status(machine, &status)
        .await?;

    let vm = (report.record.as_ref())
        .and_then(|record| record.describe_vm(status.proxmox_node.as_deref()));
    if written.is_provisioned() && !machine.is_provisioned() && memory.state.first_ran.is_some() {
        if let Some(created) = &machine.metadata.creation_timestamp {
            ctx.metrics.provisioned(ctx.clock.since(created.0));
        }
        ctx.events.normal(
            &**machine,
            Reason::Provisioned,
            &format!("started {}", vm.as_deref().unwrap_or("the VM")),
        );
    }
    let known = machine
        .status
        .as_ref()
        .and_then(|status| status.proxmox_node.as_ref());
    if let (Some(from), Some(to)) = (known, &status.proxmox_node)
        && from != to
        && machine.is_provisioned()
    {
        let vmid = machine.spec.vmid().unwrap_or_default();
        ctx.events.happened(
            &**machine,
            "HostChanged",
            &format!("VM {vmid} has moved from {from} to {to}"),
        );
    }
    if let Err(Wait { problem, .. }) = &report.ready
        && before != Some(reason.as_str())
        && !reason.is_progress()
    {
        let subject = vm.map(|vm| format!(" ({vm})")).unwrap_or_default();
        ctx.events
            .warning(&**machine, reason, &format!("{}{subject}", problem.message));
    }
    Ok(report.retry())
}

pub(super) async fn publish_paused(
    ctx: &Context,
    machine: &Arc<ProxmoxMachine>,
) -> Result<(), k8s::Error> {
    let mut status = machine.status.clone().unwrap_or_default();
    k8s::set_paused(&mut status.conditions, machine.metadata.generation, true);
    ctx.caches
        .proxmox_machines
        .write_status(machine, &status)
        .await
        .map(drop)
}
