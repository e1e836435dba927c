//! Cloning a VM, after `clone_vm` in `API2/Qemu.pm`.
//!
//! The call reserves nothing: the worker repeats the checks, and only then takes the VMID.
//! The new VM is first a locked placeholder, then gains its settings with its first drive,
//! is unlocked, moves to its target, and joins its pool last.

use std::sync::Arc;

use serde_json::Value;

use super::Call;
use super::route::{Route, post};
use crate::error::{ensure, error};
use crate::grammar::types::{CONFIG_ID, COUNT, DNS_NAME, NODE, POOL, STORAGE, TEXT, Type, VMID};
use crate::grammar::{self, Drive, bus};
use crate::job::Job;
use crate::model::{NewDisk, World, check_unlocked};
use crate::{Error, Result, StorageKind, TaskFault, Vm, VmConfig};

/// How long a clone waits for each file lock, in seconds.
const LOCK_WAIT: f64 = 1.0;

pub fn routes() -> Vec<Route> {
    vec![
        post("/nodes/{node}/qemu/{vmid}/clone", clone)
            .guarded_by(may_clone)
            .takes(&[
                ("newid", VMID),
                ("bwlimit?", COUNT),
                ("description?", TEXT),
                ("format?", Type::OneOf("raw|qcow2|vmdk")),
                ("full?", Type::Bool),
                ("name?", DNS_NAME),
                ("pool?", POOL),
                ("snapname?", CONFIG_ID),
                ("storage?", STORAGE),
                ("target?", NODE),
            ]),
    ]
}

fn new_id(call: &Call) -> u32 {
    call.number("newid").unwrap_or_default()
}

fn may_clone(call: &Call, world: &World) -> Result<()> {
    world.require(
        &call.user,
        &format!("/vms/{}", call.text("vmid")),
        &["VM.Clone"],
    )?;
    let may_allocate = call.require_on_vm(world, new_id(call), &["VM.Allocate"]);
    may_allocate.map_err(|_| Error::status(403, "Permission check failed"))
}

struct Plan {
    source: VmConfig,
    source_runs: bool,
    full: bool,
    target: Option<String>,
    /// The drives to clone, in the order of their keys.
    drives: Vec<(String, Drive, NewDisk)>,
}

fn check_destination(call: &Call, world: &World, target: Option<&str>) -> Result<()> {
    target.map(|target| world.host(target)).transpose()?;
    let Some(name) = call.get("storage") else {
        return Ok(());
    };
    let storage = world.storage_on(&call.host, name)?;
    if !storage.content.contains("images") {
        return Err(Error::param(
            "storage",
            format!("storage '{name}' does not support vm images"),
        ));
    }
    if let Some(target) = target {
        world.storage_on(target, name)?;
        ensure!(storage.shared, "can't clone to non-shared storage '{name}'");
    }
    Ok(())
}

/// The privileges that the source's devices need.
fn check_devices(call: &Call, world: &World, source: &VmConfig) -> Result<()> {
    for (_, drive) in grammar::drives(source).filter(|(key, _)| grammar::is_drive(key)) {
        if drive.file == "cdrom" {
            world.require(&call.user, "/", &["Sys.Console"])?;
        }
        if let Some(storage) = drive.storage().filter(|_| !drive.is_cdrom()) {
            let storage = call.get("storage").unwrap_or(storage);
            call.require_on_storage(world, storage, &["Datastore.AllocateSpace"])?;
        }
    }
    for (key, value) in source {
        super::config::check_device_access(call, world, key, value)?;
    }
    Ok(())
}

fn plan(call: &Call, world: &World) -> Result<Plan> {
    let (host, newid) = (&call.host, new_id(call));
    let vm = world.qemu_on_node(host, call.vmid())?;
    call.check_pool(world)?;
    let target = call.get("target").filter(|target| target != host);
    check_destination(call, world, target)?;
    world.check_quorum(host)?;
    check_unlocked(vm)?;
    let source = call
        .get("snapname")
        .map_or(Ok(&vm.config), |name| vm.snapshot(name))?;
    let full = call
        .get("full")
        .map_or(!vm.is_template(), |full| full == "1");
    for name in ["storage", "format"] {
        ensure!(
            full || call.get(name).is_none(),
            "parameter '{name}' not allowed for linked clones"
        );
    }
    check_devices(call, world, source)?;
    let drives = || grammar::drives(source).filter(|(key, _)| grammar::is_drive(key));
    if let Some(target) = target {
        let shared = drives().all(|(_, drive)| drive.storage().is_none_or(|s| world.is_shared(s)));
        ensure!(
            shared,
            "can't clone VM to node '{target}' (VM uses local storage)"
        );
    }
    ensure!(
        world.qemu(host, newid).is_err(),
        "unable to create VM {newid}: config file already exists"
    );

    let mut planned = Vec::new();
    for (key, drive) in
        drives().filter(|(_, drive)| drive.storage().is_some() && !drive.is_removable())
    {
        ensure!(
            bus(key) != "tpmstate" || !vm.running,
            "cannot clone TPM state while VM is running"
        );
        let volume = world.volume(host, &drive.file)?;
        let mut disk = NewDisk {
            vmid: newid,
            ..NewDisk::like(volume)
        };
        if full || disk.cloudinit || bus(key) == "tpmstate" {
            disk.storage = call.get("storage").map_or(disk.storage, String::from);
            disk.format = call.get("format").map(String::from).or(disk.format);
        } else {
            let thick = world.storage(&disk.storage)?.kind == StorageKind::Lvm;
            let is_base = vm.is_template() && drive.file.contains("base-");
            ensure!(
                is_base && !thick,
                "Linked clone feature is not supported for '{}' ({key})",
                drive.file
            );
            disk.base = Some(drive.file.clone());
        }
        planned.push((key.to_owned(), drive, disk));
    }
    let (source, target) = (source.clone(), target.map(String::from));
    Ok(Plan {
        source,
        source_runs: vm.running,
        full,
        target,
        drives: planned,
    })
}

/// All that the new VM inherits or is given, apart from the drives to clone.
fn settings(call: &Call, world: &mut World, plan: &Plan) -> VmConfig {
    let mut config = world.inherited_config(call.vmid(), &plan.source);
    config.retain(|key, _| !plan.drives.iter().any(|(cloned, ..)| cloned == key));
    config.extend(call.get("name").map(|name| ("name".into(), name.into())));
    if let Some(description) = call.get("description").filter(|text| !text.is_empty()) {
        config.insert("description".into(), description.trim_end().into());
    }
    config.insert("lock".into(), "clone".into());
    config
}

fn clone(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    let source_runs = plan(call, world)?.source_runs;
    Job::fork(call, world, "qmclone", call.vmid(), move |job| {
        work(job, source_runs)
    })
}

async fn work(job: Arc<Job>, source_runs: bool) -> Result<()> {
    let call = &job.call;
    let (source, newid) = (call.vmid(), new_id(call));
    job.sleep(job.timings.clone_setup).await;
    let _source_lock = if source_runs {
        (Some(job.lock_vm(source, LOCK_WAIT).await?), None)
    } else {
        (None, Some(job.lock_vm_shared(source, LOCK_WAIT).await?))
    };
    let _new_lock = job.lock_vm(newid, LOCK_WAIT).await?;
    job.log(format!("creating a clone of VM {source} with ID {newid}"));
    let plan = plan(call, &job.world())?;
    let placeholder = [
        ("lock", "clone"),
        ("description", " qmclone temporary file"),
    ];
    let vm = Vm {
        vmid: newid,
        host: job.host.clone(),
        created_by: Some(call.user.clone()),
        cloned_from: Some(source),
        config: placeholder
            .map(|(key, value)| (key.into(), value.into()))
            .into(),
        ..Vm::default()
    };
    let incarnation = job.world().insert_vm(vm).map_err(|_| {
        let file = format!("/etc/pve/nodes/{}/qemu-server/{newid}.conf", job.host);
        error!("close (rename) atomic file '{file}' failed: File exists")
    })?;
    job.world().firewalls.inherit(source, newid);
    let disks = plan.drives.iter().map(|(.., disk)| disk);
    let _counted = disks
        .min_by_key(|disk| disk.cloudinit)
        .map(|disk| job.count_clone(&disk.storage));

    let mut cloning = Cloning {
        job: &job,
        vmid: newid,
        incarnation,
        volumes: Vec::new(),
    };
    let Err(error) = cloning.run(&plan).await else {
        return Ok(());
    };
    job.discard(&job.host, &cloning.volumes).await;
    // Proxmox removes the config on the source host only, where it may no longer be.
    let mut world = job.world();
    if cloning.vm(&mut world).is_ok() {
        world.remove_config(newid);
    }
    Err(error!("clone failed: {error}"))
}

/// A clone gives a cloud-init volume an extension only where that is a file, and LVM insists on one.
fn check_cloudinit_name(world: &World, disk: &NewDisk) -> Result<()> {
    let storage = world.storage(&disk.storage)?;
    let name = format!("vm-{}-cloudinit", disk.vmid);
    ensure!(
        !(disk.cloudinit && storage.volume_chains && world.format_for(storage, disk)? == "qcow2"),
        "volume name '{name}' does not match requested format 'qcow2' (did you mean '{name}.qcow2'?)"
    );
    Ok(())
}

struct Cloning<'a> {
    job: &'a Job,
    vmid: u32,
    incarnation: u64,
    volumes: Vec<String>,
}

impl Cloning<'_> {
    /// The new VM, while it is on the source host and its config can be written.
    fn vm<'w>(&self, world: &'w mut World) -> Result<&'w mut Vm> {
        world.check_writable(&self.job.host, self.vmid)?;
        let vm = world.qemu_mut(&self.job.host, self.vmid)?;
        ensure!(
            vm.incarnation == self.incarnation,
            "VM {} was replaced",
            self.vmid
        );
        Ok(vm)
    }

    async fn run(&mut self, plan: &Plan) -> Result<()> {
        let (job, timings) = (self.job, self.job.timings);
        let mut config = settings(&job.call, &mut job.world(), plan);
        for (key, drive, disk) in &plan.drives {
            let kind = if disk.base.is_some() {
                "linked"
            } else {
                "full"
            };
            job.log(format!(
                "create {kind} clone of drive {key} ({})",
                drive.file
            ));
            check_cloudinit_name(&job.world(), disk)?;
            let mut drive = Drive {
                file: job.allocate(&job.host, disk).await?,
                ..drive.clone()
            };
            self.volumes.push(drive.file.clone());
            if disk.base.is_none() && !matches!(bus(key), "efidisk" | "tpmstate") {
                job.copy(&job.host, disk).await;
            }
            drive.options.remove("format");
            drive.set_size(disk.size);
            config.insert(key.clone(), drive.to_string());
            self.vm(&mut job.world())?.config.clone_from(&config);
            job.midway().await?;
        }
        if !plan.full {
            job.sleep(timings.linked_clone - timings.clone_setup - timings.lock_hold)
                .await;
        }
        config.remove("lock");
        self.vm(&mut job.world())?.config = config;
        // The last steps are separate writes, so a reader can come between them.
        if let Some(target) = &plan.target {
            job.sleep(timings.api_call).await;
            let mut world = job.world();
            for (.., disk) in &plan.drives {
                world.storage_on(target, &disk.storage)?;
            }
            self.vm(&mut world)?.host.clone_from(target);
        }
        if job
            .take_fault(|fault| matches!(fault, TaskFault::Diskless))
            .is_some()
        {
            return Err(error!(
                "cfs-lock 'file-user_cfg' error: got lock request timeout"
            ));
        }
        if let Some(pool) = job.call.get("pool") {
            job.sleep(timings.api_call).await;
            job.world().vm_mut(self.vmid)?.pool = Some(pool.into());
        }
        Ok(())
    }
}
