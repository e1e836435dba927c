//! A VM's life: clone, configure, start, migrate, stop, destroy.
//!
//! A call that returns a [`Upid`] has only begun; most failures arrive in the task. These calls go
//! by VMID alone: whose VM it is, is for the caller to check.

use serde::Deserialize;

use crate::{
    Client, CloneRequest, ConfigUpdate, Error, ErrorKind, NodeName, PoolId, Power, Result, Slot,
    StorageId, Upid, VmConfig, VmId, VmStatus,
    client::{Effect, FromJson, Json, Malformed, Parsed, Request, path},
};

impl FromJson for VmStatus {
    fn read(data: Json<'_>) -> Parsed<Self> {
        let status = match data.required::<String>("status")?.as_str() {
            "running" => Power::Running,
            "stopped" => Power::Stopped,
            _ => return Err(Malformed("status: expected running or stopped".into())),
        };
        Ok(Self {
            status,
            qmpstatus: data.optional("qmpstatus")?,
            lock: data.optional("lock")?,
            ha_managed: data.field("ha").flag("managed")?,
            uptime_seconds: data.or_default("uptime")?,
            cpus: data.cpus("cpus")?,
            maxmem: data.bytes("maxmem")?,
        })
    }
}

impl FromJson for VmConfig {
    fn read(data: Json<'_>) -> Parsed<Self> {
        // Every config has a digest. Without this check, `{}` would pass for someone else's VM.
        data.required::<String>("digest")?;
        Self::deserialize(data.value()).map_err(|error| Malformed(error.to_string()))
    }
}

fn with_values(request: Request, update: &ConfigUpdate) -> Request {
    update
        .sets()
        .fold(request, |request, (key, value)| request.with(key, value))
}

fn with_update(request: Request, update: &ConfigUpdate, digest: Option<&str>) -> Request {
    let deleted = update.deletes().collect::<Vec<_>>().join(",");
    with_values(request, update)
        .maybe("delete", Some(deleted).filter(|keys| !keys.is_empty()))
        .maybe("digest", digest)
        .effect(Effect::PiecemealWrite)
}

impl Client {
    /// Pending values are shown as applied.
    pub async fn vm_config(&self, node: &NodeName, vmid: VmId) -> Result<VmConfig> {
        let path = path!["nodes", node, "qemu", vmid, "config"];
        self.fetch(Request::get("vm_config", path)).await
    }

    /// Without the changes that a running VM has not taken yet. A failed hot-plug leaves one.
    pub async fn current_vm_config(&self, node: &NodeName, vmid: VmId) -> Result<VmConfig> {
        let path = path!["nodes", node, "qemu", vmid, "config"];
        let request = Request::get("current_vm_config", path).with("current", 1);
        self.fetch(request).await
    }

    /// The config as it was when `snapshot` was taken.
    pub async fn snapshot_config(
        &self,
        node: &NodeName,
        vmid: VmId,
        snapshot: &str,
    ) -> Result<VmConfig> {
        let path = path!["nodes", node, "qemu", vmid, "config"];
        let request = Request::get("snapshot_config", path).with("snapshot", snapshot);
        self.fetch(request).await
    }

    pub async fn vm_status(&self, node: &NodeName, vmid: VmId) -> Result<VmStatus> {
        let path = path!["nodes", node, "qemu", vmid, "status", "current"];
        self.fetch(Request::get("vm_status", path)).await
    }

    /// Changes the config and waits for it; an empty update sends nothing. Proxmox applies keys
    /// one by one, so a failure may leave some of them saved.
    pub async fn update_config(
        &self,
        node: &NodeName,
        vmid: VmId,
        update: &ConfigUpdate,
        digest: Option<&str>,
    ) -> Result<()> {
        if update.is_empty() {
            return Ok(());
        }
        let path = path!["nodes", node, "qemu", vmid, "config"];
        let request = with_update(Request::put("update_config", path), update, digest);
        self.fetch(request).await
    }

    /// Changes the config in a task, for updates that allocate or import a disk.
    pub async fn update_config_task(
        &self,
        node: &NodeName,
        vmid: VmId,
        update: &ConfigUpdate,
        digest: Option<&str>,
    ) -> Result<Upid> {
        const CALL: &str = "update_config_task";
        if update.is_empty() {
            return Err(Error::new(CALL, ErrorKind::Invalid, "the update is empty"));
        }
        let request = Request::post(CALL, path!["nodes", node, "qemu", vmid, "config"]);
        self.fetch(with_update(request, update, digest)).await
    }

    pub async fn clone_vm(&self, clone: &CloneRequest) -> Result<Upid> {
        const CALL: &str = "clone_vm";
        clone.check().map_err(|e| Error::invalid(CALL, &e))?;
        let path = path!["nodes", clone.node, "qemu", clone.source, "clone"];
        let request = Request::post(CALL, path)
            .with("newid", clone.new_id)
            .flag("full", clone.full)
            .maybe("name", clone.name.as_ref())
            .maybe("description", clone.description.as_ref())
            .maybe("target", clone.target.as_ref())
            .maybe("storage", clone.storage.as_ref())
            .maybe("format", clone.format)
            .maybe("pool", clone.pool.as_ref())
            .maybe("snapname", clone.snapshot.as_ref());
        self.fetch(request).await
    }

    /// Makes a VM with the keys that `config` sets.
    pub async fn create_vm(
        &self,
        node: &NodeName,
        vmid: VmId,
        config: &ConfigUpdate,
        pool: Option<&PoolId>,
    ) -> Result<Upid> {
        let request = Request::post("create_vm", path!["nodes", node, "qemu"])
            .with("vmid", vmid)
            .maybe("pool", pool);
        self.fetch(with_values(request, config)).await
    }

    pub async fn make_template(&self, node: &NodeName, vmid: VmId) -> Result<Upid> {
        let path = path!["nodes", node, "qemu", vmid, "template"];
        self.fetch(Request::post("make_template", path)).await
    }

    /// Grows a disk to `size_bytes` in all, so a repeat does no harm. `None` means that it is done:
    /// the first releases of 8 use no task.
    pub async fn resize(
        &self,
        node: &NodeName,
        vmid: VmId,
        disk: Slot,
        size_bytes: u64,
        digest: Option<&str>,
    ) -> Result<Option<Upid>> {
        let request = Request::put("resize", path!["nodes", node, "qemu", vmid, "resize"])
            .with("disk", disk)
            .with("size", size_bytes)
            .maybe("digest", digest);
        self.call(request, |r| r.data().parse_optional()).await
    }

    /// Under HA, the task's success means only that the start was requested.
    pub async fn start(&self, node: &NodeName, vmid: VmId) -> Result<Upid> {
        let path = path!["nodes", node, "qemu", vmid, "status", "start"];
        self.fetch(Request::post("start", path)).await
    }

    /// Asks the guest to power off. The task fails if it still runs after `seconds`. Under HA, its
    /// success means only that this was requested.
    pub async fn shutdown(&self, node: &NodeName, vmid: VmId, seconds: u64) -> Result<Upid> {
        let path = path!["nodes", node, "qemu", vmid, "status", "shutdown"];
        self.fetch(Request::post("shutdown", path).with("timeout", seconds))
            .await
    }

    /// Pulls the plug. Under HA, the task's success means only that the stop was requested.
    pub async fn stop(&self, node: &NodeName, vmid: VmId) -> Result<Upid> {
        // A shutdown that hangs holds the VM's lock, unless it is overruled.
        const OVERRULE: &str = "overrule-shutdown";
        let stop = || Request::post("stop", path!["nodes", node, "qemu", vmid, "status", "stop"]);
        match self.fetch(stop().flag(OVERRULE, true)).await {
            // Refused under HA and before 8.1, ahead of any effect.
            Err(error) if error.refuses_parameter(OVERRULE) => self.fetch(stop()).await,
            outcome => outcome,
        }
    }

    /// `purge` also removes the VM from HA, backup and replication jobs. The task succeeds even if
    /// a disk could not be freed.
    pub async fn destroy(
        &self,
        node: &NodeName,
        vmid: VmId,
        purge: bool,
        destroy_unreferenced_disks: bool,
    ) -> Result<Upid> {
        let request = Request::delete("destroy", path!["nodes", node, "qemu", vmid])
            .flag("purge", purge)
            .flag("destroy-unreferenced-disks", destroy_unreferenced_disks);
        self.fetch(request).await
    }

    /// Moves a running VM with its local disks. For an HA resource the task only queues a request.
    /// `with_connections` takes the firewall's connections along, and needs Proxmox 9.
    pub async fn migrate_live(
        &self,
        node: &NodeName,
        vmid: VmId,
        target: &NodeName,
        with_connections: bool,
    ) -> Result<Upid> {
        let request = Request::post(
            "migrate_live",
            path!["nodes", node, "qemu", vmid, "migrate"],
        )
        .with("target", target)
        .flag("online", true)
        .flag("with-local-disks", true)
        .maybe("with-conntrack-state", with_connections.then_some(1));
        self.fetch(request).await
    }

    /// Moves a stopped VM. Its local disks go to `storage`, or to storages of the same names.
    pub async fn migrate(
        &self,
        node: &NodeName,
        vmid: VmId,
        target: &NodeName,
        storage: Option<&StorageId>,
    ) -> Result<Upid> {
        let request = Request::post("migrate", path!["nodes", node, "qemu", vmid, "migrate"])
            .with("target", target)
            .maybe("targetstorage", storage);
        self.fetch(request).await
    }
}
