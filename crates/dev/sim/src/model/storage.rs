//! Storages and their volumes: where they are, what they are named, and their space.

use std::collections::BTreeMap;

use super::{World, new_uuid};
use crate::config::GIB;
use crate::error::{ensure, error};
use crate::grammar::Drive;
use crate::{Result, Storage, StorageKind, Version, Volume};

const CLOUDINIT_SIZE: u64 = 4 << 20;

/// A disk to allocate.
#[derive(Clone, Debug, Default)]
pub struct NewDisk {
    pub vmid: u32,
    pub storage: String,
    pub size: u64,
    pub format: Option<String>,
    /// Whether a storage that lacks this format may use its own, as it does for a copy.
    pub format_is_hint: bool,
    pub cloudinit: bool,
    pub bootable: bool,
    /// The base volume, for a linked clone.
    pub base: Option<String>,
}

impl NewDisk {
    /// What a drive written `STORAGE:GIB` or `STORAGE:cloudinit` asks for.
    pub fn asked_by(drive: &Drive, vmid: u32) -> Option<Self> {
        let cloudinit = drive.file.ends_with(":cloudinit");
        Some(Self {
            vmid,
            storage: drive.storage()?.into(),
            size: if cloudinit {
                CLOUDINIT_SIZE
            } else {
                drive.new_size()?
            },
            format: drive.options.get("format").cloned(),
            cloudinit,
            ..Self::default()
        })
    }

    /// A copy of a volume, for the same VM on the same storage.
    pub fn like(volume: &Volume) -> Self {
        Self {
            vmid: volume.vmid.unwrap_or_default(),
            storage: volume.storage().into(),
            size: volume.size,
            format: Some(volume.format().into()),
            format_is_hint: true,
            cloudinit: volume.volid.contains("-cloudinit"),
            bootable: volume.bootable,
            base: None,
        }
    }
}

impl Volume {
    pub(crate) fn format(&self) -> &'static str {
        let formats = ["qcow2", "vmdk", "ova"].into_iter();
        let mut named = formats.filter(|format| self.volid.ends_with(&format!(".{format}")));
        named
            .next()
            .unwrap_or(if self.content == "iso" { "iso" } else { "raw" })
    }

    /// The base that a linked clone cannot live without. A thin LVM snapshot needs none.
    pub(crate) fn needed_base(&self) -> Option<&str> {
        self.base
            .as_deref()
            .filter(|base| self.volid.starts_with(base))
    }
}

impl World {
    pub fn storage(&self, name: &str) -> Result<&Storage> {
        self.storages
            .get(name)
            .ok_or_else(|| error!("storage '{name}' does not exist"))
    }

    /// A storage that a host can use.
    pub fn storage_on(&self, host: &str, name: &str) -> Result<&Storage> {
        let storage = self.storage(name)?;
        ensure!(!storage.disabled, "storage '{name}' is disabled");
        ensure!(
            storage.is_on(host),
            "storage '{name}' is not available on node '{host}'"
        );
        Ok(storage)
    }

    pub fn check_online(&self, name: &str) -> Result<()> {
        ensure!(
            !self.silent_storages.contains(name),
            "storage '{name}' is not online"
        );
        Ok(())
    }

    /// How long it takes a host to ask all its storages, or those for some content, for their state.
    pub fn wait_for_storages(&self, host: &str, content: Option<&str>) -> f64 {
        let silent = self
            .silent_storages
            .iter()
            .filter_map(|name| self.storage_on(host, name).ok());
        let asked = silent.filter(|storage| content.is_none_or(|list| storage.holds_any(list)));
        asked.count() as f64 * self.timings.silent_storage
    }

    /// Names one physical storage: `ceph` if it is shared, else `pve1/local-lvm`.
    pub fn place(&self, host: &str, storage: &str) -> String {
        if self.is_shared(storage) {
            storage.into()
        } else {
            format!("{host}/{storage}")
        }
    }

    pub fn is_shared(&self, storage: &str) -> bool {
        self.storages
            .get(storage)
            .is_some_and(|storage| storage.shared)
    }

    pub fn volumes_on(&self, host: &str, storage: &str) -> impl Iterator<Item = &Volume> + use<'_> {
        self.volumes
            .get(&self.place(host, storage))
            .into_iter()
            .flat_map(BTreeMap::values)
    }

    pub fn volume(&self, host: &str, volid: &str) -> Result<&Volume> {
        let (storage, _) = volid
            .split_once(':')
            .ok_or_else(|| error!("unable to parse volume ID '{volid}'"))?;
        self.storage_on(host, storage)?;
        let volumes = self.volumes.get(&self.place(host, storage));
        let volume = volumes.and_then(|volumes| volumes.get(volid));
        volume.ok_or_else(|| error!("volume '{volid}' does not exist"))
    }

    /// Stores a volume, over any of the same ID.
    pub fn put_volume(&mut self, host: &str, mut volume: Volume) {
        volume.host = (!self.is_shared(volume.storage())).then(|| host.into());
        let place = self.place(host, volume.storage());
        self.volumes
            .entry(place)
            .or_default()
            .insert(volume.volid.clone(), volume);
    }

    pub fn remove_volume(&mut self, host: &str, volid: &str) -> Option<Volume> {
        let place = self.place(host, volid.split_once(':')?.0);
        self.volumes.get_mut(&place)?.remove(volid)
    }

    /// Total and used bytes. Linked clones take none; other volumes take their full size.
    pub fn space(&self, host: &str, storage: &Storage) -> (u64, u64) {
        let total = storage.size_gib.saturating_mul(GIB);
        let whole = self
            .volumes_on(host, &storage.name)
            .filter(|volume| volume.base.is_none());
        (
            total,
            whole
                .fold(0u64, |sum, volume| sum.saturating_add(volume.size))
                .min(total),
        )
    }

    /// The bytes that can still be written.
    pub fn available(&self, host: &str, storage: &Storage) -> u64 {
        let (total, used) = self.space(host, storage);
        (total - used).saturating_sub(storage.reserved_gib.saturating_mul(GIB))
    }

    pub fn check_space(&self, host: &str, storage: &str, size: u64) -> Result<()> {
        ensure!(
            size <= self.available(host, self.storage_on(host, storage)?),
            "write to '{storage}' failed: No space left on device"
        );
        Ok(())
    }

    pub fn check_base_unused(&self, host: &str, volid: &str) -> Result<()> {
        let mut neighbours = self.volumes_on(host, volid.split(':').next().unwrap_or_default());
        let used = volid.contains("base-") && neighbours.any(|v| v.needed_base() == Some(volid));
        ensure!(
            !used,
            "base volume '{volid}' is still in use by linked cloned"
        );
        Ok(())
    }

    /// The format that a new disk gets on a storage.
    pub fn format_for<'a>(&self, storage: &Storage, disk: &'a NewDisk) -> Result<&'a str> {
        let (valid, default) = storage.formats();
        let is_file = storage.kind.holds_files();
        match disk.format.as_deref() {
            _ if is_file && disk.base.is_some() => Ok("qcow2"),
            None if is_file && disk.cloudinit => Ok("qcow2"),
            Some(format) if valid.contains(&format) => Ok(format),
            None => Ok(default),
            _ if disk.format_is_hint || storage.kind == StorageKind::Rbd => Ok(default),
            Some("qcow2") if storage.kind == StorageKind::Lvm && self.version == Version::Pve9 => {
                Err(error!(
                    "snapshot-as-volume-chain option need to be enabled to use qcow2 format"
                ))
            }
            Some(format) => Err(error!("unsupported format '{format}'")),
        }
    }

    /// Makes a disk under the first free name, and returns its ID.
    pub fn allocate(&mut self, host: &str, disk: &NewDisk, task: Option<usize>) -> Result<String> {
        let (vmid, name) = (disk.vmid, &disk.storage);
        let storage = self.storage_on(host, name)?;
        ensure!(
            storage.content.contains("images"),
            "storage '{name}' does not support vm images"
        );
        self.check_online(name)?;
        let format = self.format_for(storage, disk)?;
        let own = self
            .volumes_on(host, name)
            .filter(|volume| volume.vmid == Some(vmid));
        let taken: Vec<_> = own.map(|volume| volume.volid.as_str()).collect();
        let is_free = |stem: &String| {
            !taken
                .iter()
                .any(|id| id.ends_with(stem) || id.contains(&format!("{stem}.")))
        };
        let stem = if disk.cloudinit {
            Some(format!("{vmid}-cloudinit")).filter(is_free)
        } else {
            (0..=taken.len())
                .map(|n| format!("{vmid}-disk-{n}"))
                .find(is_free)
        };
        let stem = stem.ok_or_else(|| error!("disk image 'vm-{vmid}-cloudinit' already exists"))?;
        let mut file = format!("vm-{stem}");
        if storage.kind == StorageKind::Drbd && !disk.cloudinit {
            file = format!("pm-{:.8}_{vmid}", new_uuid());
        } else if storage.kind.holds_files() {
            file = format!("{vmid}/{file}.{format}");
        } else if format == "qcow2" {
            file += ".qcow2";
        }
        let volid = match &disk.base {
            Some(base) if storage.kind != StorageKind::LvmThin => format!("{base}/{file}"),
            _ => format!("{name}:{file}"),
        };
        if disk.base.is_none() {
            self.check_space(host, name, disk.size)?;
        }
        let volume = Volume {
            made_by: task,
            ..disk.volume(&volid)
        };
        self.put_volume(host, volume);
        Ok(volid)
    }
}

impl NewDisk {
    pub fn volume(&self, volid: &str) -> Volume {
        Volume {
            volid: volid.into(),
            content: "images",
            vmid: Some(self.vmid),
            size: self.size,
            base: self.base.clone(),
            bootable: self.bootable,
            ..Volume::default()
        }
    }
}
