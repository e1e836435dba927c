//! Answers the planner's queries about what is on a storage. These reads can be slow, and can fail
//! for good.

use std::collections::BTreeSet;

use capve_plan::{HostVolume, OwnerKind};
use capve_proxmox::{
    Content, Error, ErrorKind, NodeName, StorageId, TaskFilter, TaskSource, VmId, VolumeId,
    unfreed_volumes,
};

use super::{Driver, RecordStore};

/// A destroy that left a disk is among the latest at its VMID.
const RECENT_DESTROYS: u32 = 3;

impl<S: RecordStore> Driver<'_, S> {
    pub(super) async fn unfreed(
        &self,
        host: &NodeName,
        vmid: VmId,
    ) -> Result<Vec<VolumeId>, Error> {
        let client = &self.setting.connection.client;
        let filter = TaskFilter {
            source: TaskSource::All,
            kind: Some("qmdestroy".into()),
            vmid: Some(vmid),
            limit: RECENT_DESTROYS,
            ..TaskFilter::default()
        };
        let found = async {
            let mut unfreed = Vec::new();
            for task in client.node_tasks(host, &filter).await? {
                unfreed.extend(unfreed_volumes(
                    &client.task_log(&task.upid, 0, 0).await?.lines,
                ));
            }
            Ok(unfreed)
        };
        self.unless_gone(host, found.await)
    }

    /// Those of `volumes` that Proxmox attributes to the record's VMID.
    pub(super) async fn disks(
        &self,
        volumes: &BTreeSet<HostVolume>,
    ) -> Result<BTreeSet<HostVolume>, Error> {
        let (connection, inventory) = (self.setting.connection, &self.inventory);
        let storages: BTreeSet<_> = (volumes.iter())
            .map(|disk| (inventory.way_to(disk), disk.volume.storage()))
            .collect();
        let mut listed = Vec::new();
        for ((host, storage), vmid) in storages.into_iter().zip(self.record().vmid.iter().cycle()) {
            let content = connection.disks_of(*vmid, &host, storage, inventory).await;
            listed.extend(self.unless_gone(&host, content)?);
        }
        let is_listed = |disk: &&HostVolume| listed.iter().any(|volume| disk.is(volume));
        Ok(volumes.iter().filter(is_listed).cloned().collect())
    }

    pub(super) async fn files(
        &self,
        storages: &BTreeSet<(NodeName, StorageId)>,
    ) -> Result<BTreeSet<HostVolume>, Error> {
        let client = &self.setting.connection.client;
        let content = match self.record().owner().kind {
            OwnerKind::Image => Content::Import,
            _ => Content::Iso,
        };
        let mut files = BTreeSet::new();
        for (host, storage) in storages {
            let listed = client
                .storage_content(host, storage, Some(content), None)
                .await;
            let listed = self.unless_gone(host, listed)?.into_iter();
            files.extend(listed.map(|file| HostVolume {
                host: host.clone(),
                volume: file.id,
            }));
        }
        Ok(files)
    }

    /// A storage or host that has left the cluster holds nothing that could be reached.
    fn unless_gone<T>(
        &self,
        host: &NodeName,
        listed: Result<Vec<T>, Error>,
    ) -> Result<Vec<T>, Error> {
        listed.or_else(|error| {
            self.setting.connection.note_trouble(host, &error);
            match error.kind() {
                ErrorKind::UnknownStorage | ErrorKind::UnknownNode => Ok(Vec::new()),
                _ => Err(error),
            }
        })
    }
}
