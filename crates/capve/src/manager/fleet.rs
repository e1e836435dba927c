//! Counts machines and images for the metrics, from their status, each time that those are read.

use capve_api::Condition;
use kube::ResourceExt;

use crate::context::Context;
use crate::k8s;
use crate::metrics::{Fleet, ImageState, MachineState};

pub(super) fn count(ctx: &Context) -> Fleet {
    let (caches, mut fleet) = (&ctx.caches, Fleet::default());
    for machine in caches
        .proxmox_machines
        .all()
        .iter()
        .filter(|it| ctx.options.selects(&***it))
    {
        let (namespace, cluster) = (
            k8s::namespace(&**machine),
            k8s::cluster_name(&**machine).unwrap_or_default(),
        );
        let (status, ready) = (machine.status.as_ref(), ready(machine.conditions()));
        let is_paused = k8s::is_paused(
            caches.clusters.get(namespace, cluster).as_deref(),
            &**machine,
        );
        let since = match ready {
            Some(ready) if ready.status == "True" => None,
            Some(ready) => Some(&ready.last_transition_time),
            None => machine.metadata.creation_timestamp.as_ref(),
        };
        fleet.machines.push(MachineState {
            namespace: namespace.into(),
            cluster: cluster.into(),
            site: status.and_then(|it| it.site.clone()).unwrap_or_default(),
            host: status
                .and_then(|it| it.proxmox_node.clone())
                .unwrap_or_default(),
            reason: reason(ready),
            unready_for: since
                .filter(|_| !is_paused)
                .map(|since| ctx.clock.since(since.0))
                .unwrap_or_default(),
        });
    }
    for image in caches
        .images
        .all()
        .iter()
        .filter(|it| ctx.options.selects(&***it))
    {
        fleet.images.push(ImageState {
            namespace: k8s::namespace(&**image).into(),
            name: image.name_any(),
            reason: reason(k8s::find_condition(image.conditions(), "Complete")),
        });
    }
    fleet
}

fn ready(conditions: &[Condition]) -> Option<&Condition> {
    k8s::find_condition(conditions, "Ready")
}

fn reason(condition: Option<&Condition>) -> String {
    condition.map_or("Unreported", |it| &it.reason).into()
}
