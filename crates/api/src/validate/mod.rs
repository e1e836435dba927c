//! The checks that a CRD schema cannot make. All are pure, and report every fault at once.
//!
//! [`cluster`] and [`machine`] find what makes provisioning impossible. The controllers call them
//! too, since the webhook may be off. [`Admit`] is what the webhook asks: those checks, mistakes
//! that the controllers could work around, and what may not change.

mod admit;
mod cluster;
mod failure_domains;
mod identity;
pub mod limits;
mod machine;
mod network;
#[cfg(test)]
mod tests;

use std::{fmt, net::IpAddr};

use capve_proxmox_types::grammar;

pub use self::admit::{Admit, Verdict, admit};
use crate::{ProxmoxClusterSpec, ProxmoxIdentitySpec, ProxmoxMachineSpec, ranges::parse_address};

/// One thing that is wrong with a spec.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The field, such as `spec.ipv4Config.gateway`.
    pub path: String,
    /// What is wrong, and how to fix it.
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.message)
    }
}

pub fn cluster(spec: &ProxmoxClusterSpec) -> Vec<Fault> {
    collect("spec", |at| cluster::check(at, spec))
}

pub fn machine(spec: &ProxmoxMachineSpec) -> Vec<Fault> {
    collect("spec", |at| machine::check(at, spec))
}

pub fn identity(spec: &ProxmoxIdentitySpec) -> Vec<Fault> {
    collect("spec", |at| identity::check(at, spec))
}

fn collect(root: &str, check: impl FnOnce(&mut Field<'_>)) -> Vec<Fault> {
    let mut faults = Vec::new();
    check(&mut Field {
        path: root.into(),
        faults: &mut faults,
    });
    faults
}

/// A place in a spec, where faults can be reported.
struct Field<'a> {
    path: String,
    faults: &'a mut Vec<Fault>,
}

impl Field<'_> {
    fn at(&mut self, path: String) -> Field<'_> {
        let faults = &mut *self.faults;
        Field { path, faults }
    }

    fn child(&mut self, name: &str) -> Field<'_> {
        self.at(format!("{}.{name}", self.path))
    }

    fn fault(&mut self, message: impl Into<String>) {
        self.faults.push(Fault {
            path: self.path.clone(),
            message: message.into(),
        });
    }

    /// Checks each item of a list, unless there are more than `limit`.
    fn each<'t, T>(
        &mut self,
        items: &'t [T],
        limit: usize,
        mut check: impl FnMut(&mut Field<'_>, &'t T),
    ) {
        if items.len() > limit {
            return self.fault(format!("has {} entries: list at most {limit}", items.len()));
        }
        for (index, item) in items.iter().enumerate() {
            check(&mut self.at(format!("{}[{index}]", self.path)), item);
        }
    }

    fn address(&mut self, text: &str) -> Option<IpAddr> {
        let address = parse_address(text);
        if address.is_none() {
            self.fault(format!(
                "{text:?} is not an IP address: write one like 192.0.2.1, without a prefix length"
            ));
        }
        address
    }

    fn dns_servers(&mut self, servers: &[String]) {
        self.child("dnsServers")
            .each(servers, limits::DNS_SERVERS, |at, server| {
                at.address(server);
            });
    }

    /// Refuses what no kind of name in Proxmox may hold. Each kind's own grammar is stricter, and
    /// applies when the name is used.
    fn proxmox_name(&mut self, name: &str) {
        if !grammar::is_word(name, "-_.+/") {
            self.fault(format!("{name:?} is not a name in Proxmox: write one name, of letters, digits and - _ . + /"));
        }
    }

    /// ClusterClass patches write an empty text for "not set".
    fn optional_name(&mut self, field: &str, name: &Option<String>) {
        if let Some(name) = name.as_deref().filter(|name| !name.is_empty()) {
            self.child(field).proxmox_name(name);
        }
    }

    fn hosts(&mut self, hosts: &[String]) {
        self.each(hosts, limits::HOSTS, |at, host| at.proxmox_name(host));
    }
}
