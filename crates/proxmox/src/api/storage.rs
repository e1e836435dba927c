//! Storages and their volumes. Every file that is put there travels with a checksum, since Proxmox
//! can corrupt an upload without noticing.

use std::collections::BTreeSet;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use url::Url;

use super::{resources::read_bytes, words};
use crate::{
    Client, Error, InvalidValue, NodeName, Result, StorageId, Upid, VmId, VolumeId,
    client::{
        reply::{Json, Parsed},
        request::{Request, path},
    },
    value::grammar,
};

words!(
    /// A kind of volume.
    Content, "content type", { Images = "images", Iso = "iso", Import = "import" }
);

words!(ChecksumAlgorithm, "checksum algorithm", {
    Md5 = "md5",
    Sha1 = "sha1",
    Sha224 = "sha224",
    Sha256 = "sha256",
    Sha384 = "sha384",
    Sha512 = "sha512",
});

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checksum {
    algorithm: ChecksumAlgorithm,
    hex: String,
}

impl Checksum {
    pub fn new(algorithm: ChecksumAlgorithm, hex: &str) -> Result<Self, InvalidValue> {
        let digits = match algorithm {
            ChecksumAlgorithm::Md5 => 32,
            ChecksumAlgorithm::Sha1 => 40,
            ChecksumAlgorithm::Sha224 => 56,
            ChecksumAlgorithm::Sha256 => 64,
            ChecksumAlgorithm::Sha384 => 96,
            ChecksumAlgorithm::Sha512 => 128,
        };
        let hex = hex.trim().to_ascii_lowercase();
        if hex.len() != digits || !hex.bytes().all(|b| b.is_ascii_hexdigit()) {
            let problem = format!("a {algorithm} checksum has {digits} hex digits");
            return Err(InvalidValue::new("checksum", &hex, problem));
        }
        Ok(Self { algorithm, hex })
    }
}

/// A file for a host to fetch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DownloadRequest {
    pub node: NodeName,
    pub storage: StorageId,
    /// `Import` for a disk image, or `Iso`.
    pub content: Content,
    /// Its ending tells Proxmox the format.
    pub file_name: String,
    pub url: String,
    pub checksum: Checksum,
}

impl DownloadRequest {
    /// The volume that the download makes, or why Proxmox would refuse it.
    pub fn volume(&self) -> Result<VolumeId, InvalidValue> {
        let is_web = self.url.starts_with("https://") || self.url.starts_with("http://");
        if !is_web || self.url.contains(char::is_whitespace) || Url::parse(&self.url).is_err() {
            let problem = "give an http or https URL";
            return Err(InvalidValue::new("url", &self.url, problem));
        }
        let (storage, name) = (self.storage.clone(), &self.file_name);
        let format = name.rsplit_once('.').map(|(_, format)| format);
        match (self.content, format) {
            (Content::Iso, _) => VolumeId::iso(storage, name),
            (Content::Import, Some("qcow2" | "raw" | "vmdk" | "ova"))
                if grammar::is_file_name(name) =>
            {
                VolumeId::new(storage, &format!("import/{name}"))
            }
            (Content::Import, _) => {
                let problem = "use letters, digits and - _ . ending in .qcow2, .raw, .vmdk or .ova";
                Err(InvalidValue::new("file name", name, problem))
            }
            (Content::Images, _) => {
                let problem = "download as import or iso";
                Err(InvalidValue::new("content type", "images", problem))
            }
        }
    }
}

/// A storage as one host sees it now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeStorage {
    pub storage: StorageId,
    /// Such as `lvmthin` or `rbd`.
    pub plugintype: String,
    pub content: BTreeSet<String>,
    pub enabled: bool,
    pub active: bool,
    pub shared: bool,
    /// In bytes, as is `avail`.
    pub total: u64,
    pub avail: u64,
}

impl NodeStorage {
    pub fn holds(&self, content: Content) -> bool {
        self.content.contains(content.as_str())
    }

    fn read(row: Json<'_>) -> Parsed<Self> {
        Ok(Self {
            storage: row.required("storage")?,
            plugintype: row.or_default("type")?,
            content: row.words("content")?,
            enabled: row.flag("enabled")?,
            active: row.flag("active")?,
            shared: row.flag("shared")?,
            total: read_bytes(row, "total")?,
            avail: read_bytes(row, "avail")?,
        })
    }
}

/// A listed file may still be incomplete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volume {
    pub id: VolumeId,
    pub format: String,
    /// In bytes.
    pub size: u64,
    pub vmid: Option<VmId>,
}

impl Volume {
    fn read(row: Json<'_>) -> Parsed<Self> {
        Ok(Self {
            id: row.required("volid")?,
            format: row.or_default("format")?,
            size: read_bytes(row, "size")?,
            // Shared images are often filed under a number that no guest can have, such as 0.
            vmid: (row.optional::<u64>("vmid")?).and_then(|id| id.try_into().ok()),
        })
    }
}

impl Client {
    pub async fn node_storages(&self, node: &NodeName) -> Result<Vec<NodeStorage>> {
        let request = Request::get("node_storages", path!["nodes", node, "storage"]);
        self.call(request, |r| r.data().rows(NodeStorage::read))
            .await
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
        self.call(request, |r| r.data().rows(Volume::read)).await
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
            .with("checksum-algorithm", download.checksum.algorithm)
            .with("checksum", &download.checksum.hex);
        self.begin(request).await
    }

    /// Deletes the volume even while a VM has it attached. A missing file is no failure.
    pub async fn delete_volume(&self, node: &NodeName, volume: &VolumeId) -> Result<Upid> {
        let storage = volume.storage();
        let mut path = path!["nodes", node, "storage", storage, "content"];
        // Proxmox takes the rest of the path as the volume, and some proxies refuse `%2F`.
        path.extend(volume.to_string().split('/').map(str::to_owned));
        self.begin(Request::delete("delete_volume", path)).await
    }
}
