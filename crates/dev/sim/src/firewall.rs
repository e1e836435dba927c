//! Firewall settings, and what an administrator does to them. No packet is ever filtered.

use std::collections::{BTreeMap, BTreeSet};

use crate::Sim;

/// A rule, or an entry of a set: its properties as the API names them.
pub type FirewallEntry = BTreeMap<String, String>;

/// The file `<vmid>.fw`. It belongs to a VMID, whether or not a guest has that.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Firewall {
    pub options: BTreeMap<String, String>,
    /// First to last.
    pub rules: Vec<FirewallEntry>,
    pub sets: BTreeMap<String, IpSet>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IpSet {
    pub comment: Option<String>,
    pub entries: Vec<FirewallEntry>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Firewalls {
    pub is_enabled: bool,
    pub groups: BTreeSet<String>,
    pub guests: BTreeMap<u32, Firewall>,
}

impl Firewalls {
    pub fn of(&self, vmid: u32) -> Firewall {
        self.guests.get(&vmid).cloned().unwrap_or_default()
    }

    /// A clone gets its source's file, in place of any that its VMID had.
    pub fn inherit(&mut self, source: u32, clone: u32) {
        self.guests.insert(clone, self.of(source));
    }
}

impl Sim {
    /// It is off at first, as in a new installation.
    pub fn set_datacenter_firewall(&self, on: bool) {
        self.cluster.world().firewalls.is_enabled = on;
    }

    /// Replaces the datacenter's security groups. Rules that name a missing one stay.
    pub fn set_security_groups(&self, names: &[&str]) {
        self.cluster.world().firewalls.groups =
            names.iter().map(|name| name.to_lowercase()).collect();
    }

    pub fn firewall(&self, vmid: u32) -> Firewall {
        self.cluster.world().firewalls.of(vmid)
    }

    pub fn edit_firewall(&self, vmid: u32, edit: impl FnOnce(&mut Firewall)) {
        edit(
            self.cluster
                .world()
                .firewalls
                .guests
                .entry(vmid)
                .or_default(),
        );
    }
}
