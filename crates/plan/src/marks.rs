//! What a VM says about whose it is: its SMBIOS UUID, capve's block in its notes, and its tags.
//!
//! The block is one `capve-id:` line and a list below it. The rest of the notes is other people's.

use std::fmt;
use std::net::IpAddr;
use std::ops::Range;

use capve_proxmox_types::{VmConfig, VmId};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use crate::identity::is_derived;

/// Makes capve's VMs findable in the inventory, which shows no notes. It proves nothing.
pub const TAG: &str = "capve";

const ID: &str = "capve-id:";
const ITEM: &str = "- capve-";
/// Proxmox's limit on notes, in characters.
const MAX_NOTES: usize = 8192;

/// The object that a VM was made for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Owner {
    pub kind: OwnerKind,
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OwnerKind {
    Machine,
    Image,
    WarmPool,
}

impl Owner {
    pub fn new(kind: OwnerKind, namespace: &str, name: &str) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
        }
    }
}

impl OwnerKind {
    fn key(self) -> &'static str {
        match self {
            Self::Machine => "machine",
            Self::Image => "image",
            Self::WarmPool => "warm-pool",
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the {} {}/{}",
            self.kind.key(),
            self.namespace,
            self.name
        )
    }
}

/// capve's block in a VM's notes. Releases before 0.11 wrote only the `id`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notes {
    pub id: Uuid,
    /// The VMID that the block was written at. A clone or a restored backup has another.
    pub vmid: Option<VmId>,
    pub owner: Option<Owner>,
    pub cluster: Option<String>,
    pub role: Option<String>,
    /// The static addresses in the guest's seed.
    pub addresses: Vec<IpAddr>,
    /// The guest has run with its seed.
    pub started: bool,
}

impl Notes {
    /// The last block in `text`. Items that cannot be read count as absent.
    pub fn read(text: &str) -> Option<Self> {
        let (id, place) = find_block(text)?;
        let block = text.get(place)?;
        let item = |key: &str| {
            block.lines().find_map(|line| {
                let (name, value) = line.trim().strip_prefix(ITEM)?.split_once(':')?;
                (name == key).then(|| value.trim())
            })
        };
        let owner = [OwnerKind::Machine, OwnerKind::Image, OwnerKind::WarmPool]
            .into_iter()
            .find_map(|kind| Some(Owner::new(kind, item("namespace")?, item(kind.key())?)));
        let addresses = item("addresses").unwrap_or_default().split_whitespace();
        Some(Self {
            id,
            vmid: item("vmid").and_then(|vmid| vmid.parse().ok()),
            owner,
            cluster: item("cluster").map(String::from),
            role: item("role").map(String::from),
            addresses: addresses.filter_map(|text| text.parse().ok()).collect(),
            started: item("started") == Some("yes"),
        })
    }

    /// The block for a message, which has no line breaks: each line stands in backticks.
    pub(crate) fn quoted_lines(&self) -> String {
        format!("`{}`", self.to_string().replace('\n', "`, `"))
    }

    /// `text` with this block in place of the one that it has, or after it. If that would be too
    /// long for Proxmox, the text before the block is cut.
    pub fn written_into(&self, text: &str) -> String {
        let block = self.to_string();
        let (before, after) = match find_block(text) {
            Some((_, place)) => (text.get(..place.start), text.get(place.end..)),
            None => (Some(text), None),
        };
        let after = match after.unwrap_or_default().trim_end() {
            rest if rest.is_empty() || rest.starts_with(['\r', '\n']) => rest.to_owned(),
            // It stood on the block's last line, and must not become part of an item.
            rest => format!("\n\n{}", rest.trim_start()),
        };
        let room = MAX_NOTES.saturating_sub(block.chars().count() + after.chars().count() + 2);
        let before: String = before.unwrap_or_default().chars().take(room).collect();
        match before.trim_end() {
            "" => format!("{block}{after}"),
            before => format!("{before}\n\n{block}{after}"),
        }
    }

    /// The notes of a new VM: the user's text, which cannot pass for a block, and this block.
    pub fn after(&self, text: Option<&str>) -> String {
        self.written_into(&users_text(text))
    }
}

impl fmt::Display for Notes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self.addresses.iter().map(IpAddr::to_string).collect();
        let owner = self.owner.as_ref();
        let items = [
            self.vmid.map(|vmid| ("vmid", vmid.to_string())),
            owner.map(|owner| ("namespace", owner.namespace.clone())),
            self.cluster.clone().map(|name| ("cluster", name)),
            owner.map(|owner| (owner.kind.key(), owner.name.clone())),
            self.role.clone().map(|role| ("role", role)),
            (!addresses.is_empty()).then(|| ("addresses", addresses.join(" "))),
            self.started.then(|| ("started", "yes".into())),
        ];
        write!(f, "{ID} {}", self.id)?;
        items.into_iter().flatten().try_for_each(|(key, value)| {
            // A cluster's name comes from a field that may hold any text.
            let value = value.replace(char::is_control, " ").replace(ID, "");
            write!(f, "\n{ITEM}{key}: {}", value.trim())
        })
    }
}

/// A manifest's description as it stands in the notes, where it cannot pass for a block.
pub(crate) fn users_text(text: Option<&str>) -> String {
    text.unwrap_or_default().replace(ID, "capve-id :")
}

/// The notes above the block, and the rest.
pub(crate) fn split_at_block(text: &str) -> (&str, &str) {
    let halves = find_block(text).and_then(|(_, place)| text.split_at_checked(place.start));
    halves.unwrap_or((text, ""))
}

/// The UUID of the last block, and where the block is.
fn find_block(text: &str) -> Option<(Uuid, Range<usize>)> {
    text.rmatch_indices(ID).find_map(|(start, _)| {
        let value = text.get(start + ID.len()..)?.strip_prefix(' ')?;
        let (id, rest) = value.split_at_checked(Hyphenated::LENGTH)?;
        let mut end = text.len() - rest.len();
        let mut lines = rest.split_inclusive('\n');
        let mut position = end + lines.next().map_or(0, str::len);
        for line in lines.take_while(|line| line.trim_start().starts_with(ITEM)) {
            end = position + line.trim_end().len();
            position += line.len();
        }
        Some((id.parse().ok()?, start..end))
    })
}

/// The marks in one VM's config.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Marks {
    pub smbios: Option<Uuid>,
    pub notes: Option<Notes>,
    /// It has a tag that CAPMOX gives its VMs.
    pub from_capmox: bool,
}

impl Marks {
    pub fn of(config: &VmConfig) -> Self {
        let is_capmox = |tag: &str| tag == "go-proxmox+cloud-init" || tag.starts_with("ip_net");
        Self {
            smbios: config.smbios_uuid(),
            notes: config.description().and_then(Notes::read),
            from_capmox: config.tags().iter().any(is_capmox),
        }
    }

    /// The identity that capve gave the VM. A derived SMBIOS UUID outranks notes, which get pasted.
    pub fn id(&self) -> Option<Uuid> {
        let derived = self.smbios.filter(|uuid| is_derived(*uuid));
        derived.or(self.notes.as_ref().map(|notes| notes.id))
    }

    /// Whether the VM carries `uuid`. Either mark will do, so an admin may edit the notes.
    pub fn carries(&self, uuid: Uuid) -> bool {
        self.smbios == Some(uuid) || self.id() == Some(uuid)
    }

    /// The block that was written for `uuid`.
    pub fn notes_of(&self, uuid: Uuid) -> Option<&Notes> {
        self.notes.as_ref().filter(|notes| notes.id == uuid)
    }

    /// Whether capve or CAPMOX made this VM, or the one that it is a copy of. Ask a config whether
    /// it is a template first: an image's templates have these marks too.
    pub fn is_machine(&self) -> bool {
        self.id().is_some() || self.from_capmox
    }
}
