//! Answers the planner's questions about what is on a storage. These reads can be slow and can fail
//! for good, so they back off as actions do, and the planner learns when they have been given up.

use std::collections::BTreeSet;

use capve_plan::{ActionKind, HostVolume, OwnerKind};
use capve_proxmox::{
    Content, Error, ErrorKind, NodeName, StorageId, TaskFilter, TaskSource, VmId, unfreed_volumes,
};

use super::{Driver, Keeper, Pause};

/// A destroy that left a disk is among the latest at its VMID.
const RECENT_DESTROYS: u32 = 3;

impl<K: Keeper> Driver<'_, K> {
    pub(super) async fn list_disks(&mut self, volumes: BTreeSet<HostVolume>) -> Result<(), Pause> {
        self.may_list(ActionKind::ListDisks)?;
        // Machines that wait for a slow storage must leave the connection to the others.
        self.turn = None;
        let found = self.disks(volumes).await;
        self.seen.volumes = self.counted(ActionKind::ListDisks, found);
        self.seen.vm = None;
        Ok(())
    }

    pub(super) async fn list_files(
        &mut self,
        storages: BTreeSet<(NodeName, StorageId)>,
    ) -> Result<(), Pause> {
        self.may_list(ActionKind::ListSeeds)?;
        let found = self.files(storages).await;
        self.seen.files = self.counted(ActionKind::ListSeeds, found);
        Ok(())
    }

    pub(super) async fn read_unfreed(&mut self, host: &NodeName, vmid: VmId) -> Result<(), Pause> {
        self.may_list(ActionKind::ListUnfreed)?;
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
        let found = found.await;
        let found = self.unless_gone(host, found);
        self.seen.unfreed = self.counted(ActionKind::ListUnfreed, found);
        Ok(())
    }

    fn may_list(&self, kind: ActionKind) -> Result<(), Pause> {
        let pause = (self.memory).pause_before(self.setting.connection.clock, kind);
        pause.map_or(Ok(()), |wait| Err(Pause::Wait(wait)))
    }

    fn counted<T>(&mut self, kind: ActionKind, found: Result<T, Error>) -> Option<T> {
        match &found {
            Ok(_) => self.memory.listed(kind),
            Err(error) => (self.memory).failed(self.setting.connection.clock, kind, error, false),
        }
        found.ok()
    }

    /// Those of `volumes` that Proxmox attributes to the record's VMID.
    async fn disks(&self, volumes: BTreeSet<HostVolume>) -> Result<BTreeSet<HostVolume>, Error> {
        let (connection, inventory) = (self.setting.connection, &self.inventory);
        let storages: BTreeSet<_> = (volumes.iter())
            .map(|disk| (inventory.way_to(disk), disk.volume.storage()))
            .collect();
        let mut listed = Vec::new();
        for ((host, storage), vmid) in storages.into_iter().zip(self.record.vmid.iter().cycle()) {
            let content = connection.disks_of(*vmid, &host, storage, inventory).await;
            listed.extend(self.unless_gone(&host, content)?);
        }
        let is_listed = |disk: &&HostVolume| listed.iter().any(|volume| disk.is(volume));
        Ok(volumes.iter().filter(is_listed).cloned().collect())
    }

    async fn files(
        &self,
        storages: BTreeSet<(NodeName, StorageId)>,
    ) -> Result<BTreeSet<HostVolume>, Error> {
        let client = &self.setting.connection.client;
        let content = match self.record.owner().kind {
            OwnerKind::Image => Content::Import,
            _ => Content::Iso,
        };
        let mut files = BTreeSet::new();
        for (host, storage) in storages {
            let listed = client
                .storage_content(&host, &storage, Some(content), None)
                .await;
            let listed = self.unless_gone(&host, listed)?.into_iter();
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
