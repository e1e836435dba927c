//! The request that makes a VM. It carries our mark, so no VM of ours is ever without one.

use capve_api::{CloneRoute, DiskFormat};
use capve_proxmox_types::{CloneRequest, VmId};

use crate::claims::short_digest;
use crate::hardware::{self, invalid};
use crate::{Placement, Problem, Reason, Record, Template, VmSpec, description, hostname, spare};

pub fn clone_request(
    desired: &VmSpec,
    record: &Record,
    vmid: VmId,
    placement: &Placement,
) -> Result<CloneRequest, Problem> {
    let full = desired.is_full_clone();
    let raw = (full && placement.needs_raw).then_some(DiskFormat::Raw);
    let format = raw.or(desired.format()).map(|one| one.as_str().parse());
    let request = CloneRequest {
        name: Some(hostname::of_vm(desired, record).into()),
        description: Some(description(desired.description(), record.uuid)),
        full,
        target: (placement.route == CloneRoute::Shared).then(|| placement.host.clone()),
        // Unless a storage is named, each disk stays on its own.
        storage: (desired.storage()).map(|_| placement.clone_storage.id.clone()),
        format: format.transpose().map_err(invalid("format"))?,
        pool: desired.pool_id()?,
        snapshot: desired.snapshot().map(String::from),
        ..CloneRequest::new(placement.template_host.clone(), placement.template, vmid)
    };
    request
        .check()
        .map_err(|error| Problem::new(Reason::InvalidSpec, error.to_string()))?;
    Ok(request)
}

/// A digest of all that a clone of `template` would be made from. It differs once the manifest or
/// the template has been mended. Records store it, so what goes into it never changes.
pub fn recipe(desired: &VmSpec, record: &Record, template: &Template) -> String {
    if record.is_spare() {
        return spare::edition(desired, template);
    }
    let config = &template.config;
    let is_hardware = |key: &str| !matches!(key, "digest" | "lock" | "description" | "tags");
    let updates = [
        hardware::settings(desired, record, config),
        hardware::data_disks(desired, config),
    ];
    let changes = updates.iter().flatten().flat_map(|update| update.iter());
    let values = config.iter().map(|(key, value)| (key, Some(value)));
    let parts: Vec<_> = values
        .chain(changes)
        .filter(|(key, _)| is_hardware(key))
        .collect();
    short_digest(&format!("{} {parts:?}", template.vmid))
}
