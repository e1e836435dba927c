//! Storages and their volumes. Every file that is put there travels with a checksum, since Proxmox
//! can corrupt an upload without noticing.

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::{
    ChecksumAlgorithm, Client, Content, DownloadRequest, Error, NodeName, NodeStorage, Result,
    StorageId, Upid, VmId, Volume, VolumeId,
    client::{FromJson, Json, Parsed, Request, path},
};

impl FromJson for NodeStorage {
    fn read(row: Json<'_>) -> Parsed<Self> {
        Ok(Self {
            storage: row.required("storage")?,
            plugintype: row.or_default("type")?,
            content: row.words("content")?,
            enabled: row.flag("enabled")?,
            active: row.flag("active")?,
            shared: row.flag("shared")?,
            total: row.bytes("total")?,
            avail: row.bytes("avail")?,
        })
    }
}

impl FromJson for Volume {
    fn read(row: Json<'_>) -> Parsed<Self> {
        Ok(Self {
            id: row.required("volid")?,
            format: row.or_default("format")?,
            size: row.bytes("size")?,
            // Shared images are often filed under a number that no guest can have, such as 0.
            vmid: (row.optional::<u64>("vmid")?).and_then(|id| id.try_into().ok()),
        })
    }
}

impl Client {
    pub async fn node_storages(&self, node: &NodeName) -> Result<Vec<NodeStorage>> {
        let request = Request::get("node_storages", path!["nodes", node, "storage"]);
        self.fetch(request).await
    }

    /// Volumes that the token may not use are left out without notice.
    pub async fn storage_content(
        &self,
        node: &NodeName,
        storage: &StorageId,
        content: Option<Content>,
        vmid: Option<VmId>,
    ) -> Result<Vec<Volume>> {
        let path = path!["nodes", node, "storage", storage, "content"];
        let request = Request::get("storage_content", path)
            .maybe("content", content)
            .maybe("vmid", vmid);
        self.fetch(request).await
    }

    /// Stores [`VolumeId::iso`]`(storage, name)`, replacing any file of that name. It goes to the
    /// endpoint of `node` if there is one. Otherwise it waits for earlier uploads, and its task runs
    /// on another host.
    pub async fn upload_iso(
        &self,
        node: &NodeName,
        storage: &StorageId,
        name: &str,
        bytes: impl Into<Bytes>,
    ) -> Result<Upid> {
        self.upload_shared_iso(node, &[], storage, name, bytes)
            .await
    }

    /// Like [`Self::upload_iso`], where `node` shares the storage with `peers`. The file goes
    /// through whichever of them has an endpoint, which needs no SSH between hosts.
    pub async fn upload_shared_iso(
        &self,
        node: &NodeName,
        peers: &[NodeName],
        storage: &StorageId,
        name: &str,
        bytes: impl Into<Bytes>,
    ) -> Result<Upid> {
        const CALL: &str = "upload_iso";
        VolumeId::iso(storage.clone(), name).map_err(|e| Error::invalid(CALL, &e))?;
        let bytes = bytes.into();
        let checksum = hex::encode(Sha256::digest(&bytes));
        // Proxmox takes the fields in this order only.
        let request = |host: &NodeName| {
            Request::post(CALL, path!["nodes", host, "storage", storage, "upload"])
                .with("content", Content::Iso)
                .with("checksum-algorithm", ChecksumAlgorithm::Sha256)
                .with("checksum", &checksum)
                .file(name, bytes.clone())
        };
        self.upload(node, peers, request).await
    }

    /// Succeeds without fetching if the file is there with the right checksum.
    pub async fn download_url(&self, download: &DownloadRequest) -> Result<Upid> {
        const CALL: &str = "download_url";
        download.volume().map_err(|e| Error::invalid(CALL, &e))?;
        let DownloadRequest { node, storage, .. } = download;
        let path = path!["nodes", node, "storage", storage, "download-url"];
        let request = Request::post(CALL, path)
            .with("content", download.content)
            .with("filename", &download.file_name)
            .with("url", &download.url)
            .with("checksum-algorithm", download.checksum.algorithm())
            .with("checksum", download.checksum.hex());
        self.fetch(request).await
    }

    /// Deletes the volume even while a VM has it attached. A missing file is no failure.
    pub async fn delete_volume(&self, node: &NodeName, volume: &VolumeId) -> Result<Upid> {
        let storage = volume.storage();
        let mut path = path!["nodes", node, "storage", storage, "content"];
        // Proxmox takes the rest of the path as the volume, and some proxies refuse `%2F`.
        path.extend(volume.to_string().split('/').map(str::to_owned));
        self.fetch(Request::delete("delete_volume", path)).await
    }
}
