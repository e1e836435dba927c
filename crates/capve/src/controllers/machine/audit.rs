//! Has the running VMs read one after another, at a cost that does not grow with their number.
//!
//! The inventory cannot tell a VM from a foreign one that has taken its VMID, name and host between
//! two polls, or while no manager ran. Only the config can.

use std::sync::Arc;
use std::time::Duration;

use capve_api::ProxmoxMachine;
use futures::stream::{self, Stream};
use kube::ResourceExt;

use super::state::Inbox;
use crate::context::Context;

const PERIOD: Duration = Duration::from_secs(30);

/// Yields each machine when its VM is due to be read.
pub(super) fn due<'a>(
    ctx: &'a Context,
    inbox: &'a Inbox,
) -> impl Stream<Item = Arc<ProxmoxMachine>> + Send + 'a {
    // A random start, so that a manager that restarts often neglects no machine.
    let start = Some(uuid::Uuid::new_v4().to_string());
    stream::unfold(start, move |last| async move {
        loop {
            ctx.clock.sleep(PERIOD).await;
            let machines = ctx.caches.proxmox_machines.all().into_iter();
            let next = machines
                .filter(|machine| machine.is_provisioned())
                .min_by_key(|machine| (machine.uid() <= last, machine.uid()));
            if let Some(machine) = next {
                inbox.audits.lock().insert(machine.uid());
                let uid = machine.uid();
                return Some((machine, uid));
            }
        }
    })
}
