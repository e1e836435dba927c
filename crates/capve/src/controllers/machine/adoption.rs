//! Gives a record to a machine that CAPMOX left, or that has lost its own. Nothing is sent to its
//! VM, and the record proves no more than any other.

use capve_api::names::MACHINE_FINALIZER;
use capve_plan::adoption::{self, Inheritance, Occupant};
use capve_plan::{ConfigView, Inventory, Problem, Retry, Wait};
use capve_proxmox::VmId;
use uuid::Uuid;

use super::scope::MachineScope;
use super::state::MachineMemory;
use super::{deletion, life, refuse};
use crate::context::Context;
use crate::controllers::harness::{Halt, Link, Scope, Store};
use crate::k8s::{self, Key};
use capve_engine::{Connection, Found, RecordStore};

/// `uuid` is the one in the machine's providerID, if CAPMOX got as far as that.
pub(super) async fn adopt(
    ctx: &Context,
    scope: &MachineScope,
    memory: &mut MachineMemory,
    vmid: VmId,
    uuid: Option<Uuid>,
) -> Result<Retry, Halt> {
    let inheritance = Inheritance {
        machine: &scope.machine,
        owner: scope.owner.as_deref(),
        vmid,
        uuid,
    };
    let record = async {
        if let Some(record) = inheritance.record_unseen() {
            return Ok(Some(record));
        }
        let Some(link) = Link::of(ctx, scope).await? else {
            return Ok(None);
        };
        let found = link.connection.find(vmid, ConfigView::InEffect).await?;
        let found = occupant(&link.connection, vmid, found).await?;
        inheritance.record(found.as_ref(), Uuid::new_v4()).map(Some)
    };
    let mut record = match record.await {
        Ok(Some(record)) => record,
        Ok(None) => return Ok(Retry::After(Wait::RECHECK)),
        // Without a UUID, a tombstone could never tell the VM from someone else's.
        Err(_) if k8s::is_deleting(&*scope.machine) && scope.is_abandoned() => {
            return deletion::leave_behind(ctx, &scope.machine).await;
        }
        Err(problem) => return refuse(ctx, scope, memory, problem).await,
    };
    // CAPMOX knows only the default site, but a machine of our own may have lost its record.
    match scope.site() {
        Ok(site) => site.claim(&mut record),
        Err(problem) if scope.has_several_sites() => {
            return refuse(ctx, scope, memory, problem).await;
        }
        Err(_) => {}
    }
    // The write wakes the machine again, now as one of our own.
    Store::new(ctx, scope).save(&record).await?;
    ctx.events
        .normal(&*scope.machine, "Adopted", "taken over from CAPMOX");
    Ok(Retry::OnEvent)
}

/// Begins the life of a machine with no record and no VMID. A finalizer on it is CAPMOX's, which
/// sends a clone before it stores the VMID.
pub(super) async fn begin(
    ctx: &Context,
    scope: &MachineScope,
    memory: &mut MachineMemory,
) -> Result<Retry, Halt> {
    if k8s::has_finalizer(&*scope.machine, MACHINE_FINALIZER) && scope.may_provision().is_ok() {
        let is_taken = |vmid| !(ctx.caches.proxmox_machines.lookup(&Key::vmid(vmid))).is_empty();
        let checked = match Link::of(ctx, scope).await {
            Ok(Some(link)) => {
                rule_out_clones(&link.connection, &link.inventory, scope.name(), is_taken).await
            }
            Ok(None) => return Ok(Retry::After(Wait::RECHECK)),
            Err(problem) => Err(problem),
        };
        if let Err(problem) = checked {
            return refuse(ctx, scope, memory, problem).await;
        }
    }
    life::live(ctx, scope, memory, None).await
}

/// Fails if a guest may be a clone for the machine `name`. `is_taken` says which VMIDs machines have.
pub(crate) async fn rule_out_clones(
    connection: &Connection,
    inventory: &Inventory,
    name: &str,
    is_taken: impl Fn(VmId) -> bool,
) -> Result<(), Problem> {
    for vmid in adoption::possible_clones(name, inventory) {
        if !is_taken(vmid)
            && let Found::Vm(host, config) = connection.find(vmid, ConfigView::InEffect).await?
        {
            adoption::rule_out_clone(name, vmid, &host, &config)?;
        }
    }
    Ok(())
}

/// The VM that was `found` at `vmid`, with its power state.
pub(crate) async fn occupant(
    connection: &Connection,
    vmid: VmId,
    found: Found,
) -> Result<Option<Occupant>, Problem> {
    let Found::Vm(host, config) = found else {
        return Ok(None);
    };
    let status = connection.client.vm_status(&host, vmid).await;
    let status = status.map_err(|error| connection.trouble_on(&host, &error))?;
    Ok(Some(Occupant {
        is_running: status.is_running(),
        host,
        config,
    }))
}
