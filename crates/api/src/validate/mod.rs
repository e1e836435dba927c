//! The checks that a CRD schema cannot make.

pub mod limits;

use std::fmt;

use crate::{ProxmoxClusterSpec, ProxmoxMachineSpec};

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
    let fault = |error: crate::InvalidDuration| Fault {
        path: "spec.abandonAfter".into(),
        message: error.to_string(),
    };
    spec.abandon_after().err().map(fault).into_iter().collect()
}

pub fn machine(spec: &ProxmoxMachineSpec) -> Vec<Fault> {
    let fault = || Fault {
        path: "spec.network.networkDevices".into(),
        message: "list at most 32 devices".into(),
    };
    (spec.network_devices().len() > 32)
        .then(fault)
        .into_iter()
        .collect()
}
