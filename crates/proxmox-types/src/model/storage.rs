//! Storages, their volumes, and files to download to them.

use std::collections::BTreeSet;

use url::Url;

use crate::value::{InvalidValue, NodeName, StorageId, VmId, VolumeId, grammar, words};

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

    pub fn algorithm(&self) -> ChecksumAlgorithm {
        self.algorithm
    }

    pub fn hex(&self) -> &str {
        &self.hex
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
