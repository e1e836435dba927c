//! Learns a DHCP machine's addresses from its guest agent.
//!
//! A question to a silent agent holds one of the host's three API workers for three seconds, so each
//! host gets one question at a time, and each machine asks less and less often.

use std::time::{Duration, Instant};

use capve_api::ProxmoxMachine;
use capve_plan::{NicAddress, Outcome, Problem, Reason, Record, Retry, Wait, backoff, dhcp};
use capve_proxmox::NodeName;

use super::scope::MachineScope;
use super::{addresses, state::MachineMemory};
use crate::context::Context;
use crate::controllers::harness::Link;
use crate::k8s;

/// How soon to try again while the host is being asked about another machine.
const HOST_BUSY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct DhcpLeases {
    learnt: Option<Vec<NicAddress>>,
    wanted: bool,
    failures: u32,
    not_before: Option<Instant>,
    trouble: Option<String>,
}

impl DhcpLeases {
    /// The condition and the addresses to report. What status has stands until the agent has spoken.
    pub fn report(
        &mut self,
        is_running: bool,
        machine: &ProxmoxMachine,
        fixed: &[NicAddress],
    ) -> (Outcome, Vec<NicAddress>) {
        // After a stop, the guest may get other leases.
        if !is_running {
            self.learnt = None;
        }
        self.wanted = is_running && self.learnt.is_none();
        let leases = self.learnt.clone().unwrap_or_else(|| {
            let mut reported = super::status::reported_addresses(machine);
            reported.retain(|address| !fixed.contains(address));
            reported
        });
        if !leases.is_empty() {
            return (Ok(Reason::AddressesLearnt), leases);
        }
        let why = self
            .trouble
            .as_deref()
            .unwrap_or("it has not been asked yet");
        let message = format!(
            "the guest agent has not reported the addresses that DHCP gave: {why}. The image must run qemu-guest-agent"
        );
        (
            Err(Wait::on_event(Problem::new(
                Reason::WaitingForGuestAgent,
                message,
            ))),
            leases,
        )
    }
}

/// Asks the agent if that is due, and says when to come back.
pub(super) async fn learn(
    ctx: &Context,
    scope: &MachineScope,
    link: &Link,
    memory: &mut MachineMemory,
    record: &Record,
) -> Retry {
    let machine = ctx
        .caches
        .proxmox_machines
        .get(k8s::namespace(&*scope.machine), scope.name());
    let status = machine
        .as_ref()
        .and_then(|machine| machine.status.as_ref())
        .filter(|_| memory.state.leases.wanted);
    let host = status.and_then(|status| NodeName::new(status.proxmox_node.as_ref()?).ok());
    let (Some(status), Some(host), Some(vmid)) = (status, host, record.vmid) else {
        return Retry::OnEvent;
    };
    if let Some(left) = memory
        .state
        .leases
        .not_before
        .and_then(|at| at.checked_duration_since(Instant::now()))
    {
        return Retry::After(left.mul_f64(ctx.clock.scale()));
    }
    let Some(_question) = link.connection.ask_agents_of(&host) else {
        return Retry::After(HOST_BUSY);
    };
    let (desired, fixed) = (
        scope.desired(&link.proxmox_cluster),
        addresses::known(ctx, scope, Some(record)),
    );
    let answer = link
        .connection
        .client
        .agent_interfaces(&host, vmid)
        .await
        .map_err(|error| error.message().to_owned());
    let unleased = || "it shows no lease yet".to_owned();
    match answer.and_then(|interfaces| {
        dhcp::leased(&desired, &status.network, &fixed, &interfaces).ok_or_else(unleased)
    }) {
        Ok(leases) => {
            memory.state.leases = DhcpLeases {
                learnt: Some(leases),
                ..DhcpLeases::default()
            }
        }
        Err(why) => {
            let leases = &mut memory.state.leases;
            leases.failures = leases.failures.saturating_add(1);
            leases.not_before = Instant::now().checked_add(ctx.clock.scaled(
                backoff::after_failures(leases.failures.saturating_add(2), rand::random()),
            ));
            leases.trouble = Some(why);
        }
    }
    (memory.wake)();
    Retry::OnEvent
}
