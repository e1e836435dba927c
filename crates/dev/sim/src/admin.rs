//! What an administrator, another client or an accident does to the cluster.
//!
//! Each operation takes effect at once, needs no privilege and is not in the request log.
//! The statistics in `/cluster/resources` follow with their usual lag.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::api::ha_manager;
use crate::error::{ensure, error};
use crate::{
    Agent, Download, Host, Hypervisor, Result, Sim, Storage, TagAccess, Timings, Token, VmSpec,
    Volume, http, iso,
};

fn mark(set: &mut BTreeSet<String>, name: &str, on: bool) {
    if on {
        set.insert(name.into());
    } else {
        set.remove(name);
    }
}

/// Guests.
impl Sim {
    pub fn add_vm(&self, vm: VmSpec) -> Result<()> {
        self.cluster.world().provision(vm)
    }

    /// Puts a stranger's VM, without disks, at a free VMID on the first host.
    pub fn take_vmid(&self, vmid: u32) -> Result<()> {
        let mut world = self.cluster.world();
        let host = world
            .hosts
            .first()
            .map(|host| host.spec.name.clone())
            .unwrap_or_default();
        world.provision(
            VmSpec {
                vmid,
                host,
                ..VmSpec::default()
            }
            .set("name", "stranger"),
        )
    }

    /// Stops and destroys a guest, with its disks and its HA entry.
    pub fn remove_vm(&self, vmid: u32) -> Result<()> {
        let mut world = self.cluster.world();
        let vm = world.vm(vmid)?.clone();
        for volume in world.owned_volumes(&vm) {
            world.remove_volume(&vm.host, &volume.volid);
        }
        world.purge_from_ha(&vm.sid());
        world.remove_config(vmid);
        Ok(())
    }

    /// Sets a key as [`VmSpec`] would, unchecked.
    pub fn set_config(&self, vmid: u32, key: &str, value: &str) -> Result<()> {
        let mut world = self.cluster.world();
        let host = world.vm(vmid)?.host.clone();
        let value = world.provision_value(&host, vmid, key, value)?;
        world.vm_mut(vmid)?.config.insert(key.into(), value);
        Ok(())
    }

    pub fn unset_config(&self, vmid: u32, key: &str) -> Result<()> {
        self.cluster.world().vm_mut(vmid)?.config.remove(key);
        Ok(())
    }

    pub fn rename(&self, vmid: u32, name: &str) -> Result<()> {
        self.set_config(vmid, "name", name)
    }

    /// Sets `lock`, for instance to `backup`.
    pub fn lock(&self, vmid: u32, lock: &str) -> Result<()> {
        self.set_config(vmid, "lock", lock)
    }

    pub fn unlock(&self, vmid: u32) -> Result<()> {
        self.unset_config(vmid, "lock")
    }

    pub fn protect(&self, vmid: u32, on: bool) -> Result<()> {
        self.set_config(vmid, "protection", if on { "1" } else { "0" })
    }

    /// While QEMU's monitor hangs, a change of a running VM's medium fails and stays pending.
    pub fn hang_monitor(&self, vmid: u32, on: bool) -> Result<()> {
        self.cluster.world().vm_mut(vmid)?.monitor_hangs = on;
        Ok(())
    }

    /// A guest that ignores a shutdown runs on until it is stopped.
    pub fn ignore_shutdown(&self, vmid: u32, on: bool) -> Result<()> {
        self.cluster.world().vm_mut(vmid)?.ignores_shutdown = on;
        Ok(())
    }

    /// Moves a guest with its local disks. As in Proxmox, a lock, a local ISO or a
    /// host device forbids it.
    pub fn migrate(&self, vmid: u32, host: &str) -> Result<()> {
        let mut world = self.cluster.world();
        let vm = world.vm(vmid)?;
        crate::model::check_unlocked(vm)?;
        crate::api::check_movable(&world, vm, host)?;
        world.relocate(vmid, host)
    }

    pub fn start_vm(&self, vmid: u32) -> Result<()> {
        let mut world = self.cluster.world();
        let host = world.vm(vmid)?.host.clone();
        world.power_on(&host, vmid)
    }

    pub fn stop_vm(&self, vmid: u32) -> Result<()> {
        let mut world = self.cluster.world();
        world.vm(vmid)?;
        world.power_off(vmid);
        Ok(())
    }

    /// Makes a guest an HA resource in state `started`.
    pub fn add_to_ha(&self, vmid: u32) -> Result<()> {
        let mut world = self.cluster.world();
        let sid = world.vm(vmid)?.sid();
        world
            .ha
            .resources
            .entry(sid)
            .or_default()
            .insert("state".into(), "started".into());
        ha_manager::react(&self.cluster, &world, vmid);
        Ok(())
    }

    /// Makes a guest an HA resource, in the group or the rules that `model` is in.
    pub fn add_to_ha_like(&self, vmid: u32, model: u32) -> Result<()> {
        self.add_to_ha(vmid)?;
        let mut world = self.cluster.world();
        let (sid, model) = (world.vm(vmid)?.sid(), world.vm(model)?.sid());
        if let Some(settings) = world.ha.resources.get(&model).cloned() {
            world.ha.resources.insert(sid.clone(), settings);
        }
        let rules = world.ha.rules.values_mut();
        for members in rules.filter_map(|rule| rule.get_mut("resources")) {
            if members.split(',').any(|member| member == model) {
                *members = format!("{members},{sid}");
            }
        }
        Ok(())
    }

    /// Puts an HA resource into state `error`. Its guest stays as it is, running or not.
    pub fn fail_in_ha(&self, vmid: u32) -> Result<()> {
        let mut world = self.cluster.world();
        let sid = world.vm(vmid)?.sid();
        ensure!(
            world.ha.resources.contains_key(&sid),
            "no such resource '{sid}'"
        );
        world.ha.states.insert(sid, "error".into());
        Ok(())
    }

    /// Clears the state `error`, as disabling a resource and then asking for its old state does.
    pub fn recover_in_ha(&self, vmid: u32) -> Result<()> {
        let mut world = self.cluster.world();
        let sid = world.vm(vmid)?.sid();
        world
            .ha
            .states
            .retain(|other, state| *other != sid || state != "error");
        ha_manager::react(&self.cluster, &world, vmid);
        Ok(())
    }

    /// Adds an HA group. On release 9 that makes the cluster half upgraded: groups work, and
    /// rules are refused.
    pub fn add_ha_group(&self, name: &str, hosts: &[&str]) {
        let group = [("nodes".into(), hosts.join(","))].into();
        self.cluster.world().ha.groups.insert(name.into(), group);
    }

    /// Finishes an upgrade to release 9: each group with members becomes rule `ha-group-<name>`.
    pub fn migrate_ha_groups(&self) {
        let ha = &mut self.cluster.world().ha;
        for (name, mut rule) in std::mem::take(&mut ha.groups) {
            let members = ha
                .resources
                .iter()
                .filter(|(_, resource)| resource.get("group") == Some(&name));
            let members = Vec::from_iter(members.map(|(sid, _)| sid.as_str())).join(",");
            if members.is_empty() {
                continue;
            }
            let strict = rule.remove("restricted");
            rule.remove("nofailback");
            rule.extend(strict.map(|strict| ("strict".into(), strict)));
            rule.insert("type".into(), "node-affinity".into());
            rule.insert("resources".into(), members);
            ha.rules.insert(format!("ha-group-{name}"), rule);
        }
        for resource in ha.resources.values_mut() {
            resource.remove("group");
        }
    }

    pub fn set_agent(&self, vmid: u32, agent: Agent) -> Result<()> {
        let mut world = self.cluster.world();
        let incarnation = world.vm(vmid)?.incarnation;
        world.agents.insert(incarnation, agent);
        Ok(())
    }

    pub fn set_hypervisor(&self, hypervisor: Arc<dyn Hypervisor>) {
        self.cluster.world().hypervisor = Some(hypervisor);
    }
}

/// Hosts.
impl Sim {
    pub fn add_host(&self, host: Host) -> Result<()> {
        http::add_host(&self.cluster, host)
    }

    /// Takes a host down and out of the cluster. The configs of its guests remain.
    pub fn remove_host(&self, host: &str) -> Result<()> {
        self.host_down(host)?;
        self.cluster
            .world()
            .hosts
            .retain(|state| state.spec.name != host);
        Ok(())
    }

    /// Cuts a host's power. Its guests stop, and its tasks die without cleaning up.
    pub fn host_down(&self, host: &str) -> Result<()> {
        let mut world = self.cluster.world();
        let state = world.host_mut(host)?;
        if state.is_up() {
            state.died = self.cluster.clock.now();
        }
        state.alive.cancel();
        world.kill_tasks_on(host);
        for vmid in world.touch_vms_on(host) {
            world.power_off(vmid);
        }
        ha_manager::fence(&self.cluster, host);
        Ok(())
    }

    /// Brings a host back. Its guests with `onboot`, and those under HA, start.
    pub fn host_up(&self, host: &str) -> Result<()> {
        let mut world = self.cluster.world();
        if world.host(host)?.is_up() {
            return Ok(());
        }
        world.host_mut(host)?.alive = self.cluster.alive.child_token();
        for vmid in world.touch_vms_on(host) {
            if world.vm(vmid)?.get("onboot") == Some("1") {
                // A guest that cannot start stays off, as it does on a real host.
                world.autostart(host, vmid).ok();
            }
            ha_manager::react(&self.cluster, &world, vmid);
        }
        Ok(())
    }

    /// Puts a host into HA maintenance, or takes it out. Its guests stay where they are.
    pub fn set_maintenance(&self, host: &str, on: bool) -> Result<()> {
        self.cluster.world().host_mut(host)?.maintenance = on;
        Ok(())
    }

    /// A host whose `pvestatd` has hung for five minutes works, but is listed as `unknown`, and so
    /// are its guests and storages.
    pub fn stall_statistics(&self, host: &str, on: bool) -> Result<()> {
        self.cluster.world().host_mut(host)?.statistics_stalled = on;
        Ok(())
    }

    /// Without quorum, every host still answers reads but refuses to change a config.
    pub fn set_quorum(&self, quorum: bool) {
        self.cluster.world().quorum = quorum;
    }

    /// Cuts a host off from the others. It has no quorum, its tasks die, its guests run
    /// on, and it answers with the cluster as it is now.
    pub fn cut_off(&self, host: &str) -> Result<()> {
        let mut world = self.cluster.world();
        world.kill_tasks_on(host);
        let mut view = world.clone();
        view.quorum = false;
        for other in view
            .hosts
            .iter_mut()
            .filter(|other| other.spec.name != host)
        {
            other.alive = other.alive.child_token();
            other.alive.cancel();
        }
        world
            .host_mut(host)?
            .partition
            .get_or_insert(Arc::new(view));
        world.touch_vms_on(host);
        Ok(())
    }

    /// Stops corosync on a host. It has no quorum, but `/cluster/status` there goes on claiming
    /// it, with the hosts and guests as they are now. Calls are still forwarded both ways.
    pub fn stop_corosync(&self, host: &str) -> Result<()> {
        let mut world = self.cluster.world();
        world.host_mut(host)?.corosync_stopped = true;
        let mut view = world.clone();
        for member in view.hosts.iter_mut().filter(|member| member.is_up()) {
            member.alive = CancellationToken::new();
        }
        world
            .host_mut(host)?
            .partition
            .get_or_insert(Arc::new(view));
        world.touch_vms_on(host);
        Ok(())
    }

    /// Undoes [`Sim::cut_off`] and [`Sim::stop_corosync`].
    pub fn reconnect(&self, host: &str) -> Result<()> {
        let mut world = self.cluster.world();
        let state = world.host_mut(host)?;
        (state.partition, state.corosync_stopped) = (None, false);
        world.touch_vms_on(host);
        Ok(())
    }

    /// A host whose API hangs is listed as online, and its guests and tasks run. It answers
    /// nothing, and the others give up on it after 30 s. The calls run when it recovers.
    pub fn hang_host(&self, host: &str, on: bool) -> Result<()> {
        let mut world = self.cluster.world();
        let hang = &mut world.host_mut(host)?.hang;
        if on {
            hang.get_or_insert_default();
        } else if let Some(hang) = hang.take() {
            hang.cancel();
        }
        Ok(())
    }

    /// While a host refuses SSH, uploads through other hosts and migrations to it fail.
    pub fn break_ssh(&self, host: &str, on: bool) -> Result<()> {
        self.cluster.world().host_mut(host)?.ssh_broken = on;
        Ok(())
    }

    /// While SDN has no address left in a vnet, a NIC that is put on it stays pending.
    pub fn exhaust_vnet(&self, vnet: &str, on: bool) -> Result<()> {
        let mut world = self.cluster.world();
        ensure!(
            world.vnets.contains_key(vnet),
            "sdn vnet '{vnet}' does not exist"
        );
        mark(&mut world.exhausted_vnets, vnet, on);
        Ok(())
    }

    /// Adds a bridge, or applies one that was staged.
    pub fn add_bridge(&self, host: &str, bridge: &str) -> Result<()> {
        self.cluster
            .world()
            .host_mut(host)?
            .spec
            .bridges
            .insert(bridge.into());
        Ok(())
    }

    pub fn remove_bridge(&self, host: &str, bridge: &str) -> Result<()> {
        self.cluster
            .world()
            .host_mut(host)?
            .spec
            .bridges
            .remove(bridge);
        Ok(())
    }

    /// Changes a host's CPUs and memory.
    pub fn resize_host(&self, host: &str, cpus: u32, memory_gib: u64) -> Result<()> {
        let mut world = self.cluster.world();
        let spec = &mut world.host_mut(host)?.spec;
        (spec.cpus, spec.memory_gib) = (cpus, memory_gib);
        Ok(())
    }

    /// Changes the timings of work that starts from now on.
    pub fn set_timings(&self, edit: impl FnOnce(&mut Timings)) {
        let mut world = self.cluster.world();
        let period = world.timings.statistics;
        edit(&mut world.timings);
        if world.timings.statistics != period {
            world.restart_statistics();
        }
    }
}

/// Storage and access.
impl Sim {
    /// Adds a storage, or replaces the definition of one and keeps its volumes.
    pub fn add_storage(&self, storage: Storage) {
        self.cluster
            .world()
            .storages
            .insert(storage.name.clone(), storage);
    }

    pub fn remove_storage(&self, name: &str) {
        self.cluster.world().storages.remove(name);
    }

    /// Stores an ISO under an ID such as `local:iso/seed.iso`.
    pub fn add_iso(&self, host: &str, volid: &str, data: impl AsRef<[u8]>) -> Result<()> {
        let data = data.as_ref();
        let (volid, size) = (volid.into(), data.len() as u64);
        let iso = Volume {
            volid,
            size,
            content: "iso",
            data: iso::trim(data),
            ..Volume::default()
        };
        let mut world = self.cluster.world();
        world.storage_on(host, iso.storage())?;
        world.put_volume(host, iso);
        Ok(())
    }

    pub fn remove_volume(&self, host: &str, volid: &str) -> Result<()> {
        let removed = self.cluster.world().remove_volume(host, volid);
        removed
            .map(drop)
            .ok_or_else(|| error!("volume '{volid}' does not exist"))
    }

    /// While a Ceph pool holds a half-removed image, of any owner, no listing of its disks works.
    pub fn break_listing(&self, storage: &str, on: bool) -> Result<()> {
        let mut world = self.cluster.world();
        world.storage(storage)?;
        mark(&mut world.broken_listings, storage, on);
        Ok(())
    }

    /// While a storage's server does not answer, every call that asks all storages of a host
    /// waits for it. An upload through another host is such a call.
    pub fn silence_storage(&self, storage: &str, on: bool) -> Result<()> {
        let mut world = self.cluster.world();
        world.storage(storage)?;
        mark(&mut world.silent_storages, storage, on);
        Ok(())
    }

    pub fn set_tag_access(&self, access: TagAccess) {
        self.cluster.world().tag_access = access;
    }

    pub fn add_download(&self, url: &str, download: Download) {
        self.cluster.world().downloads.insert(url.into(), download);
    }

    pub fn add_pool(&self, name: &str) {
        self.cluster.world().pools.insert(name.into());
    }

    /// Adds a token, or replaces the one with that ID.
    pub fn add_token(&self, token: Token) {
        self.cluster.world().tokens.insert(token.id.clone(), token);
    }

    pub fn remove_token(&self, id: &str) {
        self.cluster.world().tokens.remove(id);
    }

    /// Adds privileges to those that a token has on a path.
    pub fn grant(&self, token: &str, path: &str, privileges: &[&str]) -> Result<()> {
        self.cluster.world().edit_acl(token, path, privileges, true)
    }

    /// Takes a privilege away on a path, even one that was inherited.
    pub fn revoke(&self, token: &str, path: &str, privilege: &str) -> Result<()> {
        self.cluster
            .world()
            .edit_acl(token, path, &[privilege], false)
    }
}
