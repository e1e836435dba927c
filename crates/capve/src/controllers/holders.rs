//! Which objects hold a UUID: machines, tombstones, images and warm pools, in every namespace that is watched.

use std::sync::atomic::Ordering;

use capve_engine::Holders;
use capve_plan::image::ImageRecord;
use capve_plan::orphan::MarkedVm;
use capve_plan::warm_pool::PoolRecord;
use capve_plan::{Guest, Owner, Record, Rival, origin, upkeep};
use capve_proxmox::VmId;
use kube::api::ObjectMeta;
use uuid::Uuid;

use crate::context::Context;
use crate::k8s::Key;

impl Holders for Context {
    fn holds(&self, vm: &MarkedVm) -> bool {
        let machines = self.caches.proxmox_machines.lookup(&Key::uuid(vm.notes.id));
        let mut of_machines = machines.iter().filter_map(|one| origin::own_record(one));
        of_machines.any(|record| vm.is_held_by(&record))
            || (other_records(self, vm.notes.id).iter()).any(|(record, _)| vm.is_held_by(record))
    }

    fn accounts_for(&self, vmid: VmId, guest: &Guest) -> bool {
        let machines = self.caches.proxmox_machines.lookup(&Key::vmid(vmid));
        machines
            .iter()
            .any(|machine| upkeep::accounts_for(machine, guest))
    }

    fn departures(&self) -> u64 {
        self.departures.load(Ordering::Relaxed)
    }
}

/// Another object that holds the UUID of `record`, which is kept in the object `own`.
pub(crate) fn rival(ctx: &Context, record: &Record, own: &ObjectMeta) -> Option<Rival> {
    if record.proves_itself() {
        return None;
    }
    let machines = ctx.caches.proxmox_machines.lookup(&Key::uuid(record.uuid));
    let others = other_records(ctx, record.uuid);
    let others = others.iter().map(|(other, object)| (other.owner(), object));
    let holders: Vec<(Owner, _)> = (machines.iter())
        .filter(|machine| machine.metadata.uid != own.uid)
        .filter_map(|machine| origin::holder(machine, record.uuid))
        .chain(others)
        .collect();
    origin::rival(record, own, holders)
}

/// The sound records with `uuid` that tombstones, images and warm pools hold.
fn other_records(ctx: &Context, uuid: Uuid) -> Vec<(Record, ObjectMeta)> {
    let mut records = Vec::new();
    for object in ctx.caches.tombstones.lookup(&Key::uuid(uuid)) {
        records
            .extend(Record::of_tombstone(&object).map(|record| (record, object.metadata.clone())));
    }
    for object in ctx.caches.images.lookup(&Key::uuid(uuid)) {
        let templates = ImageRecord::of(&object)
            .into_iter()
            .flat_map(|image| image.templates);
        records.extend(templates.map(|template| (template.record, object.metadata.clone())));
    }
    for object in ctx.caches.warm_pools.lookup(&Key::uuid(uuid)) {
        let spares = PoolRecord::of(&object)
            .into_iter()
            .flat_map(|pool| pool.spares);
        records.extend(spares.map(|spare| (spare.record, object.metadata.clone())));
    }
    records.retain(|(record, _)| record.uuid == uuid);
    records
}
