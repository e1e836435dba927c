//! The value of a `netN` key. The MAC address survives every edit, since Proxmox makes up a new
//! one when it is left out.

use std::{fmt, str::FromStr};

use super::{
    InvalidValue, PropertyString,
    grammar::{self, Rule},
};

const MODEL: &str = "model";
const MAC: &str = "macaddr";
const MODELS: &[&str] = &[
    "virtio",
    "e1000",
    "e1000-82540em",
    "e1000-82544gc",
    "e1000-82545em",
    "e1000e",
    "i82551",
    "i82557b",
    "i82559er",
    "ne2k_isa",
    "ne2k_pci",
    "pcnet",
    "rtl8139",
    "vmxnet3",
];

/// Equality ignores the order of options, the case of the MAC and the spelling of booleans.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nic(PropertyString);

impl Nic {
    /// A VM has `net0` up to, but excluding, this index.
    pub const CAPACITY: u16 = 32;

    /// A card without a MAC address; Proxmox gives it one.
    pub fn new(model: &str) -> Result<Self, InvalidValue> {
        let mut nic = Self(PropertyString::new(Some(MODEL)));
        nic.set_model(model)?;
        Ok(nic)
    }

    pub fn model(&self) -> &str {
        self.get(MODEL).unwrap_or_default()
    }

    pub fn set_model(&mut self, model: &str) -> Result<(), InvalidValue> {
        self.set(MODEL, model)
    }

    /// In upper case.
    pub fn mac(&self) -> Option<&str> {
        self.get(MAC)
    }

    pub fn bridge(&self) -> Option<&str> {
        self.get("bridge")
    }

    pub fn get(&self, option: &str) -> Option<&str> {
        self.0.get(option)
    }

    pub fn flag(&self, option: &str) -> Option<bool> {
        self.0.flag(option)
    }

    pub fn set(&mut self, option: &str, value: impl fmt::Display) -> Result<(), InvalidValue> {
        let value = value.to_string();
        grammar::check_option(option, &value, rule(option))?;
        self.0.set(option, canonical(option, &value))
    }

    /// Removes an option. The model is not one, and stays.
    pub fn remove(&mut self, option: &str) -> Option<String> {
        (option != MODEL).then(|| self.0.remove(option))?
    }

    /// Options that are unknown here pass: they were read from a newer Proxmox.
    pub(super) fn check(&self) -> Result<(), InvalidValue> {
        self.0
            .iter()
            .try_for_each(|(option, value)| rule(option).map_or(Ok(()), |r| r.check(option, value)))
    }
}

fn rule(option: &str) -> Option<Rule> {
    let is_bridge = |text: &str| grammar::is_word(text, "-_.");
    Some(match option {
        MODEL => Rule::OneOf(MODELS),
        MAC => Rule::Text(is_unicast_mac, "a unicast MAC address"),
        "bridge" => Rule::Text(is_bridge, "letters, digits and - _ ."),
        "firewall" | "link_down" => Rule::Boolean,
        "mtu" => Rule::Integer(1, 65520),
        "queues" => Rule::Integer(0, grammar::NIC_QUEUES.into()),
        "tag" => Rule::Integer(1, 4094),
        "rate" => Rule::Text(grammar::is_number, "megabytes per second"),
        "trunks" => Rule::Text(is_vlan_list, "VLANs such as 10;20-29"),
        _ => return None,
    })
}

fn canonical(option: &str, value: &str) -> String {
    match (rule(option), grammar::boolean(value)) {
        (Some(Rule::Boolean), Some(flag)) => u8::from(flag).to_string(),
        _ if option == MAC => value.to_ascii_uppercase(),
        _ => value.to_owned(),
    }
}

fn is_unicast_mac(text: &str) -> bool {
    let is_octet = |octet: &str| octet.len() == 2 && octet.bytes().all(|b| b.is_ascii_hexdigit());
    text.len() == 17
        && text.split(':').all(is_octet)
        && text
            .get(..2)
            .and_then(|first| u8::from_str_radix(first, 16).ok())
            .is_some_and(|first| first & 1 == 0)
}

fn is_vlan_list(text: &str) -> bool {
    text.split(';')
        .all(|range| range.splitn(2, '-').all(grammar::is_digits))
}

impl FromStr for Nic {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let refuse = || InvalidValue::new("NIC", text, "name one model and at most one MAC");
        let mut options = PropertyString::new(Some(MODEL));
        let mut add = |option: &str, value: &str| match options.get(option) {
            Some(_) => Err(refuse()),
            None => options.set(option, canonical(option, value)),
        };
        for (option, value) in PropertyString::parse(text, Some(MODEL))?.iter() {
            if MODELS.contains(&option) {
                add(MODEL, option)?;
                add(MAC, value)?;
            } else {
                add(option, value)?;
            }
        }
        options.get(MODEL).ok_or_else(refuse)?;
        Ok(Self(options))
    }
}

impl fmt::Display for Nic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(mac) = self.mac().filter(|_| MODELS.contains(&self.model())) else {
            return self.0.fmt(f);
        };
        write!(f, "{}={mac}", self.model())?;
        self.0
            .iter()
            .filter(|(option, _)| ![MODEL, MAC].contains(option))
            .try_for_each(|(option, value)| write!(f, ",{option}={value}"))
    }
}
