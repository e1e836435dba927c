//! A VM's firewall. It is a file of its own, which a clone inherits and a destroy removes.

use std::collections::{BTreeMap, BTreeSet};

/// What a VM's firewall rests on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DatacenterFirewall {
    /// While it is off, no VM's firewall does anything.
    pub is_enabled: bool,
    pub security_groups: BTreeSet<String>,
}

/// The options that are set, such as `enable` and `policy_in`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FirewallOptions {
    pub values: BTreeMap<String, String>,
    pub digest: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FirewallRule {
    pub position: u32,
    /// The security group that it stands for, if it is no rule of its own.
    pub group: Option<String>,
    pub is_enabled: bool,
    pub comment: Option<String>,
    /// Of all the VM's rules, as read.
    pub digest: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IpSet {
    pub name: String,
    pub comment: Option<String>,
    pub entries: Vec<IpSetEntry>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IpSetEntry {
    /// An address, a CIDR block or an alias.
    pub cidr: String,
    pub comment: Option<String>,
}

/// One write to a VM's firewall. One with a digest fails if what it rests on has changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FirewallEdit {
    SetOptions {
        values: Vec<(&'static str, &'static str)>,
        digest: String,
    },
    /// The rule goes to the top. A repeat adds another.
    AddGroup {
        group: String,
        comment: &'static str,
    },
    /// Puts the rule above the one that is at `before` now, or last if there is none.
    MoveRule {
        position: u32,
        before: u32,
        digest: String,
    },
    RemoveRule {
        position: u32,
        digest: String,
    },
    AddSet {
        name: String,
        comment: &'static str,
    },
    RenameSet {
        from: String,
        to: String,
    },
    /// With its entries.
    RemoveSet {
        name: String,
    },
    AddEntry {
        set: String,
        cidr: String,
        comment: &'static str,
    },
    RemoveEntry {
        set: String,
        cidr: String,
    },
}
