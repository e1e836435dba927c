//! Changing a VM's config, after `update_vm_api` in `API2/Qemu.pm`.
//!
//! An update is not atomic. Deletions come first, then the keys in an arbitrary order,
//! each saved as pending; a failure leaves the earlier ones so.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde_json::Value;

use super::route::{Route, blocking};
use super::{Call, drives, tasks};
use crate::error::{ensure, error};
use crate::grammar::types::{CONFIG_ID, STORAGE, Type};
use crate::grammar::vm_keys::{self, Guard};
use crate::grammar::{self, Drive, Nic, boot, bus, is_drive, mapping, split_list};
use crate::job::Job;
use crate::locks::FILE_LOCK_WAIT;
use crate::model::{World, check_protection, check_unlocked, new_mac};
use crate::{Error, Result, Version, Vm, VmConfig};

const PATH: &str = "/nodes/{node}/qemu/{vmid}/config";
const ANY_CONFIG: &[&str] = &[
    "VM.Config.Disk",
    "VM.Config.CDROM",
    "VM.Config.CPU",
    "VM.Config.Memory",
    "VM.Config.Network",
    "VM.Config.HWType",
    "VM.Config.Options",
    "VM.Config.Cloudinit",
];
/// Keys that take effect at once on a running VM, apart from devices.
const IMMEDIATE: &str = "balloon cpulimit cpuunits description hookscript lock migrate_downtime \
    migrate_speed name onboot protection shares startup tablet tags vmstatestorage";
const KEYS: Type = Type::List(&CONFIG_ID);

pub fn routes() -> Vec<Route> {
    let update = |route: Route| route.needs_on_vm(ANY_CONFIG).takes_vm_keys();
    vec![
        update(blocking("PUT", PATH, |call| Box::pin(update_now(call)))).takes(&[
            ("delete?", KEYS),
            ("digest?", Type::Text(40)),
            ("force?", Type::Bool),
            ("revert?", KEYS),
            ("skiplock?", Type::Bool),
        ]),
        update(blocking("POST", PATH, |call| {
            Box::pin(update_in_task(call))
        }))
        .takes(&[
            ("background_delay?", Type::Int(1, 30)),
            ("delete?", KEYS),
            ("digest?", Type::Text(40)),
            ("force?", Type::Bool),
            ("import-working-storage?", STORAGE),
            ("revert?", KEYS),
            ("skiplock?", Type::Bool),
        ]),
    ]
}

/// The privileges on a NIC's bridge, or on a device's mapping.
pub fn check_device_access(call: &Call, world: &World, key: &str, value: &str) -> Result<()> {
    if let Some((kind, name)) = mapping(key, value) {
        return world.require(
            &call.user,
            &format!("/mapping/{kind}/{name}"),
            &["Mapping.Use"],
        );
    }
    match bus(key) {
        "net" => world.require_bridge(&call.user, &Nic::parse(value)),
        _ if call.is_root() => Ok(()),
        "hostpci" => Err(error!(
            "only root can set '{key}' config for non-mapped devices"
        )),
        "usb" if grammar::is_host_device(key, value) => {
            Err(error!("only root can set '{key}' config for real devices"))
        }
        _ => Ok(()),
    }
}

/// Whether the caller may write this value, or replace it.
fn check_access(call: &Call, world: &World, key: &str, value: Option<&str>) -> Result<()> {
    let require = |privileges| call.require_on_vm(world, call.vmid(), privileges);
    match (vm_keys::guard(key), value.map(Drive::parse)) {
        (Guard::Root, _) => ensure!(call.is_root(), "only root can set '{key}' config"),
        (Guard::Any(privileges), _) => require(privileges)?,
        (Guard::Drive, None) => {}
        (Guard::Drive, Some(drive)) if drive.is_cloudinit() => {
            require(&["VM.Config.Cloudinit"])?;
            require(&["VM.Config.CDROM"])?;
        }
        (Guard::Drive, Some(drive)) if drive.is_cdrom() => require(&["VM.Config.CDROM"])?,
        (Guard::Drive, Some(_)) => require(&["VM.Config.Disk"])?,
    }
    if key == "vmstate" {
        require(&["VM.PowerMgmt"])?;
    }
    if key == "startup" {
        world.require(&call.user, "/", &["Sys.Modify"])?;
    }
    value.map_or(Ok(()), |value| check_device_access(call, world, key, value))
}

/// The config keys among a call's parameters, checked and in the form that is stored.
pub fn values(call: &Call, world: &mut World) -> Result<VmConfig> {
    let mut values = VmConfig::new();
    for (key, value) in call
        .params
        .iter()
        .filter(|(key, _)| vm_keys::key_type(key).is_some())
    {
        let stored = match key.as_str() {
            "tags" => grammar::normal_tags(value),
            "description" => value.trim_end().into(),
            "boot" if value.trim().is_empty() => " ".into(),
            key if bus(key) == "net" => {
                let mut nic = Nic::parse(value);
                if nic.model.is_empty() {
                    let missing = grammar::types::MISSING;
                    let reason = format!("invalid format - format error\n{key}.model: {missing}\n");
                    return Err(Error::param(key, reason));
                }
                nic.mac.get_or_insert_with(|| new_mac(world.next_serial()));
                nic.to_string()
            }
            "cpu" => {
                let model = grammar::default_property(value, "cputype").unwrap_or("kvm64");
                world
                    .check_cpu_model(model)
                    .map_err(|why| Error::param(key, format!("invalid format - {why}\n")))?;
                value.clone()
            }
            key if is_drive(key) => drives::check(call, world, key, value)?.to_string(),
            _ => value.clone(),
        };
        check_access(call, world, key, Some(&stored))?;
        values.insert(key.clone(), stored);
    }
    Ok(values)
}

fn check_request(call: &Call) -> Result<VmConfig> {
    call.refuse_skiplock()?;
    let mut world = call.cluster.world();
    for list in ["delete", "revert"] {
        for key in split_list(call.text(list)) {
            if vm_keys::key_type(key).is_none() {
                return Err(Error::param(list, format!("unknown option '{key}'")));
            }
            if call.get(key).is_some() {
                let reason = format!("you can't use '-{key}' and -{list} {key}' at the same time");
                return Err(Error::param("delete", reason));
            }
            check_access(call, &world, key, None)?;
        }
    }
    let values = values(call, &mut world)?;
    let lists_keys = !call.text("delete").is_empty() || !call.text("revert").is_empty();
    ensure!(lists_keys || !values.is_empty(), "no options specified");
    Ok(values)
}

pub fn check_digest(call: &Call, vm: &Vm) -> Result<()> {
    let current = call
        .get("digest")
        .is_none_or(|digest| digest == vm.digest());
    ensure!(current, "checksum mismatch (file change by other user?)");
    Ok(())
}

fn check_vm(call: &Call, values: &VmConfig) -> Result<()> {
    let world = call.cluster.world();
    let vm = world.qemu(&call.host, call.vmid())?;
    check_digest(call, vm)?;
    let wakes = vm.is_hibernated() && split_list(call.text("delete")).any(|key| key == "vmstate");
    if !call.flag("skiplock") && !wakes {
        check_unlocked(vm)?;
    }
    let mut config = vm.config_with_pending();
    config.extend(values.clone());
    let balloon = config
        .get("balloon")
        .and_then(|mib| mib.parse().ok())
        .unwrap_or(0);
    ensure!(
        grammar::memory_mib(&config) >= balloon
            || !(values.contains_key("memory") || values.contains_key("balloon")),
        "balloon value too large (must be smaller than assigned memory)"
    );
    Ok(())
}

async fn update_now(call: Arc<Call>) -> Result<Value> {
    let values = check_request(&call)?;
    let job = Job::inline(&call);
    let _lock = job.lock_vm(call.vmid(), FILE_LOCK_WAIT).await?;
    check_vm(&call, &values)?;
    update(&job, values).await.map(|()| Value::Null)
}

/// Release 8 locks before it replies. Release 9 checks at once, and again under the lock.
async fn update_in_task(call: Arc<Call>) -> Result<Value> {
    let values = check_request(&call)?;
    let mut lock = None;
    if call.cluster.world().version == Version::Pve8 {
        lock = Some(
            Job::inline(&call)
                .lock_vm(call.vmid(), FILE_LOCK_WAIT)
                .await?,
        );
    }
    check_vm(&call, &values)?;
    let upid = Job::fork(
        &call,
        &mut call.cluster.world(),
        "qmconfig",
        call.vmid(),
        |job| async move {
            let _lock = match lock {
                Some(lock) => lock,
                None => job.lock_vm(job.call.vmid(), FILE_LOCK_WAIT).await?,
            };
            check_vm(&job.call, &values)?;
            update(&job, values).await
        },
    )?;
    tasks::await_briefly(&call, upid, call.number("background_delay")).await
}

async fn update(job: &Job, values: VmConfig) -> Result<()> {
    let (call, vmid) = (&job.call, job.call.vmid());
    job.world().check_writable(&job.host, vmid)?;
    let order = job
        .world()
        .vm(vmid)?
        .get("boot")
        .and_then(boot::listed)
        .unwrap_or_default();
    let mut update = Update {
        call,
        vmid,
        order,
        values: &values,
        to_free: Vec::new(),
        displaced: Vec::new(),
    };
    for key in split_list(call.text("revert")) {
        job.world().vm_mut(vmid)?.pending.remove(key);
    }
    for key in split_list(call.text("delete")) {
        update.delete(&mut job.world(), key)?;
    }
    let mut keys: Vec<_> = values.iter().collect();
    keys.sort_by_cached_key(|(key, _)| {
        let mut hasher = DefaultHasher::new();
        (call.index, key).hash(&mut hasher);
        hasher.finish()
    });
    for (key, value) in keys {
        update.check_replace(&job.world(), key)?;
        let value = if is_drive(key) {
            drives::realize(job, value).await?
        } else {
            value.clone()
        };
        update.set(&mut job.world(), key, value)?;
        job.midway().await?;
    }
    // The update succeeds even if these cannot be freed.
    update
        .displaced
        .extend(job.world().displaced_cloudinit(vmid)?);
    job.discard(&job.host, &update.displaced).await;
    apply(&mut job.world(), vmid)?;
    for volid in update.to_free {
        job.free(&job.host, &volid).await?;
        job.world()
            .vm_mut(vmid)?
            .config
            .retain(|key, value| bus(key) != "unused" || *value != volid);
    }
    Ok(())
}

struct Update<'a> {
    call: &'a Call,
    vmid: u32,
    /// The `order` that the VM had, kept in step as devices come and go.
    order: Vec<String>,
    values: &'a VmConfig,
    to_free: Vec<String>,
    /// Cloud-init volumes that have lost their slot.
    displaced: Vec<String>,
}

impl Update<'_> {
    fn check_replace(&self, world: &World, key: &str) -> Result<()> {
        let old = world.vm(self.vmid)?.get(key);
        old.map_or(Ok(()), |old| check_access(self.call, world, key, Some(old)))
    }

    fn check_tags(&self, world: &World, new: &str) -> Result<()> {
        let old = world.vm(self.vmid)?.get("tags").unwrap_or_default();
        world.check_tags(&self.call.user, old, new)
    }

    fn delete(&mut self, world: &mut World, key: &str) -> Result<()> {
        self.check_replace(world, key)?;
        match key {
            "tags" => self.check_tags(world, "")?,
            "vmstate" => {
                check_protection(world.vm(self.vmid)?, "can't remove vmstate")?;
                return world.discard_saved_state(self.vmid);
            }
            _ => {}
        }
        let owned = world.owned_volumes(world.vm(self.vmid)?);
        let vm = world.vm_mut(self.vmid)?;
        let Some(old) = vm.config_with_pending().remove(key) else {
            return Ok(());
        };
        if self.order.iter().any(|device| device == key) {
            self.order.retain(|device| device != key);
            vm.pending
                .insert("boot".into(), Some(boot::format(&self.order)));
        }
        let (drive, is_unused) = (Drive::parse(&old), bus(key) == "unused");
        if is_unused {
            check_protection(vm, &format!("can't remove unused disk '{old}'"))?;
        } else if is_drive(key) {
            check_protection(vm, &format!("can't remove drive '{key}'"))?;
        }
        let frees = is_unused || (is_drive(key) && self.call.flag("force") && !vm.running);
        if frees && owned.iter().any(|volume| volume.volid == drive.file) {
            self.to_free.push(drive.file);
        }
        if vm.config.contains_key(key) {
            vm.pending.insert(key.into(), None);
        } else {
            vm.pending.remove(key);
        }
        Ok(())
    }

    fn set(&mut self, world: &mut World, key: &str, mut value: String) -> Result<()> {
        if key == "tags" {
            self.check_tags(world, &value)?;
        }
        let vm = world.vm_mut(self.vmid)?;
        let is_new_cdrom = is_drive(key) && Drive::parse(&value).is_removable();
        if is_new_cdrom && !self.order.is_empty() && !self.order.iter().any(|device| device == key)
        {
            self.order.push(key.into());
            vm.pending
                .insert("boot".into(), Some(boot::format(&self.order)));
        }
        if let Some(devices) = boot::listed(&value).filter(|_| key == "boot") {
            let config = vm.config_with_pending();
            for device in &devices {
                let exists = config.contains_key(device) || self.values.contains_key(device);
                ensure!(
                    exists,
                    "invalid bootorder: device '{device}' does not exist'"
                );
            }
            value = boot::format(&devices);
            if vm.config.contains_key("bootdisk") {
                vm.pending.insert("bootdisk".into(), None);
            }
        }
        let displaced = vm
            .pending
            .insert(key.into(), Some(value).filter(|value| !value.is_empty()));
        let Some(old) = displaced.flatten().filter(|_| is_drive(key)) else {
            return Ok(());
        };
        let old = Drive::parse(&old);
        if old.is_cloudinit() {
            self.displaced.push(old.file.clone());
        }
        world.retire_drive(self.vmid, &old)
    }
}

/// Applies what is pending; on a running VM, only what can be hot-plugged.
fn apply(world: &mut World, vmid: u32) -> Result<()> {
    let vm = world.vm(vmid)?.clone();
    if !vm.running {
        return world.apply_pending(vmid);
    }
    for (key, new) in &vm.pending {
        let drive = |value: Option<&str>| value.filter(|_| is_drive(key)).map(Drive::parse);
        let new = new.as_deref();
        let hot = match (bus(key), drive(vm.get(key)), drive(new)) {
            _ if new == vm.get(key) => true,
            (_, Some(old), Some(new)) if old.is_cdrom() && new.is_cdrom() => {
                if vm.monitor_hangs {
                    let cause = format!("VM {vmid} qmp command 'query-block' failed - got timeout");
                    return Err(Error::param(key, format!("hotplug problem - {cause}")));
                }
                if let Some(hypervisor) = &world.hypervisor {
                    hypervisor.change_medium(vmid, key, world.medium(&vm.host, &new));
                }
                true
            }
            ("net", ..) => {
                let plugged = new.map(Nic::parse).map_or(Ok(()), |nic| {
                    world.check_address(&vm, key, &nic)?;
                    world.check_nic(&vm.host, key, &nic)
                });
                plugged.map_err(|error| {
                    let cause = error.log.first().unwrap_or(&error.message);
                    Error::param(key, format!("hotplug problem - {cause}"))
                })?;
                true
            }
            ("scsi" | "virtio", Some(old), Some(new)) => old.file != new.file,
            ("scsi" | "virtio" | "unused", ..) => true,
            _ => vm_keys::is_cloudinit_key(key) || IMMEDIATE.split(' ').any(|name| name == key),
        };
        if hot {
            world.apply_pending_key(vmid, key)?;
        }
    }
    Ok(())
}
