//! The token's privileges, and resource pools.

use std::collections::BTreeMap;

use crate::{
    Client, Permissions, Pool, PoolId, Result, VmId,
    client::{FromJson, Json, Parsed, Request, path},
};

impl FromJson for Permissions {
    fn read(data: Json<'_>) -> Parsed<Self> {
        let mut paths = BTreeMap::new();
        for (path, granted) in data.entries()? {
            let privileges = granted
                .entries()?
                .map(|(name, _)| Ok((name.to_owned(), granted.flag(name)?)));
            paths.insert(path.to_owned(), privileges.collect::<Parsed<_>>()?);
        }
        Ok(Self(paths))
    }
}

impl Client {
    /// The token's privileges on `path`, or on every path that has an entry of its own.
    pub async fn permissions(&self, path: Option<&str>) -> Result<Permissions> {
        let request = Request::get("permissions", path!["access", "permissions"]);
        self.fetch(request.maybe("path", path)).await
    }

    /// The pools on which the token has `Pool.Audit`.
    pub async fn pools(&self) -> Result<Vec<Pool>> {
        let read = |row: Json<'_>| {
            Ok(Pool {
                id: row.required("poolid")?,
                comment: row.optional("comment")?,
            })
        };
        let request = Request::get("pools", path!["pools"]);
        self.call(request, |r| r.data().rows(read)).await
    }

    /// Fails with `AlreadyExists` if the VM is in the pool.
    pub async fn add_to_pool(&self, pool: &PoolId, vmid: VmId) -> Result<()> {
        self.fetch(pool_update("add_to_pool", pool, vmid)).await
    }

    /// Also takes the VM out of the pool that it is in. This needs Proxmox VE 8.1.
    pub async fn move_to_pool(&self, pool: &PoolId, vmid: VmId) -> Result<()> {
        let request = pool_update("move_to_pool", pool, vmid);
        self.fetch(request.flag("allow-move", true)).await
    }

    pub async fn remove_from_pool(&self, pool: &PoolId, vmid: VmId) -> Result<()> {
        let request = pool_update("remove_from_pool", pool, vmid);
        self.fetch(request.flag("delete", true)).await
    }
}

fn pool_update(call: &'static str, pool: &PoolId, vmid: VmId) -> Request {
    // Only the newer form takes a nested pool, and early 8 has only the older one.
    let request = if pool.as_str().contains('/') {
        Request::put(call, path!["pools"]).with("poolid", pool)
    } else {
        Request::put(call, path!["pools", pool])
    };
    request.with("vms", vmid)
}
