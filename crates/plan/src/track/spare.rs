//! A warm pool's side of a spare: from nothing to a clone that is on offer.

use capve_proxmox_types::ConfigUpdate;

use super::{Needs, World, applied, marks, provision, teardown};
use crate::spare::{self, ON_OFFER};
use crate::{ActionKind, OwnedVm, Power, Problem, Reason, Step, Vm, hardware};

pub(super) fn on_offer(world: &World) -> Needs<Reason> {
    let record = world.record;
    if record.started {
        return match world.vm()? {
            Vm::Ours(vm) if spare::is_on_offer(vm, record) && world.is_idle_in_place(vm)? => {
                Ok(Reason::Ready)
            }
            _ => {
                Err(Problem::new(Reason::VmLost, "the spare was taken, changed or removed").into())
            }
        };
    }
    let vm = provision::made(world)?;
    // From then on a machine may be taking it.
    if !spare::is_on_offer(vm, record) {
        prepared(world, vm)?;
        // No late migration or destroy may reach what is a machine's VM by then.
        world.vmid_settled(Reason::Configuring)?;
        applied(
            vm,
            marks::with_role(world, vm, ON_OFFER)?,
            ActionKind::OfferSpare,
        )?;
    }
    Err(Step::Save(record.with(|record| {
        (record.started, record.clone_task) = (true, None);
        record.volumes.clear();
    })))
}

fn prepared(world: &World, vm: &OwnedVm) -> Needs {
    world.unlocked(vm)?;
    provision::whole(world, vm)?;
    // A guest that has booted has made its own keys and IDs.
    if *world.power(vm)? != Power::Stopped {
        return Err(teardown::destroyed(world, vm)?);
    }
    let mut update = ConfigUpdate::new();
    hardware::identity(world.record, vm.config(), &mut update)?;
    if vm.config().name() != Some(world.desired.name) {
        (update.set("name", world.desired.name)).map_err(hardware::invalid("name"))?;
    }
    let update = marks::added(world, vm, update, &marks::notes(world, vm.vmid(), &[]))?;
    applied(vm, update, ActionKind::Configure)?;
    provision::on_its_host(world, vm)?;
    applied(
        vm,
        hardware::data_disks(&world.desired, vm.config())?,
        ActionKind::AddDisks,
    )?;
    provision::grown(world, vm)?;
    world.idle()
}
