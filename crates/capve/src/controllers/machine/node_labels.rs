//! Has the labels that name a Node's host follow its VM.
//!
//! A workload cluster is asked only about VMs that have moved: once after each move, and once after
//! the manager has started.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use capve_api::ProxmoxMachine;
use capve_api::capi::Cluster;
use kube::ResourceExt;
use parking_lot::Mutex;

use super::workload::Workload;
use crate::context::Context;
use crate::k8s::{self, Error};

/// The host that each machine's Node was last labelled for, by the machine's UID.
#[derive(Default)]
pub(super) struct Labelled(Mutex<HashMap<Option<String>, String>>);

impl Labelled {
    pub fn forget(&self, machine: &ProxmoxMachine) {
        self.0.lock().remove(&machine.metadata.uid);
    }

    pub async fn follow(
        &self,
        ctx: &Context,
        cluster: &Cluster,
        machines: &[Arc<ProxmoxMachine>],
    ) -> Result<(), Error> {
        let due = |machine: &Arc<ProxmoxMachine>| {
            let status = machine
                .status
                .as_ref()
                .filter(|it| it.previous_proxmox_node.is_some())?;
            let host = status.proxmox_node.clone()?;
            let is_due = self.0.lock().get(&machine.metadata.uid) != Some(&host)
                && ctx
                    .caches
                    .machines
                    .owner_of(&**machine)?
                    .node_name()
                    .is_some()
                && !k8s::is_paused(Some(cluster), &**machine);
            is_due.then_some((
                machine.spec.provider_id.as_ref()?.to_lowercase(),
                (machine.uid(), host),
            ))
        };
        let moved: HashMap<_, _> = machines.iter().filter_map(due).collect();
        if moved.is_empty() {
            return Ok(());
        }
        if let Some(workload) =
            Workload::connect(ctx, k8s::namespace(cluster), &cluster.name_any()).await?
        {
            for node in workload
                .nodes(&HashSet::from_iter(moved.keys().cloned()))
                .await?
            {
                let found = node
                    .provider_id
                    .as_ref()
                    .and_then(|id| moved.get(&id.to_lowercase()));
                if let Some(labels) = found.and_then(|(_, host)| node.labels_for(host)) {
                    ctx.leadership.check()?;
                    workload.set_labels(&node.name, &labels).await?;
                }
            }
        }
        self.0.lock().extend(moved.into_values());
        Ok(())
    }
}
