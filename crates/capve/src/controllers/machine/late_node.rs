//! Asks a guest why its Node is late.

use capve_plan::node::cloud_init_state;
use capve_plan::{Record, origin, placement};
use capve_proxmox::{Client, ErrorKind, NodeName, VmId};
use capve_seed::Format;

use super::scope::MachineScope;
use crate::context::Context;
use crate::controllers::harness::Link;

const STATUS_FILE: &str = "/run/cloud-init/status.json";
const SUCCESS_FILE: &str = "/run/cluster-api/bootstrap-success.complete";

/// What the guest says, or `None` if it cannot be asked just now.
pub(super) async fn ask(ctx: &Context, scope: &MachineScope) -> Option<String> {
    let (machine, spec) = (&scope.machine, &scope.machine.spec);
    if spec.skips_guest_agent() {
        return Some("the guest is not asked why, because checks.skipQemuGuestAgent is set".into());
    }
    let Record { vmid, seed, .. } = origin::own_record(machine)?;
    let host = NodeName::new(machine.status.as_ref()?.proxmox_node.as_ref()?).ok()?;
    let link = Link::of(ctx, scope).await.ok()??;
    let _question = link.connection.ask_agents_of(&host)?;
    let client = &link.connection.client;
    let answer = match seed.format {
        Some(Format::CloudConfig) | None if !spec.skips_cloud_init_status() => {
            cloud_init(client, &host, vmid?).await
        }
        _ => client
            .agent_ping(&host, vmid?)
            .await
            .map(|()| "the guest runs and its agent answers: look at the VM's console".into()),
    };
    let answer = answer.unwrap_or_else(|error| match error.kind() {
        ErrorKind::AgentNotRunning => "the guest agent does not answer, so the guest cannot be asked why: look at the VM's console".into(),
        _ => format!("the guest could not be asked why: {error}"),
    });
    let config = client.current_vm_config(&host, vmid?).await.ok();
    Some(
        match config.and_then(|config| placement::outdated_model(None, &config)) {
            Some(warning) => format!("{answer}. Also, {warning}"),
            None => answer,
        },
    )
}

async fn cloud_init(client: &Client, host: &NodeName, vmid: VmId) -> capve_proxmox::Result<String> {
    let status = match client.agent_file_read(host, vmid, STATUS_FILE).await {
        Err(error) if error.is_agent_refusal() => {
            return Ok(format!(
                "the guest agent answers, but cannot read {STATUS_FILE}: check that cloud-init is installed and enabled"
            ));
        }
        Err(error) if matches!(error.kind(), ErrorKind::Forbidden { .. }) => {
            client.agent_ping(host, vmid).await?;
            return Ok(format!(
                "the guest agent answers, but the token may not read cloud-init's state: {error}"
            ));
        }
        status => status?,
    };
    let bootstrapped = match client.agent_file_read(host, vmid, SUCCESS_FILE).await {
        Err(error) if error.is_agent_refusal() => false,
        marker => marker.map(|_| true)?,
    };
    Ok(cloud_init_state(&status.content, bootstrapped))
}
