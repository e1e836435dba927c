//! A VM's config as Proxmox reports it: text by key, with typed views.
//!
//! Where Proxmox has a default for an absent key, the view gives that default.

use std::{collections::BTreeMap, str::FromStr};

use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::Value;
use uuid::Uuid;

use super::{Boot, Drive, InvalidValue, Nic, PropertyString, Slot, Smbios, Tags, grammar};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VmConfig(BTreeMap<String, String>);

impl VmConfig {
    pub fn from_pairs<K: Into<String>, V: Into<String>>(
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let pairs = pairs.into_iter().map(|(k, v)| (k.into(), v.into()));
        Self(pairs.collect())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(k, v)| (k.as_str(), v.as_str()))
    }

    /// A boolean key; false when absent.
    pub fn flag(&self, key: &str) -> bool {
        self.get(key).and_then(grammar::boolean).unwrap_or(false)
    }

    /// Changes with every write; an update that carries it fails if another came first.
    pub fn digest(&self) -> Option<&str> {
        self.get("digest")
    }

    pub fn lock(&self) -> Option<&str> {
        self.get("lock")
    }

    pub fn name(&self) -> Option<&str> {
        self.get("name")
    }

    /// Without trailing white space, which Proxmox does not keep reliably.
    pub fn description(&self) -> Option<&str> {
        self.get("description").map(str::trim_end)
    }

    pub fn is_template(&self) -> bool {
        self.flag("template")
    }

    pub fn is_protected(&self) -> bool {
        self.flag("protection")
    }

    pub fn tags(&self) -> Tags {
        Tags::read(self.get("tags").unwrap_or_default())
    }

    /// Empty when the key is absent.
    pub fn smbios(&self) -> Smbios {
        self.parsed("smbios1").unwrap_or_default()
    }

    pub fn smbios_uuid(&self) -> Option<Uuid> {
        self.smbios().uuid()
    }

    pub fn memory_mib(&self) -> u64 {
        let current = self.main_option("memory", "current");
        current.and_then(|mib| mib.parse().ok()).unwrap_or(512)
    }

    /// Per socket.
    pub fn cores(&self) -> u32 {
        self.parsed("cores").unwrap_or(1)
    }

    pub fn sockets(&self) -> u32 {
        self.parsed("sockets").unwrap_or(1)
    }

    pub fn agent_enabled(&self) -> bool {
        let enabled = self.main_option("agent", "enabled");
        enabled.is_some_and(|text| grammar::boolean(&text) == Some(true))
    }

    /// All drives, unused ones included, in slot order.
    pub fn drives(&self) -> impl Iterator<Item = (Slot, Drive)> + use<> {
        self.devices(Slot::of_key)
    }

    pub fn drive(&self, slot: Slot) -> Option<Drive> {
        self.parsed(&slot.to_string())
    }

    /// Each card with the `N` of its `netN` key, in that order.
    pub fn nics(&self) -> impl Iterator<Item = (u16, Nic)> + use<> {
        self.devices(nic_index)
    }

    pub fn nic(&self, index: u16) -> Option<Nic> {
        self.parsed(&format!("net{index}"))
    }

    pub fn boot(&self) -> Result<Boot, InvalidValue> {
        self.get("boot").map_or(Ok(Boot::default()), str::parse)
    }

    /// The devices that the VM tries, first to last. A listed device may not exist.
    pub fn boot_order(&self) -> Vec<String> {
        self.boot()
            .map(|boot| boot.effective_order(self))
            .unwrap_or_default()
    }

    /// Whether this is the stub that reserves a VMID at the start of a clone. It has neither the
    /// clone's name nor its description, so it says nothing about whose it is.
    pub fn is_clone_placeholder(&self) -> bool {
        self.lock() == Some("clone")
            && self.description().map(str::trim) == Some("qmclone temporary file")
    }

    fn parsed<T: FromStr>(&self, key: &str) -> Option<T> {
        self.get(key)?.parse().ok()
    }

    fn main_option(&self, key: &str, option: &'static str) -> Option<String> {
        let mut options = PropertyString::parse(self.get(key)?, Some(option)).ok()?;
        options.remove(option)
    }

    fn devices<K: Ord, D: FromStr>(
        &self,
        place: fn(&str) -> Option<K>,
    ) -> std::collections::btree_map::IntoIter<K, D> {
        self.iter()
            .filter_map(|(key, value)| Some((place(key)?, value.parse().ok()?)))
            .collect::<BTreeMap<_, _>>()
            .into_iter()
    }
}

fn nic_index(key: &str) -> Option<u16> {
    grammar::index(key, "net", Nic::CAPACITY)
}

/// A device that cannot be read fails the whole config: it must not look like a free slot.
fn check_readable(key: &str, value: &str) -> Result<(), InvalidValue> {
    if Slot::of_key(key).is_some() {
        value.parse::<Drive>()?;
    } else if nic_index(key).is_some() {
        value.parse::<Nic>()?;
    } else if key == "smbios1" {
        value.parse::<Smbios>()?;
    }
    Ok(())
}

impl<'de> Deserialize<'de> for VmConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut config = BTreeMap::new();
        for (key, value) in BTreeMap::<String, Value>::deserialize(deserializer)? {
            let text = match value {
                Value::Null => continue,
                Value::String(text) => text,
                Value::Bool(flag) => u8::from(flag).to_string(),
                other => other.to_string(),
            };
            check_readable(&key, &text).map_err(|e| D::Error::custom(format!("{key}: {e}")))?;
            config.insert(key, text);
        }
        Ok(Self(config))
    }
}
