//! One call on its way to a handler.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::cluster::Cluster;
use crate::model::{ROOT, World};
use crate::{Error, Result, TaskFault};

/// Handlers run after validation, so a required parameter is there and has its type.
pub struct Call {
    pub cluster: Arc<Cluster>,
    /// Its place in the request log.
    pub index: usize,
    pub user: String,
    /// The host that runs it: the one in the path if it is forwarded, else the endpoint.
    pub host: String,
    pub params: Vec<(String, String)>,
    pub upload: Option<Bytes>,
    /// Whether the upload was cut off, which deletes its temporary file.
    pub upload_lost: AtomicBool,
    pub task_fault: Option<TaskFault>,
    /// The `total` beside `data` in the reply, for calls that page.
    pub total: OnceLock<usize>,
}

impl Call {
    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.params
            .iter()
            .filter(move |(key, _)| key == name)
            .map(|(_, value)| value.as_str())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    /// A parameter, or the empty string.
    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.get(name) == Some("1")
    }

    pub fn number<N: std::str::FromStr>(&self, name: &str) -> Option<N> {
        self.get(name)?.parse().ok()
    }

    /// Whether a filter parameter is absent, or has this value.
    pub fn selects(&self, name: &str, value: &str) -> bool {
        self.get(name).is_none_or(|wanted| wanted == value)
    }

    /// The host in the path.
    pub fn node(&self) -> &str {
        self.get("node")
            .filter(|node| *node != "localhost")
            .unwrap_or(&self.host)
    }

    pub fn vmid(&self) -> u32 {
        self.number("vmid").unwrap_or_default()
    }

    pub fn is_root(&self) -> bool {
        self.user == ROOT
    }

    pub fn refuse_skiplock(&self) -> Result<()> {
        if self.flag("skiplock") && !self.is_root() {
            return Err(Error::param("skiplock", "Only root may use this option."));
        }
        Ok(())
    }

    /// Requires one of these privileges on a VM, or on the pool that it is being made in.
    pub fn require_on_vm(&self, world: &World, vmid: u32, privileges: &[&str]) -> Result<()> {
        let in_pool = |pool| world.can_any(&self.user, &format!("/pool/{pool}"), privileges);
        if self.get("pool").is_some_and(in_pool) {
            return Ok(());
        }
        world.require(&self.user, &format!("/vms/{vmid}"), privileges)
    }

    pub fn require_on_storage(
        &self,
        world: &World,
        storage: &str,
        privileges: &[&str],
    ) -> Result<()> {
        world.require(&self.user, &format!("/storage/{storage}"), privileges)
    }

    /// Fails if the call names a pool that does not exist.
    pub fn check_pool(&self, world: &World) -> Result<()> {
        match self.get("pool").filter(|pool| !world.pools.contains(*pool)) {
            Some(pool) => Err(Error::forbidden(&format!("pool '{pool}' does not exist"))),
            None => Ok(()),
        }
    }
}
