//! The way from an object to the site of its VMs.

use std::sync::Arc;

use capve_api::{ProxmoxCluster, ProxmoxIdentity};
use capve_engine::Connection;
use capve_plan::access::Access;
use capve_plan::site::SiteId;
use capve_plan::{Inventory, Problem, Record, fence};
use kube::ResourceExt;

use crate::context::Context;
use crate::k8s;

/// One of a cluster's accesses, with the identity that it names.
pub(crate) struct SiteAccess {
    pub cluster: Arc<ProxmoxCluster>,
    pub identity: Option<Arc<ProxmoxIdentity>>,
    key: Option<String>,
}

impl SiteAccess {
    /// See [`Access::for_vm`]. It fails without the identity, so no VM is made outside its fence.
    pub fn of(
        ctx: &Context,
        cluster: &Arc<ProxmoxCluster>,
        record: Option<&Record>,
        domain: Option<&str>,
    ) -> Result<Self, Problem> {
        let access = Access::for_vm(cluster, record, domain)?;
        let identity = access.identity().map(|name| {
            (ctx.caches.identity(name))
                .ok_or_else(|| fence::not_admitted(name, k8s::namespace(&**cluster)))
        });
        Ok(Self {
            identity: identity.transpose()?,
            key: access.key,
            cluster: cluster.clone(),
        })
    }

    pub fn access(&self) -> Access<'_> {
        let mut all = Access::all(&self.cluster.spec).into_iter();
        let own = all.find(|access| access.key == self.key);
        own.unwrap_or_else(|| Access::default_of(&self.cluster.spec))
    }

    /// `None` before first contact.
    pub fn id(&self) -> Option<SiteId> {
        self.access().site(&self.cluster).ok()
    }

    /// Names the site and the identity in a record that has yet to be stored.
    pub fn claim(&self, record: &mut Record) {
        record.site.clone_from(&self.key);
        record.identity = self.identity.as_ref().map(|identity| identity.name_any());
    }

    pub async fn connect(&self, ctx: &Context) -> Result<Arc<Connection>, Problem> {
        ctx.connect(&self.cluster, &self.access()).await
    }

    /// `None` until the first poll has ended.
    pub async fn link(&self, ctx: &Context) -> Result<Option<Link>, Problem> {
        let connection = self.connect(ctx).await?;
        let inventory = connection.inventory().transpose()?;
        Ok(inventory.map(|inventory| Link {
            proxmox_cluster: self.cluster.clone(),
            connection,
            inventory,
        }))
    }
}

/// A site that answers.
pub(crate) struct Link {
    pub proxmox_cluster: Arc<ProxmoxCluster>,
    pub connection: Arc<Connection>,
    pub inventory: Arc<Inventory>,
}
