//! Which objects hold a UUID: machines, tombstones and images, in every namespace that is watched.

use capve_plan::orphan::MarkedVm;
use capve_plan::{Owner, Record, Rival, origin};
use kube::api::ObjectMeta;
use uuid::Uuid;

use crate::context::Context;
use crate::controllers::image;
use crate::k8s::Key;

/// Whether some object's record would reach `vm`.
pub(crate) fn is_held(ctx: &Context, vm: &MarkedVm) -> bool {
    let machines = ctx.caches.proxmox_machines.lookup(&Key::uuid(vm.notes.id));
    let mut of_machines = machines
        .iter()
        .filter_map(|machine| origin::own_record(machine));
    let of_others = || {
        other_records(ctx, vm.notes.id)
            .into_iter()
            .map(|(record, _)| record)
    };
    of_machines.any(|record| vm.is_held_by(&record))
        || of_others().any(|record| vm.is_held_by(&record))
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

/// The sound records with `uuid` that tombstones and images hold.
fn other_records(ctx: &Context, uuid: Uuid) -> Vec<(Record, ObjectMeta)> {
    let mut records = Vec::new();
    for object in ctx.caches.tombstones.lookup(&Key::uuid(uuid)) {
        records
            .extend(Record::of_tombstone(&object).map(|record| (record, object.metadata.clone())));
    }
    for object in ctx.caches.images.lookup(&Key::uuid(uuid)) {
        let templates = image::stored(&object)
            .into_iter()
            .flat_map(|image| image.templates);
        records.extend(templates.map(|template| (template.record, object.metadata.clone())));
    }
    records.retain(|(record, _)| record.uuid == uuid);
    records
}
