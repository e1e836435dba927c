//! Gives a record to a machine that CAPMOX left, or that has lost its own. Nothing is sent to its
//! VM, and the record proves no more than any other.

use capve_plan::standing::{self, HalfMade};
use capve_plan::{Problem, Reason, Record, Retry, Vm, Wait, derived_uuid, examine};
use capve_proxmox::VmId;
use uuid::Uuid;

use super::family::Family;
use super::keeper::MachineKeeper;
use super::state::State;
use super::{deletion, refuse};
use crate::connection::{ConfigView, Found};
use crate::context::Context;
use crate::driver::{Halt, Keeper};
use crate::k8s;

/// `uuid` is the one in the machine's providerID, if CAPMOX got as far as that.
pub(super) async fn adopt(
    ctx: &Context,
    family: &Family,
    state: &mut State,
    vmid: VmId,
    uuid: Option<Uuid>,
) -> Result<Retry, Halt> {
    let record = match record(ctx, family, vmid, uuid).await {
        Ok(Some(record)) => record,
        Ok(None) => return Ok(Retry::After(Wait::RECHECK)),
        // Without a UUID, a tombstone could never tell the VM from a stranger's.
        Err(_) if k8s::is_deleting(&*family.machine) && family.is_abandoned() => {
            return deletion::leave_behind(ctx, family).await;
        }
        Err(problem) => return refuse(ctx, family, state, problem).await,
    };
    // The write wakes the machine again, now as one of our own.
    MachineKeeper::new(ctx, family).save(&record).await?;
    ctx.events
        .normal(&*family.machine, "Adopted", "taken over from CAPMOX");
    Ok(Retry::OnEvent)
}

async fn record(
    ctx: &Context,
    family: &Family,
    vmid: VmId,
    uuid: Option<Uuid>,
) -> Result<Option<Record>, Problem> {
    let adopted = |uuid, has_run| standing::adopted_record(&family.machine, vmid, uuid, has_run);
    let fresh = || {
        derived_uuid(
            k8s::namespace(&*family.machine),
            family.name(),
            Uuid::new_v4(),
        )
    };
    let known_to_core = family
        .owner
        .as_ref()
        .is_some_and(|owner| owner.spec.provider_id.is_some());
    if let Some(uuid) =
        uuid.filter(|_| family.machine.is_provisioned() || known_to_core || family.has_joined())
    {
        return Ok(Some(adopted(uuid, true)));
    }
    // Whether it has run makes no difference to a teardown, and its host may be dead.
    if let Some(uuid) = uuid.filter(|_| k8s::is_deleting(&*family.machine)) {
        return Ok(Some(adopted(uuid, false)));
    }
    let Some(link) = family.link(ctx).await? else {
        return Ok(None);
    };
    let connection = &link.connection;
    Ok(Some(
        match (uuid, connection.find(vmid, ConfigView::InEffect).await?) {
            // CAPMOX may have started it, and then waited for the guest agent.
            (Some(uuid), Found::Vm(host, config)) => match examine(uuid, host, vmid, config) {
                Vm::Ours(vm) => {
                    let status = connection.client.vm_status(vm.host(), vmid).await;
                    adopted(
                        uuid,
                        status
                            .map_err(|error| connection.trouble_on(vm.host(), &error))?
                            .is_running(),
                    )
                }
                _ => adopted(uuid, false),
            },
            (None, Found::Vm(host, config)) => match standing::half_made(family.name(), &config) {
                HalfMade::Adopt(uuid) => adopted(uuid, false),
                HalfMade::NotOurs => adopted(fresh(), false),
                HalfMade::Locked => {
                    let message = format!(
                        "waiting for the clone that CAPMOX began; if no task is running, run `qm unlock {vmid}` as root on {host}"
                    );
                    return Err(Problem::new(Reason::Cloning, message));
                }
            },
            (uuid, Found::Nothing | Found::Container(_)) => {
                adopted(uuid.unwrap_or_else(fresh), false)
            }
        },
    ))
}
