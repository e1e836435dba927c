//! An image's name. It always has a registry, which clusterctl requires, and a tag.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, ensure};
use regex::Regex;

use crate::VERSION;

const GRAMMAR: &str = r"(?x) ^
    ( localhost | [a-z0-9][a-z0-9-]* (\.[a-z0-9-]+)+ | [a-z0-9][a-z0-9.-]* :[0-9]+ )
    ( / [a-z0-9]+ ((\.|__?|-+) [a-z0-9]+)* )+
    : [A-Za-z0-9_] [A-Za-z0-9_.-]{0,127} $";

/// `REGISTRY/NAME:TAG`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference(String);

impl Reference {
    pub fn repository(&self) -> &str {
        self.0.rsplit_once(':').unwrap_or_default().0
    }

    pub fn tag(&self) -> &str {
        self.0.rsplit(':').next().unwrap_or_default()
    }
}

/// A name for an image that is loaded into nodes and never pulled.
impl Default for Reference {
    fn default() -> Self {
        Self(format!("localhost/capve:{VERSION}"))
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(
            Regex::new(GRAMMAR)?.is_match(text),
            "write REGISTRY/NAME:TAG with a lower-case name, as in \
             registry.example.com/capve:{VERSION}"
        );
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_needs_a_registry_and_a_tag() {
        for good in [
            "localhost/capve:v1",
            "localhost:5000/capve:v1",
            "registry.example.com/team-a/capve:v1",
        ] {
            assert_eq!(good.parse::<Reference>().unwrap().tag(), "v1");
        }
        for bad in [
            "",
            "capve:v1",
            "team/capve:v1",
            "localhost:5000/capve",
            "localhost/Capve:v1",
            "localhost/capve@sha256:00",
            "localhost/capve:v1\n",
            "localhost/capve:${TAG}",
        ] {
            assert!(bad.parse::<Reference>().is_err(), "{bad:?}");
        }
    }
}
