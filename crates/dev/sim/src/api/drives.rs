//! Drives in a request: checking them, allocating or importing them, and growing them.

use std::sync::Arc;

use serde_json::Value;

use super::route::{Route, put};
use super::{Call, config, storage};
use crate::error::{ensure, error};
use crate::grammar::types::Type;
use crate::grammar::{self, Drive, parse_size};
use crate::job::Job;
use crate::locks::FILE_LOCK_WAIT;
use crate::model::{NewDisk, World, check_unlocked};
use crate::{Error, Result, Volume};

pub fn routes() -> Vec<Route> {
    vec![
        put("/nodes/{node}/qemu/{vmid}/resize", resize)
            .needs_on_vm(&["VM.Config.Disk"])
            .takes(&[
                (
                    "disk",
                    Type::Pattern("(ide|sata|scsi|virtio|efidisk|tpmstate)[0-9]+"),
                ),
                ("size", Type::Pattern(r"\+?[0-9]+(\.[0-9]+)?[KMGT]?")),
                ("digest?", Type::Text(40)),
                ("skiplock?", Type::Bool),
            ]),
    ]
}

/// Parses a drive and checks the caller's access to its storage.
pub fn check(call: &Call, world: &World, key: &str, value: &str) -> Result<Drive> {
    let drive = Drive::parse(value);
    let disk_options = ["format", "snapshot"]
        .iter()
        .any(|name| drive.options.contains_key(*name));
    if drive.file.is_empty()
        || (drive.is_removable() && (disk_options || key.starts_with("virtio")))
    {
        return Err(Error::param(key, "unable to parse drive options"));
    }
    if let Some(source) = drive.options.get("import-from") {
        if drive.new_size() != Some(0) {
            let syntax =
                "'import-from' requires special syntax - use <storage ID>:0,import-from=<source>";
            return Err(Error::param(key, syntax));
        }
        ensure!(
            !source.starts_with('/'),
            "Only root can pass arbitrary filesystem paths."
        );
        // Only the worker opens a file to import.
        let unopened = Volume {
            volid: source.clone(),
            ..Volume::default()
        };
        let volume = match world.volume(&call.host, source) {
            Err(_) if source.contains(":import/") => {
                world.storage_on(&call.host, unopened.storage())?;
                &unopened
            }
            found => found?,
        };
        if volume.content == "iso" {
            let reason =
                format!("{source} has wrong type 'iso' - needs to be 'images' or 'import'");
            return Err(Error::param(key, reason));
        }
        match volume.vmid {
            Some(owner) => world.require(&call.user, &format!("/vms/{owner}"), &["VM.Clone"])?,
            None => storage::check_access(call, world, volume)?,
        }
    }
    if let Some(disk) = NewDisk::asked_by(&drive, call.vmid()) {
        call.require_on_storage(world, &disk.storage, &["Datastore.AllocateSpace"])?;
        if !world.storage(&disk.storage)?.content.contains("images") {
            let reason = format!("storage '{}' does not support vm images", disk.storage);
            return Err(Error::param("storage", reason));
        }
    } else if let Some(name) = drive.storage() {
        let is_iso = drive.file.contains(":iso/");
        if is_iso && !drive.is_cdrom() {
            return Err(Error::param(
                key,
                "explicit 'media=cdrom' is required for iso images",
            ));
        }
        let absent = Volume {
            volid: drive.file.clone(),
            ..Volume::default()
        };
        let volume = world.volume(&call.host, &drive.file).unwrap_or(&absent);
        if volume.vmid != Some(call.vmid()) {
            storage::check_access(call, world, volume)?;
        }
        if volume.content == "import" {
            return Err(Error::param(
                key,
                "content type needs to be 'images' or 'iso'",
            ));
        }
        let holds_isos = world.storage(name)?.content.contains("iso");
        ensure!(
            !is_iso || holds_isos,
            "storage '{name}' does not support content-type 'iso'"
        );
    } else if drive.file == "cdrom" {
        world.require(&call.user, "/", &["Sys.Console"])?;
    } else {
        ensure!(
            drive.file == "none" || call.is_root(),
            "Only root can pass arbitrary filesystem paths."
        );
    }
    Ok(drive)
}

/// Allocates or imports what a drive asks for, anew on every call, and notes its size.
pub async fn realize(job: &Job, value: &str) -> Result<String> {
    let mut drive = Drive::parse(value);
    if let Some(mut disk) = NewDisk::asked_by(&drive, job.call.vmid()) {
        let source = drive.options.remove("import-from");
        if let Some(source) = &source {
            let image = job.world().volume(&job.host, source).cloned();
            let image =
                image.map_err(|_| error!("failed to stat '{}'", storage::file_path(source)))?;
            disk.size = if image.content == "import" {
                image.disk_size
            } else {
                image.size
            };
            disk.bootable = image.bootable || image.content == "import";
        }
        drive.file = job.allocate(&job.host, &disk).await?;
        drive.options.remove("format");
        if source.is_some() {
            job.copy(&job.host, &disk).await;
        }
        if disk.cloudinit {
            drive.options.insert("media".into(), "cdrom".into());
            return Ok(drive.to_string());
        }
    }
    if drive.storage().is_some() {
        drive.set_size(job.world().volume(&job.host, &drive.file)?.size);
    }
    Ok(drive.to_string())
}

/// Nearly every error arrives in the task.
fn resize(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    call.refuse_skiplock()?;
    Job::fork(call, world, "resize", call.vmid(), |job| async move {
        let _lock = job.lock_vm(job.call.vmid(), FILE_LOCK_WAIT).await?;
        let Some((mut drive, volume)) = grown(&job.call, &job.world())? else {
            return Ok(());
        };
        job.sleep(job.timings.resize).await;
        drive.set_size(volume.size);
        // The config is written last, and not at all by a later call that finds the volume grown.
        job.world().put_volume(&job.host, volume);
        job.midway().await?;
        let mut world = job.world();
        world.check_writable(&job.host, job.call.vmid())?;
        let vm = world.qemu_mut(&job.host, job.call.vmid())?;
        vm.config
            .insert(job.call.text("disk").into(), drive.to_string());
        Ok(())
    })
}

/// The drive with its volume at the new size; nothing if it has that size already.
fn grown(call: &Call, world: &World) -> Result<Option<(Drive, Volume)>> {
    let vm = world.qemu(&call.host, call.vmid())?;
    config::check_digest(call, vm)?;
    if !call.flag("skiplock") {
        check_unlocked(vm)?;
    }
    let key = call.text("disk");
    let drive = vm
        .get(key)
        .filter(|_| grammar::is_drive(key))
        .map(Drive::parse);
    let drive = drive.ok_or_else(|| error!("disk '{key}' does not exist"))?;
    ensure!(!drive.is_cdrom(), "you can't resize a cdrom");
    let volume = world.volume(&call.host, &drive.file)?;
    call.require_on_storage(world, volume.storage(), &["Datastore.AllocateSpace"])?;
    let size = match call.text("size").strip_prefix('+') {
        Some(more) => parse_size(more).map(|more| volume.size.saturating_add(more)),
        None => parse_size(call.text("size")),
    };
    let size = size.unwrap_or_default();
    ensure!(size >= volume.size, "shrinking disks is not supported");
    if volume.base.is_none() {
        world.check_space(&call.host, volume.storage(), size - volume.size)?;
    }
    Ok((size > volume.size).then(|| {
        (
            drive,
            Volume {
                size,
                ..volume.clone()
            },
        )
    }))
}
