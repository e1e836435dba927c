//! Listing storages and their content, and deleting a volume.

use std::sync::Arc;

use serde_json::{Value, json};

use super::route::{Route, blocking, get};
use super::{Call, compact, merge, tasks};
use crate::error::{ensure, error};
use crate::grammar::types::{NODE, STORAGE, TEXT, Type, VMID};
use crate::job::Job;
use crate::model::World;
use crate::{Result, Storage, StorageKind, Version, Volume};

pub const SEE_STORAGE: &[&str] = &["Datastore.Audit", "Datastore.AllocateSpace"];
const CONTENT: Type = Type::Format(
    "invalid content type '{}'",
    "images|rootdir|vztmpl|iso|backup|snippets|import",
);
const VOLUME: &str = "/nodes/{node}/storage/{storage}/content/{volume}";

pub fn routes() -> Vec<Route> {
    vec![
        get("/storage", definitions).takes(&[("type?", TEXT)]),
        get("/nodes/{node}/storage", list)
            .costs(status_cost)
            .takes(&[
                ("content?", Type::List(&CONTENT)),
                ("enabled?", Type::Bool),
                ("format?", Type::Bool),
                ("storage?", STORAGE),
                ("target?", NODE),
            ]),
        get("/nodes/{node}/storage/{storage}/status", status)
            .costs(status_cost)
            .needs("/storage/{storage}", SEE_STORAGE),
        get("/nodes/{node}/storage/{storage}/content", content)
            .needs("/storage/{storage}", SEE_STORAGE)
            .costs(listing_cost)
            .takes(&[("content?", CONTENT), ("vmid?", VMID)]),
        get(VOLUME, attributes),
        blocking("DELETE", VOLUME, |call| Box::pin(remove(call)))
            .takes(&[("delay?", Type::Int(1, 30))]),
    ]
}

fn joined(items: &std::collections::BTreeSet<String>) -> String {
    Vec::from_iter(items.iter().map(String::as_str)).join(",")
}

fn visible<'a>(
    call: &'a Call,
    world: &'a World,
    privileges: &'a [&str],
) -> impl Iterator<Item = &'a Storage> {
    let storages = world.storages.values();
    storages.filter(|storage| {
        call.require_on_storage(world, &storage.name, privileges)
            .is_ok()
    })
}

/// The entries of `/cluster/resources`.
pub fn resources(call: &Call, world: &World) -> Vec<Value> {
    let mut entries = Vec::new();
    for storage in visible(call, world, &["Datastore.Audit"]).filter(|storage| !storage.disabled) {
        for host in world
            .hosts
            .iter()
            .map(|host| &host.spec.name)
            .filter(|h| storage.is_on(h))
        {
            let mut entry = json!({
                "id": format!("storage/{host}/{}", storage.name), "type": "storage", "node": host,
                "storage": storage.name, "status": "unknown", "plugintype": storage.kind.name(),
                "content": joined(&storage.content), "shared": u8::from(storage.shared),
            });
            if world.sees(&call.host, host)
                && !world.is_stalled(host)
                && world.check_online(&storage.name).is_ok()
            {
                let (total, used) = world.space(host, storage);
                merge(
                    &mut entry,
                    json!({"status": "available", "maxdisk": total, "disk": used}),
                );
            }
            entries.push(entry);
        }
    }
    entries
}

fn definitions(call: &Call, world: &World) -> Result<Value> {
    let storages =
        visible(call, world, SEE_STORAGE).filter(|s| call.selects("type", &s.kind.name()));
    let entries = storages.map(|storage| {
        compact(json!({
            "storage": storage.name, "type": storage.kind.name(), "content": joined(&storage.content),
            "shared": storage.shared.then_some(1), "disable": storage.disabled.then_some(1),
            "nodes": (!storage.hosts.is_empty()).then(|| joined(&storage.hosts)),
        }))
    });
    Ok(entries.collect())
}

/// A host asks every storage, whichever is wanted.
fn status_cost(call: &Call, world: &World) -> f64 {
    world.wait_for_storages(&call.host, call.get("content"))
}

/// Release 8 names formats only where there is a choice.
fn formats(world: &World, storage: &Storage) -> Value {
    let (valid, default) = storage.formats();
    let flags: serde_json::Map<_, _> = valid
        .iter()
        .map(|name| ((*name).into(), 1.into()))
        .collect();
    match world.version {
        Version::Pve8 => json!({"format": (valid.len() > 1).then(|| json!([flags, default]))}),
        Version::Pve9 => {
            json!({"format": [flags, default], "formats": {"supported": valid, "default": default}})
        }
    }
}

fn usage(world: &World, host: &str, storage: &Storage) -> Value {
    let enabled = world.storage_on(host, &storage.name).is_ok();
    let active = enabled && world.check_online(&storage.name).is_ok();
    let ((total, used), avail) = if active {
        (world.space(host, storage), world.available(host, storage))
    } else {
        ((0, 0), 0)
    };
    json!({
        "type": storage.kind.name(), "content": joined(&storage.content),
        "shared": u8::from(storage.shared), "enabled": u8::from(enabled), "active": u8::from(active),
        "total": total, "used": used, "avail": avail,
    })
}

/// A storage that this host lacks is listed too, as not enabled, unless `content` is given.
fn list(call: &Call, world: &World) -> Result<Value> {
    let target = call.get("target").filter(|target| *target != call.host);
    let wanted = |storage: &&Storage| {
        let enabled = world.storage_on(&call.host, &storage.name).is_ok();
        call.selects("storage", &storage.name)
            && call
                .get("content")
                .is_none_or(|list| enabled && storage.holds_any(list))
            && (!call.flag("enabled") || enabled)
            && target.is_none_or(|target| storage.shared && storage.is_on(target))
    };
    let entries = visible(call, world, SEE_STORAGE)
        .filter(wanted)
        .map(|storage| {
            let mut entry = usage(world, &call.host, storage);
            merge(&mut entry, json!({"storage": storage.name}));
            if call.flag("format") && entry["enabled"] == 1 {
                merge(&mut entry, formats(world, storage));
            }
            entry
        });
    Ok(entries.collect())
}

fn status(call: &Call, world: &World) -> Result<Value> {
    Ok(usage(
        world,
        &call.host,
        world.storage(call.text("storage"))?,
    ))
}

/// After `check_volume_access`: a disk is for those who may change its VM's disks.
pub fn check_access(call: &Call, world: &World, volume: &Volume) -> Result<()> {
    if call
        .require_on_storage(world, volume.storage(), &["Datastore.Allocate"])
        .is_ok()
    {
        return Ok(());
    }
    match volume.vmid {
        Some(vmid) => {
            call.require_on_storage(world, volume.storage(), &["Datastore.Audit"])?;
            call.require_on_vm(world, vmid, &["VM.Config.Disk"])
        }
        None => call.require_on_storage(world, volume.storage(), SEE_STORAGE),
    }
}

/// Listing a Ceph pool opens every image in it.
fn listing_cost(call: &Call, world: &World) -> f64 {
    match world.storage(call.text("storage")) {
        Ok(pool) if pool.kind == StorageKind::Rbd && call.selects("content", "images") => {
            let images = world.volumes_on(&call.host, &pool.name).count() as f64;
            (images + f64::from(pool.other_images)) * world.timings.list_image
        }
        _ => 0.0,
    }
}

fn content(call: &Call, world: &World) -> Result<Value> {
    let storage = world.storage_on(&call.host, call.text("storage"))?;
    ensure!(
        !(world.broken_listings.contains(&storage.name) && call.selects("content", "images")),
        "rbd error: rbd: listing images failed: (2) No such file or directory"
    );
    world.check_online(&storage.name)?;
    let vmid = call.number("vmid");
    let volumes = world
        .volumes_on(&call.host, &storage.name)
        .filter(|volume| {
            (vmid.is_none() || volume.vmid == vmid)
                && call.selects("content", volume.content)
                && storage.content.contains(volume.content)
                && check_access(call, world, volume).is_ok()
        });
    let entries = volumes.map(|volume| {
        compact(json!({
            "volid": volume.volid, "content": volume.content, "format": volume.format(),
            "size": volume.size, "vmid": volume.vmid, "ctime": world.clock.unix(),
        }))
    });
    Ok(entries.collect())
}

/// The path names a volume with or without its storage.
fn volume_id(call: &Call) -> Result<String> {
    let (storage, volume) = (call.text("storage"), call.text("volume"));
    match volume.split_once(':') {
        Some((named, _)) if named != storage => {
            let reason = format!("storage ID mismatch ({named} != {storage})");
            Err(crate::Error::param("volume", reason))
        }
        Some(_) => Ok(volume.into()),
        None => Ok(format!("{storage}:{volume}")),
    }
}

/// Where a host keeps the file of a volume.
pub fn file_path(volid: &str) -> String {
    let (storage, name) = volid.split_once(':').unwrap_or_default();
    let root = if storage == "local" {
        "/var/lib/vz".into()
    } else {
        format!("/mnt/pve/{storage}")
    };
    match name.split('/').next() {
        Some("iso") => format!("{root}/template/{name}"),
        Some("import") => format!("{root}/{name}"),
        _ => format!("{root}/images/{name}"),
    }
}

fn attributes(call: &Call, world: &World) -> Result<Value> {
    let volid = volume_id(call)?;
    call.require_on_storage(world, call.text("storage"), SEE_STORAGE)?;
    let volume = world.volume(&call.host, &volid);
    let volume = volume.map_err(|_| error!("volume_size_info on '{volid}' failed"))?;
    check_access(call, world, volume)?;
    let path = file_path(&volid);
    Ok(json!({"path": path, "size": volume.size, "used": volume.size, "format": volume.format()}))
}

/// It ignores attachments, and succeeds for a file that is not there.
async fn remove(call: Arc<Call>) -> Result<Value> {
    let volid = volume_id(&call)?;
    let upid = {
        let mut world = call.cluster.world();
        let storage = world.storage_on(&call.host, call.text("storage"))?;
        let holds_files = storage.kind.holds_files();
        call.require_on_storage(&world, &storage.name, &["Datastore.Allocate"])?;
        let owner = world
            .volume(&call.host, &volid)
            .ok()
            .and_then(|volume| volume.vmid);
        let id = owner.map(|vmid| format!("{vmid}@")).unwrap_or_default() + &storage.name;
        Job::fork(&call, &mut world, "imgdel", id, |job| async move {
            job.midway().await?;
            let exists = job.world().volume(&job.host, &volid).is_ok();
            ensure!(exists || holds_files, "no such volume '{volid}'");
            if !exists {
                job.log(format!("disk image '{}' does not exist", file_path(&volid)));
            }
            job.world().check_base_unused(&job.host, &volid)?;
            job.free(&job.host, &volid).await?;
            job.log(format!("Removed volume '{volid}'"));
            Ok(())
        })?
    };
    tasks::await_briefly(&call, upid, call.number("delay")).await
}
