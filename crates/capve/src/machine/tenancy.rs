//! Keeps the ledger in step with the stored machines, those that other managers reconcile included.

use std::collections::BTreeMap;
use std::sync::Arc;

use capve_api::ProxmoxMachine;
use capve_plan::placement::Tenant;
use capve_plan::standing;
use capve_proxmox::NodeName;

use super::family::Family;
use crate::connection;
use crate::context::Context;

/// Runs before the first placement.
pub(super) fn enter_all(ctx: &Context) {
    ctx.caches
        .proxmox_machines
        .all()
        .into_iter()
        .for_each(|machine| enter(ctx, machine));
}

pub(super) fn enter(ctx: &Context, machine: Arc<ProxmoxMachine>) {
    let Some((vmid, record)) =
        standing::own_record(&machine).and_then(|record| Some((record.vmid?, record)))
    else {
        return;
    };
    let family = Family::of(ctx, machine);
    let (spec, status) = (&family.machine.spec, family.machine.status.as_ref());
    let noted = || {
        Some(connection::site(
            &connection::noted_identity(family.proxmox_cluster.as_deref()?).ok()?,
        ))
    };
    let Some(site) = noted().or_else(|| Some(record.placement.as_ref()?.site.clone())) else {
        return;
    };
    let tenant = match &record.placement {
        Some(placement) if !record.ran => Tenant::placed(vmid, placement, family.kin(), spec),
        placement => {
            let reported =
                status.and_then(|status| NodeName::new(status.proxmox_node.as_ref()?).ok());
            let is_off = status.is_some_and(|status| {
                matches!(status.vm_status.as_deref(), Some("stopped" | "lost"))
            });
            Tenant {
                vmid,
                host: reported.or_else(|| Some(placement.as_ref()?.host.clone())),
                kin: family.kin(),
                memory_mib: placement
                    .as_ref()
                    .filter(|_| !is_off)
                    .map_or(0, |placement| placement.memory_mib),
                space_gib: BTreeMap::new(),
                pci_mappings: Tenant::whole_devices(spec, placement.as_ref()),
            }
        }
    };
    ctx.connections.fleet.ledger.enter(&site, &record, tenant);
}
