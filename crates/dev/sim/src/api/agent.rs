//! Calls to the guest agent. One that finds no agent holds an API worker while it waits.

use std::sync::Arc;

use serde_json::{Value, json};

use super::route::{Route, blocking};
use super::{Call, compact};
use crate::error::{ensure, error};
use crate::grammar::default_property;
use crate::grammar::types::{COUNT, POSITIVE, TEXT, Type, parse_bool};
use crate::model::World;
use crate::{Agent, AgentAnswers, AgentCall, AgentError, Interface, Result, Version, Vm};

const UNRESTRICTED: &str = "VM.GuestAgent.Unrestricted";

pub fn routes() -> Vec<Route> {
    let audit =
        |call: &Call, world: &World| may(call, world, &["VM.GuestAgent.Audit", UNRESTRICTED]);
    let run = |call: &Call, world: &World| may(call, world, &[UNRESTRICTED]);
    vec![
        blocking("POST", "/nodes/{node}/qemu/{vmid}/agent/ping", |call| {
            Box::pin(simple(call, "ping"))
        })
        .guarded_by(audit),
        blocking(
            "GET",
            "/nodes/{node}/qemu/{vmid}/agent/network-get-interfaces",
            |call| Box::pin(simple(call, "network-get-interfaces")),
        )
        .guarded_by(audit),
        blocking(
            "GET",
            "/nodes/{node}/qemu/{vmid}/agent/get-osinfo",
            |call| Box::pin(simple(call, "get-osinfo")),
        )
        .guarded_by(audit),
        blocking("POST", "/nodes/{node}/qemu/{vmid}/agent/exec", |call| {
            let command = call.all("command").map(String::from).collect();
            let input = call.get("input-data").map(String::from);
            Box::pin(checked(call, AgentCall::Exec { command, input }))
        })
        .guarded_by(run)
        .takes(&[("command", Type::Array), ("input-data?", Type::Text(65536))]),
        blocking(
            "GET",
            "/nodes/{node}/qemu/{vmid}/agent/exec-status",
            |call| {
                let pid = call.number("pid").unwrap_or_default();
                Box::pin(checked(call, AgentCall::ExecStatus { pid }))
            },
        )
        .guarded_by(run)
        .takes(&[("pid", COUNT)]),
        blocking("GET", "/nodes/{node}/qemu/{vmid}/agent/file-read", |call| {
            Box::pin(read_file(call))
        })
        .guarded_by(|call, world| may(call, world, &["VM.GuestAgent.FileRead", UNRESTRICTED]))
        .takes(&[("file", TEXT)])
        .takes_since_9(&[("count?", POSITIVE), ("offset?", COUNT)]),
    ]
}

fn may(call: &Call, world: &World, since_9: &[&str]) -> Result<()> {
    let privileges = if world.version == Version::Pve8 {
        &["VM.Monitor"]
    } else {
        since_9
    };
    call.require_on_vm(world, call.vmid(), privileges)
}

impl Vm {
    /// Whether the VM has the channel that an agent needs.
    pub(crate) fn has_agent(&self) -> bool {
        self.get("agent")
            .and_then(|a| parse_bool(default_property(a, "enabled")?))
            == Some(true)
    }
}

/// The inner error is the guest's refusal.
async fn ask(call: &Call, question: AgentCall) -> Result<Result<Value, String>> {
    let vmid = call.vmid();
    let (vm, hypervisor, timeout) = {
        let world = call.cluster.world();
        let vm = world.qemu(&call.host, vmid)?.clone();
        (vm, world.hypervisor.clone(), world.timings.agent_timeout)
    };
    ensure!(vm.get("agent").is_some(), "No QEMU guest agent configured");
    ensure!(vm.running, "VM {vmid} is not running");
    let answer = match hypervisor {
        _ if !vm.has_agent() => Err(AgentError::NotRunning),
        Some(hypervisor) => hypervisor.agent(vmid, question).await,
        None => simulate(&mut call.cluster.world(), vm.incarnation, question),
    };
    match answer {
        Ok(value) => Ok(Ok(value)),
        Err(AgentError::Refused(reason)) => Ok(Err(reason)),
        Err(AgentError::NotRunning) => {
            call.cluster.clock.sleep(timeout).await;
            Err(error!("QEMU guest agent is not running"))
        }
    }
}

/// A guest's refusal of a simple command is a 200.
async fn simple(call: Arc<Call>, command: &str) -> Result<Value> {
    let answer = ask(&call, AgentCall::Simple(command.into())).await?;
    let refusal = |desc| json!({"error": {"class": "GenericError", "desc": desc}});
    Ok(json!({"result": answer.unwrap_or_else(refusal)}))
}

async fn checked(call: Arc<Call>, question: AgentCall) -> Result<Value> {
    ask(&call, question)
        .await?
        .map_err(|reason| error!("Agent error: {reason}"))
}

async fn read_file(call: Arc<Call>) -> Result<Value> {
    let file = checked(
        call.clone(),
        AgentCall::FileRead {
            path: call.text("file").into(),
        },
    )
    .await?;
    let whole = file["content"].as_str().unwrap_or_default().as_bytes();
    let rest = whole
        .get(call.number("offset").unwrap_or(0)..)
        .unwrap_or_default();
    let part = rest
        .get(..call.number("count").unwrap_or(16 << 20))
        .unwrap_or(rest);
    Ok(compact(json!({
        "content": String::from_utf8_lossy(part), "bytes-read": part.len(),
        "truncated": (part.len() < rest.len()).then_some(1),
    })))
}

fn interface(interface: &Interface) -> Value {
    let addresses = interface.addresses.iter().map(|(address, prefix)| {
        let family = if address.is_ipv4() { "ipv4" } else { "ipv6" };
        json!({"ip-address": address, "ip-address-type": family, "prefix": prefix})
    });
    json!({
        "name": interface.name, "hardware-address": interface.mac.to_lowercase(),
        "ip-addresses": addresses.collect::<Value>(),
    })
}

fn simulate(world: &mut World, incarnation: u64, question: AgentCall) -> Result<Value, AgentError> {
    let agent = world
        .agents
        .get(&incarnation)
        .unwrap_or(&world.default_agent)
        .clone();
    let Agent::Running(AgentAnswers {
        interfaces,
        files,
        commands,
        refuse_exec,
    }) = agent
    else {
        return Err(AgentError::NotRunning);
    };
    let answer = match question {
        AgentCall::Simple(command) => Ok(match command.as_str() {
            "network-get-interfaces" => interfaces.iter().map(interface).collect(),
            "get-osinfo" => json!({"id": "simulated", "name": "Simulated guest"}),
            _ => json!({}),
        }),
        AgentCall::Exec { .. } if refuse_exec => {
            Err("The command guest-exec has not been found".into())
        }
        AgentCall::Exec { command, .. } => {
            let line = command.join(" ");
            let known = commands.into_iter().find(|(part, _)| line.contains(part));
            let missing = "Guest agent command failed, error was 'Failed to execute child process \
                (No such file or directory)'";
            known.ok_or(missing.into()).map(|(_, result)| {
                let pid = 1000 + world.next_serial();
                world.execs.insert((incarnation, pid), result);
                json!({"pid": pid})
            })
        }
        // An agent forgets a process once it has reported its end.
        AgentCall::ExecStatus { pid } => match world.execs.remove(&(incarnation, pid)) {
            Some(exec) => Ok(compact(json!({
                "exited": 1, "exitcode": exec.exit_code,
                "out-data": Some(exec.stdout).filter(|text| !text.is_empty()),
                "err-data": Some(exec.stderr).filter(|text| !text.is_empty()),
            }))),
            None => Err(format!("PID {pid} does not exist")),
        },
        AgentCall::FileRead { path } => files
            .get(&path)
            .map(|text| json!({"content": text}))
            .ok_or(format!(
                "failed to open file '{path}' (mode: 'r'): No such file or directory"
            )),
    };
    answer.map_err(AgentError::Refused)
}
