//! The config keys that hold drives.

use std::str::FromStr;

use super::{InvalidValue, display, grammar, serde_as_text, words};

words!(
    /// A kind of drive key. The order is the one in which Proxmox scans drives.
    Bus, "bus", {
        Ide = "ide",
        Scsi = "scsi",
        Virtio = "virtio",
        Sata = "sata",
        EfiDisk = "efidisk",
        TpmState = "tpmstate",
        Unused = "unused",
    }
);

impl Bus {
    pub const ALL: [Self; 7] = [
        Self::Ide,
        Self::Scsi,
        Self::Virtio,
        Self::Sata,
        Self::EfiDisk,
        Self::TpmState,
        Self::Unused,
    ];

    /// How many slots the bus has.
    pub const fn capacity(self) -> u16 {
        match self {
            Self::Ide => 4,
            Self::Scsi => 31,
            Self::Virtio => 16,
            Self::Sata => 6,
            Self::EfiDisk | Self::TpmState => 1,
            Self::Unused => 256,
        }
    }

    pub fn slots(self) -> impl DoubleEndedIterator<Item = Slot> {
        (0..self.capacity()).map(move |index| Slot { bus: self, index })
    }

    pub const fn is_bootable(self) -> bool {
        matches!(self, Self::Ide | Self::Scsi | Self::Virtio | Self::Sata)
    }
}

/// A drive key such as `scsi0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    bus: Bus,
    index: u16,
}

impl Slot {
    pub fn new(bus: Bus, index: u16) -> Result<Self, InvalidValue> {
        format!("{bus}{index}").parse()
    }

    /// `None` for a config key that holds no drive.
    pub(super) fn of_key(key: &str) -> Option<Self> {
        Bus::ALL.into_iter().find_map(|bus| {
            let index = grammar::index(key, bus.as_str(), bus.capacity())?;
            Some(Self { bus, index })
        })
    }

    pub const fn bus(self) -> Bus {
        self.bus
    }

    pub const fn index(self) -> u16 {
        self.index
    }

    /// Whether the slot may stand in a boot order.
    pub const fn is_bootable(self) -> bool {
        self.bus.is_bootable()
    }
}

impl FromStr for Slot {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let problem = "use ide0-3, sata0-5, scsi0-30, virtio0-15, efidisk0 or tpmstate0";
        Self::of_key(text).ok_or_else(|| InvalidValue::new("drive slot", text, problem))
    }
}

display!(Slot, |slot, f| write!(f, "{}{}", slot.bus, slot.index));

serde_as_text!(Slot);
