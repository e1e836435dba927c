//! The value of `smbios1`. Proxmox replaces it whole, so an edit keeps every other field.

use std::str::FromStr;

use uuid::Uuid;

use super::{
    InvalidValue, PropertyString, display,
    grammar::{self, Rule},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Smbios(PropertyString);

impl Smbios {
    pub fn uuid(&self) -> Option<Uuid> {
        self.0.get("uuid")?.parse().ok()
    }

    pub fn set_uuid(&mut self, uuid: Uuid) {
        self.0.put("uuid", uuid.to_string());
    }

    /// A field as it is stored, which is in base64 when the field `base64` is set.
    pub fn get(&self, field: &str) -> Option<&str> {
        self.0.get(field)
    }

    pub(super) fn check(&self) -> Result<(), InvalidValue> {
        let text = self.to_string();
        if text.len() > 512 {
            let problem = "use at most 512 characters";
            return Err(InvalidValue::new("smbios1", &text, problem));
        }
        grammar::check_options(&self.0, rule)
    }
}

fn rule(field: &str) -> Option<Rule> {
    let is_uuid = |text: &str| text.len() == 36 && text.parse::<Uuid>().is_ok();
    let is_base64 = |text: &str| {
        let digits = text.trim_end_matches('=');
        text.len() - digits.len() <= 2 && grammar::is_word(digits, "+/")
    };
    Some(match field {
        "uuid" => Rule::Text(is_uuid, "a UUID with hyphens"),
        "base64" => Rule::Boolean,
        "family" | "manufacturer" | "product" | "serial" | "sku" | "version" => {
            Rule::Text(is_base64, "base64")
        }
        _ => return None,
    })
}

impl FromStr for Smbios {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        PropertyString::parse(text, None).map(Self)
    }
}

display!(Smbios, |smbios, f| write!(f, "{}", smbios.0));
