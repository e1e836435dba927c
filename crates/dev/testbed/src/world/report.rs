//! Describes a world for whoever has to find out why a test failed.

use anyhow::{Result, bail};
use capve_sim::Request;
use serde_json::Value;

use super::World;
use crate::client::Kube;
use crate::object::{Kind, Object, kind};

const LINES: usize = 40;
const OBJECTS_PER_KIND: usize = 12;
const KINDS: [Kind; 8] = [
    kind::CLUSTER,
    kind::CONTROL_PLANE,
    kind::MACHINE,
    kind::PROXMOX_CLUSTER,
    kind::PROXMOX_IMAGE,
    kind::PROXMOX_MACHINE,
    kind::CLAIM,
    kind::ADDRESS,
];

impl World {
    /// An error that says `what` went wrong, before and after a report.
    pub async fn fail<T>(&self, what: &str) -> Result<T> {
        bail!("{what}\n{}--- {what}", self.report().await)
    }

    /// The objects and their conditions, the VMs, the last requests and the logs.
    pub async fn report(&self) -> String {
        format!(
            "{}\n{}",
            describe_objects(&self.kube).await,
            self.activity()
        )
    }

    pub(super) fn activity(&self) -> String {
        let mut lines = vec!["--- Proxmox".to_owned()];
        let proxmox = self.sim.snapshot();
        lines.extend(proxmox.vms.values().take(OBJECTS_PER_KIND).map(|vm| {
            let state = if vm.running { "running" } else { "stopped" };
            format!("VM {} on {}, {state}: {:?}", vm.vmid, vm.host, vm.config)
        }));
        lines.extend(proxmox.isos.iter().map(|iso| iso.volid.clone()));

        let mut requests = self.sim.requests();
        requests.retain(|r| r.is_write() || r.error.is_some() || r.fault.is_some());
        lines.push("--- the last writes to Proxmox, errors and faults".to_owned());
        let skipped = requests.len().saturating_sub(LINES);
        lines.extend(requests.iter().skip(skipped).map(describe));

        let requests = self.kube_requests().unwrap_or_default();
        let refused = requests.iter().filter(|request| request.forbidden).take(5);
        lines.extend(refused.map(|request| format!("--- RBAC refused {request:?}")));
        lines.extend(self.guests.iter().map(|guests| guests.report()));
        lines.extend(self.bed.cluster_api.iter().map(|capi| capi.report()));
        let managers = self.managers();
        lines.extend(managers.iter().map(|each| each.process.report(LINES)));
        lines.join("\n") + "\n"
    }
}

pub(crate) async fn describe_objects(kube: &Kube) -> String {
    let mut lines = vec![format!("--- namespace {}", kube.namespace())];
    for kind in KINDS {
        match kube.list(kind).await {
            Ok(objects) => {
                let shown = objects.iter().take(OBJECTS_PER_KIND);
                lines.extend(shown.flat_map(|object| summary(kind, object)));
            }
            Err(error) => lines.push(format!("{kind}: {error:#}")),
        }
    }
    lines.join("\n")
}

fn summary(kind: Kind, object: &Value) -> Vec<String> {
    let mut lines = vec![format!("{kind} {}", object.name())];
    if object.is_deleting() {
        lines.push(format!("  deleting, {}", object["metadata"]["finalizers"]));
    }
    if kind == kind::PROXMOX_MACHINE {
        lines.push(format!("  {}", object["metadata"]["annotations"]));
        lines.push(format!("  {}", object["spec"]));
    }
    lines.extend(object.items("/status/conditions").iter().map(|condition| {
        let [name, status, reason, message] =
            ["/type", "/status", "/reason", "/message"].map(|field| condition.text(field));
        format!("  {name}={status} {reason} {}", message.replace('\n', " "))
    }));
    lines
}

pub(super) fn describe(request: &Request) -> String {
    let parameters = request.params.iter();
    let parameters: Vec<_> = parameters
        .filter(|(key, _)| key != "node" && key != "vmid")
        .map(|(key, value)| format!("{key}={value:?}"))
        .collect();
    let status = request.status.map_or("no reply".into(), |s| s.to_string());
    let fault = request.fault.as_ref().map(|fault| format!("[{fault:?}]"));
    format!(
        "{:7.1} {} {} {} -> {status} {} {}",
        request.at,
        request.method,
        request.path,
        parameters.join(" "),
        request.error.as_deref().unwrap_or_default(),
        fault.unwrap_or_default(),
    )
}
