//! Lists a storage's disks, one request at a time, and shares each listing among those who wait.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use capve_plan::{HostStorage, Inventory};
use capve_proxmox::{Content, NodeName, Result, StorageId, VmId, Volume, VolumeId};
use parking_lot::Mutex;

use super::Connection;

#[derive(Default)]
pub(super) struct Listings(Mutex<HashMap<HostStorage, Arc<tokio::sync::Mutex<Option<Listing>>>>>);

struct Listing {
    began: Instant,
    filter: Option<VmId>,
    volumes: Result<Vec<Volume>>,
}

impl Connection {
    /// The disks that Proxmox attributes to `vmid`, by a listing that began after this call.
    pub(crate) async fn disks_of(
        &self,
        vmid: VmId,
        host: &NodeName,
        storage: &StorageId,
        inventory: &Inventory,
    ) -> Result<Vec<VolumeId>> {
        let asked = Instant::now();
        // Ceph opens every image whatever the filter. Other storages open only those that match.
        let is_ceph = (inventory.storage(host, storage)).is_some_and(|facts| facts.kind == "rbd");
        let filter = (!is_ceph).then_some(vmid);
        let key = inventory.host_storage(host, storage);
        let latest = self.listings.0.lock().entry(key).or_default().clone();
        let mut latest = latest.lock().await;
        let listing = match latest.take() {
            Some(listing) if listing.began >= asked && listing.filter == filter => listing,
            _ => Listing {
                began: Instant::now(),
                filter,
                volumes: (self.client)
                    .storage_content(host, storage, Some(Content::Images), filter)
                    .await,
            },
        };
        let volumes = latest
            .insert(listing)
            .volumes
            .as_ref()
            .map_err(Clone::clone)?;
        let own = volumes.iter().filter(|volume| volume.vmid == Some(vmid));
        Ok(own.map(|volume| volume.id.clone()).collect())
    }
}
