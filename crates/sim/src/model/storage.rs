//! Storages and their volumes: where they are, what they are named, and their space.

use std::collections::BTreeMap;

use super::{World, new_uuid};
use crate::config::GIB;
use crate::error::{ensure, error};
use crate::grammar::Drive;
use crate::{Result, Storage, StorageKind, Volume};

const CLOUDINIT_SIZE: u64 = 4 << 20;

/// A disk to allocate.
#[derive(Clone, Debug, Default)]
pub struct NewDisk {
    pub vmid: u32,
    pub storage: String,
    pub size: u64,
    /// Used only where the storage holds files.
    pub format: Option<String>,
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

    pub fn check_space(&self, host: &str, storage: &str, size: u64) -> Result<()> {
        let (total, used) = self.space(host, self.storage_on(host, storage)?);
        ensure!(
            size <= total - used,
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

    /// Makes a disk under the first free name, and returns its ID.
    pub fn allocate(&mut self, host: &str, disk: &NewDisk, task: Option<usize>) -> Result<String> {
        let (vmid, name) = (disk.vmid, &disk.storage);
        let storage = self.storage_on(host, name)?;
        ensure!(
            storage.content.contains("images"),
            "storage '{name}' does not support vm images"
        );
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
            let format = if disk.base.is_some() {
                Some("qcow2")
            } else {
                disk.format.as_deref()
            };
            file = format!("{vmid}/{file}.{}", format.unwrap_or("raw"));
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
