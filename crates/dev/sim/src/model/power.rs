//! Starting and stopping guests, and applying the changes that wait for a start.
//!
//! Proxmox's own checks come first. Then the simulator acts as the guest, and is stricter
//! than QEMU: a guest that would hang or be misconfigured fails the start instead.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::{World, check_unlocked};
use crate::error::{ensure, error};
use crate::grammar::{self, Drive, Nic, boot, bus};
use crate::{Boot, Error, GuestEvent, Result, Vm, iso};

impl World {
    fn emit(&mut self, event: &GuestEvent) {
        self.subscribers
            .retain(|subscriber| subscriber.send(event.clone()).is_ok());
    }

    /// Makes one pending change current. A disk that it displaces becomes `unusedN`.
    pub fn apply_pending_key(&mut self, vmid: u32, key: &str) -> Result<()> {
        let vm = self.vm_mut(vmid)?;
        let old = match vm.pending.remove(key) {
            Some(Some(value)) => vm.config.insert(key.into(), value),
            Some(None) => vm.config.remove(key),
            None => None,
        };
        if !grammar::is_drive(key) {
            return Ok(());
        }
        if let Some(new) = vm.get(key).map(Drive::parse) {
            vm.config
                .retain(|key, value| bus(key) != "unused" || *value != new.file);
        }
        old.map_or(Ok(()), |old| self.retire_drive(vmid, &Drive::parse(&old)))
    }

    /// The cloud-init volumes that Proxmox tries to free as it applies what is pending. A running
    /// VM's is freed only if its drive is emptied; another medium leaves it on the storage.
    pub fn displaced_cloudinit(&self, vmid: u32) -> Result<Vec<String>> {
        let vm = self.vm(vmid)?;
        let displaced = vm.pending.iter().filter_map(|(key, new)| {
            let old = Drive::parse(vm.get(key).filter(|_| grammar::is_drive(key))?);
            let new = new.as_deref().map(|new| Drive::parse(new).file);
            let goes = match vm.running {
                true => new.as_deref() == Some("none"),
                false => new.as_ref() != Some(&old.file),
            };
            (goes && old.is_cloudinit()).then_some(old.file)
        });
        Ok(displaced.collect())
    }

    /// Deals with a volume that has left its slot. A cloud-init volume never becomes `unusedN`.
    pub fn retire_drive(&mut self, vmid: u32, old: &Drive) -> Result<()> {
        let vm = self.vm(vmid)?;
        let host = vm.host.clone();
        let owned = self
            .volume(&host, &old.file)
            .is_ok_and(|volume| volume.vmid == Some(vmid));
        if !owned || old.is_cloudinit() || vm.volume_ids().contains(&old.file) {
            return Ok(());
        }
        let config = &mut self.vm_mut(vmid)?.config;
        let key = (0..256)
            .map(|n| format!("unused{n}"))
            .find(|key| !config.contains_key(key));
        let key =
            key.ok_or_else(|| error!("Too many unused volume - please delete them first."))?;
        config.insert(key, old.file.clone());
        Ok(())
    }

    pub fn pending_keys(&self, vmid: u32) -> Result<Vec<String>> {
        Ok(self.vm(vmid)?.pending.keys().cloned().collect())
    }

    /// Applies all that is pending. A NIC that gets no address stays so, and is in the error.
    pub fn apply_pending(&mut self, vmid: u32) -> Result<()> {
        let mut errors = BTreeMap::new();
        for key in self.pending_keys(vmid)? {
            let vm = self.vm(vmid)?;
            let nic = vm
                .pending
                .get(&key)
                .and_then(Option::as_deref)
                .filter(|_| bus(&key) == "net");
            match nic.map_or(Ok(()), |nic| self.check_address(vm, &key, &Nic::parse(nic))) {
                Ok(()) => self.apply_pending_key(vmid, &key)?,
                Err(why) => errors.extend([(
                    key.clone(),
                    format!("unable to apply pending change {key} : {why}"),
                )]),
            }
        }
        if errors.is_empty() {
            Ok(())
        } else {
            Err(Error::params(errors))
        }
    }

    pub fn check_startable(&self, host: &str, vmid: u32) -> Result<()> {
        let vm = self.qemu(host, vmid)?;
        ensure!(!vm.is_template(), "you can't start a vm if it's a template");
        // A hibernated VM resumes, and so does the process that a backup reads from.
        if !vm.is_hibernated() && !vm.is_being_backed_up() {
            check_unlocked(vm)?;
        }
        ensure!(!vm.running, "VM {vmid} already running");
        ensure!(self.host(host)?.is_up(), "node '{host}' is down");
        Ok(())
    }

    /// Starts a VM at once.
    pub fn power_on(&mut self, host: &str, vmid: u32) -> Result<()> {
        self.start(host, vmid, false)
    }

    /// Starts a VM as its host does while booting.
    pub fn autostart(&mut self, host: &str, vmid: u32) -> Result<()> {
        self.start(host, vmid, true)
    }

    fn start(&mut self, host: &str, vmid: u32, is_autostart: bool) -> Result<()> {
        self.check_startable(host, vmid)?;
        let vm = self.vm(vmid)?;
        if !vm.is_hibernated() && !vm.prelaunch {
            for volid in self.displaced_cloudinit(vmid)? {
                self.remove_volume(host, &volid);
            }
            // The VM starts with its old NIC if the new one cannot be applied.
            self.apply_pending(vmid).ok();
        }
        let booted = self.boot(self.vm(vmid)?, is_autostart);
        let vm = self.vm_mut(vmid)?;
        let incarnation = vm.incarnation;
        match booted {
            Ok(boot) => {
                (vm.running, vm.prelaunch) = (true, false);
                vm.boots.push(boot.clone());
                self.discard_saved_state(vmid)?;
                self.emit(&GuestEvent::Started(boot));
                Ok(())
            }
            Err(error) => {
                let reason = error.log.iter().fold(error.to_string(), |reason, line| {
                    format!("{reason}: {line}")
                });
                vm.refused_boots.push(reason.clone());
                self.emit(&GuestEvent::Refused {
                    vmid,
                    incarnation,
                    reason,
                });
                Err(error)
            }
        }
    }

    fn boot(&self, vm: &Vm, is_autostart: bool) -> Result<Arc<Boot>> {
        self.check_hardware(&vm.host, vm)?;
        let mut cidata_drives = Vec::new();
        let mut seed = BTreeMap::new();
        let drives = || grammar::drives(&vm.config).filter(|(key, _)| grammar::is_drive(key));
        for (key, drive) in drives() {
            ensure!(
                bus(key) != "ide" || vm.get("arch") != Some("aarch64"),
                "start failed: QEMU exited with code 1: Bus 'ide.0' not found for drive '{key}'"
            );
            if drive.is_cloudinit() {
                if vm.get("citype").is_none_or(|format| format == "nocloud") {
                    cidata_drives.push(key.to_owned());
                }
            } else if drive.storage().is_some()
                && let Some(files) = self.volume(&vm.host, &drive.file)?.seed()
            {
                cidata_drives.push(key.to_owned());
                seed = files;
            }
        }
        ensure!(
            cidata_drives.len() < 2,
            "the simulated guest refuses to boot: more than one cidata volume ({})",
            cidata_drives.join(", ")
        );
        let boots = |key: &String| {
            let drive = vm
                .get(key)
                .map(Drive::parse)
                .filter(|drive| !drive.is_cdrom());
            drive.is_some_and(|d| {
                self.volume(&vm.host, &d.file)
                    .is_ok_and(|disk| disk.bootable)
            })
        };
        let device = boot::effective_order(&vm.config).into_iter().find(boots);
        let device = device.ok_or_else(|| {
            error!("the simulated guest refuses to boot: no bootable disk in the boot order")
        })?;
        // Small kernels lack a driver for the LSI controllers; one that boots from them has it.
        let is_lsi = vm
            .get("scsihw")
            .is_none_or(|model| model.starts_with("lsi"));
        let unseen = |key: &String| is_lsi && bus(key) == "scsi" && bus(&device) != "scsi";
        ensure!(
            seed.is_empty() || !cidata_drives.iter().any(unseen),
            "the simulated guest refuses to boot: it has no driver for the LSI controller of its seed"
        );
        let boot = Boot {
            vmid: vm.vmid,
            incarnation: vm.incarnation,
            host: vm.host.clone(),
            at: self.clock.now(),
            is_autostart,
            config: vm.config.clone(),
            device,
            cidata_drives,
            seed,
        };
        if let Some(hypervisor) = &self.hypervisor {
            let cdroms = drives().filter(|(_, drive)| drive.is_removable());
            let media = cdroms.map(|(key, drive)| (key.to_owned(), self.medium(&vm.host, &drive)));
            hypervisor
                .start(&boot, media.collect())
                .map_err(|why| error!("start failed: {why}"))?;
        }
        Ok(Arc::new(boot))
    }

    /// Makes a hibernated VM an ordinary stopped one.
    pub fn discard_saved_state(&mut self, vmid: u32) -> Result<()> {
        let vm = self.vm_mut(vmid)?;
        let Some(volid) = vm.config.remove("vmstate") else {
            return Ok(());
        };
        vm.config.retain(|key, value| {
            !key.starts_with("running") && (key != "lock" || value != "suspended")
        });
        let host = vm.host.clone();
        self.remove_volume(&host, &volid);
        Ok(())
    }

    /// The ISO in a CD drive.
    pub fn medium(&self, host: &str, drive: &Drive) -> Option<Bytes> {
        self.volume(host, &drive.file)
            .ok()
            .map(|volume| iso::pad(&volume.data, volume.size))
    }

    /// Stops a guest at once, if it exists and runs.
    pub fn power_off(&mut self, vmid: u32) {
        let Ok(vm) = self.vm_mut(vmid) else { return };
        vm.prelaunch = false;
        if !std::mem::take(&mut vm.running) {
            return;
        }
        let incarnation = vm.incarnation;
        if let Some(hypervisor) = &self.hypervisor {
            hypervisor.stop(vmid);
        }
        self.emit(&GuestEvent::Stopped { vmid, incarnation });
    }
}

impl Vm {
    /// Whether QEMU runs, which is what Proxmox means by "running".
    pub(crate) fn has_process(&self) -> bool {
        self.running || self.prelaunch
    }

    pub(crate) fn is_hibernated(&self) -> bool {
        self.get("lock") == Some("suspended")
    }

    pub(crate) fn is_being_backed_up(&self) -> bool {
        self.get("lock") == Some("backup") && self.has_process()
    }

    /// The name under which HA knows it.
    pub(crate) fn sid(&self) -> String {
        format!("{}:{}", if self.container { "ct" } else { "vm" }, self.vmid)
    }
}
