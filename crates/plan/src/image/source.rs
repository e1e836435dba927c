//! An image's spec as the requests that download and import it.

use capve_api::{Firmware, ProxmoxImageSpec};
use capve_proxmox_types::{
    Boot, Checksum, ChecksumAlgorithm, ConfigUpdate, Content, DownloadRequest, Drive, InvalidValue,
    Nic, NodeName, PoolId, PropertyString, Smbios, StorageId, VolumeId,
};
use uuid::Uuid;

use crate::hardware::invalid;
use crate::placement::list;
use crate::{Inventory, Problem, Reason, description};

pub const DEFAULT_CPU: &str = "x86-64-v2-AES";
const COMPRESSED: [&str; 7] = ["gz", "xz", "bz2", "zst", "lzo", "zip", "tgz"];

/// The file to download.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    url: String,
    checksum: Checksum,
    format: &'static str,
}

impl Source {
    pub fn of(spec: &ProxmoxImageSpec) -> Result<Self, Problem> {
        Ok(Self {
            url: spec.url.trim().into(),
            format: format(spec)?,
            checksum: checksum(&spec.checksum)?,
        })
    }

    /// Proxmox tells the format by the file's name, so that is ours to give.
    pub fn download(
        &self,
        host: &NodeName,
        storage: &StorageId,
        uuid: Uuid,
    ) -> Result<(DownloadRequest, VolumeId), Problem> {
        let request = DownloadRequest {
            node: host.clone(),
            storage: storage.clone(),
            content: Content::Import,
            file_name: format!("capve-{uuid}.{}", self.format),
            url: self.url.clone(),
            checksum: self.checksum.clone(),
        };
        let volume = request.volume().map_err(invalid("url"))?;
        Ok((request, volume))
    }
}

/// Everything that is wrong with the spec itself.
pub fn faults(spec: &ProxmoxImageSpec) -> Vec<Problem> {
    let stand_in = "import:import/image.qcow2".parse().map_err(invalid("url"));
    let config = stand_in.and_then(|file| template_config(spec, "image", Uuid::nil(), &file));
    let faults = [
        format(spec).err(),
        checksum(&spec.checksum).err(),
        config.err(),
        pool(spec).err(),
    ];
    faults.into_iter().flatten().collect()
}

pub(crate) fn pool(spec: &ProxmoxImageSpec) -> Result<Option<PoolId>, Problem> {
    let pool = spec.pool.as_deref().map(|pool| PoolId::new(pool.trim()));
    pool.transpose().map_err(invalid("pool"))
}

pub(super) fn storage(spec: &ProxmoxImageSpec) -> Result<StorageId, Problem> {
    StorageId::new(spec.storage.trim()).map_err(invalid("storage"))
}

fn format(spec: &ProxmoxImageSpec) -> Result<&'static str, Problem> {
    let url = spec.url.trim().to_lowercase();
    let path = url.split(['?', '#']).next().unwrap_or_default();
    let ending = path.rsplit_once('.').map_or("", |(_, ending)| ending);
    let refuse = |message: String| Err(Problem::new(Reason::InvalidSpec, message));
    match (spec.format, ending) {
        (_, ending) if COMPRESSED.contains(&ending) => refuse(format!(
            "spec.url: Proxmox cannot import a compressed image (.{ending}): give the URL of a plain qcow2, raw or vmdk file"
        )),
        (Some(format), _) => Ok(format.as_str()),
        (None, "qcow2" | "img") => Ok("qcow2"),
        (None, "raw") => Ok("raw"),
        (None, "vmdk") => Ok("vmdk"),
        (None, _) => refuse("spec.format: the URL's ending does not tell the image's format: set it to qcow2, raw or vmdk".into()),
    }
}

fn checksum(text: &str) -> Result<Checksum, Problem> {
    let text = text.trim().to_lowercase();
    let by_length = match text.len() {
        32 => "md5",
        40 => "sha1",
        56 => "sha224",
        96 => "sha384",
        128 => "sha512",
        _ => "sha256",
    };
    let (name, hex) = text.split_once(':').unwrap_or((by_length, &text));
    let algorithm = name.trim().parse::<ChecksumAlgorithm>();
    algorithm
        .and_then(|algorithm| Checksum::new(algorithm, hex.trim()))
        .map_err(invalid("checksum"))
}

/// The storage that holds the download on `host`, once the host is known to be able to take it.
pub fn import_storage(
    spec: &ProxmoxImageSpec,
    inventory: &Inventory,
    host: &NodeName,
) -> Result<StorageId, Problem> {
    let refuse = |why: String| Problem::new(Reason::ImportFailed, why);
    let facts = inventory.hosts.get(host).ok_or_else(|| {
        let known = list(inventory.hosts.keys());
        refuse(format!("there is no host {host}; Proxmox has {known}"))
    })?;
    let with = |content: &'static str, named: Option<&str>| {
        let usable = facts.storages.iter().filter(|(id, storage)| {
            // An ESXi source has the content type import, but takes no download.
            storage.holds(content)
                && storage.kind != "esxi"
                && named.is_none_or(|named| id.as_str() == named.trim())
        });
        let best = usable.min_by_key(|(id, storage)| {
            let is_full = storage.free_gib == Some(0);
            (storage.lacks_for_seeds.len(), is_full, *id)
        });
        let (id, storage) = best.ok_or_else(|| {
            refuse(format!(
                "{host} has no active storage {}with the content type {content}: add that type to one, under Datacenter, Storage",
                named.map(|named| format!("{named} ")).unwrap_or_default()
            ))
        })?;
        if storage.free_gib == Some(0) {
            return Err(refuse(format!(
                "the storage {id} on {host} is full, with less than 1 GiB free: make room"
            )));
        }
        Ok(id.clone())
    };
    with("images", Some(&spec.storage))?;
    with("import", spec.import_storage.as_deref())
}

/// The VM that becomes the template. Like a clone, it carries our marks from its first moment.
pub fn template_config(
    spec: &ProxmoxImageSpec,
    name: &str,
    uuid: Uuid,
    file: &VolumeId,
) -> Result<ConfigUpdate, Problem> {
    let storage = storage(spec)?;
    let build = || -> Result<ConfigUpdate, InvalidValue> {
        let hardware = spec.hardware.clone().unwrap_or_default();
        let mut config = ConfigUpdate::new();
        let mut smbios = Smbios::default();
        smbios.set_uuid(uuid);
        let mut disk = Drive::import(&storage, file);
        disk.set("discard", "on")?;
        disk.set("iothread", 1)?;
        // A directory would keep the source's format, and Proxmox cannot grow a vmdk.
        if file.file_name().ends_with(".vmdk") {
            disk.set("format", "qcow2")?;
        }
        let mut cpu = PropertyString::new(Some("cputype"));
        let model = hardware.cpu_type.as_deref().unwrap_or(DEFAULT_CPU);
        cpu.set("cputype", model)?;
        let notes = description(Some("Kept by capve for a ProxmoxImage."), uuid);

        config.set("name", name)?;
        config.set("description", notes)?;
        config.set("smbios1", smbios)?;
        config.set("ostype", "l26")?;
        config.set("cpu", cpu)?;
        config.set("cores", hardware.num_cores.unwrap_or(2))?;
        config.set("memory", hardware.memory_mib.unwrap_or(2048))?;
        config.set("scsihw", "virtio-scsi-single")?;
        config.set("scsi0", disk)?;
        config.set("boot", Boot::order(["scsi0"])?)?;
        config.set("agent", 1)?;
        // Cloud images write to a serial console, and some fail to boot without one.
        config.set("serial0", "socket")?;
        if let Some(machine) = &hardware.machine {
            let mut options = PropertyString::new(Some("type"));
            options.set("type", machine)?;
            config.set("machine", options)?;
        }
        if let Some(bridge) = &hardware.bridge {
            let mut nic = Nic::new("virtio")?;
            nic.set("bridge", bridge.trim())?;
            config.set("net0", nic)?;
        }
        if hardware.firmware == Some(Firmware::Uefi) {
            let mut variables = Drive::allocate(&storage, 1);
            variables.set("efitype", "4m")?;
            config.set("bios", "ovmf")?;
            config.set("efidisk0", variables)?;
        }
        Ok(config)
    };
    build().map_err(invalid("hardware"))
}
