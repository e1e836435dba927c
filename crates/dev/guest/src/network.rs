//! The bridges that guests plug into. They exist only in the bed's network namespace.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use capve_testbed::{Sandbox, isolation, programs};

/// A bridge, on which the namespace is the gateway.
pub(crate) struct Bridge {
    pub name: &'static str,
    pub gateway4: &'static str,
    pub gateway6: &'static str,
    subnet4: &'static str,
}

pub(crate) const BRIDGES: [Bridge; 2] = [
    Bridge {
        name: "vmbr0",
        gateway4: "192.0.2.1",
        gateway6: "2001:db8::1",
        subnet4: "192.0.2.0/24",
    },
    Bridge {
        name: "vmbr1",
        gateway4: "198.51.100.1",
        gateway6: "2001:db8:1::1",
        subnet4: "198.51.100.0/24",
    },
];

impl Bridge {
    /// Makes the bridge, and returns a script with which QEMU plugs a tap device into it.
    pub fn create(&self, sandbox: &Sandbox) -> Result<PathBuf> {
        ensure!(
            isolation::is_inside(),
            "real guests run only in the bed's network namespace"
        );
        let ip = programs::require("ip", "install iproute2")?;
        let name = self.name;
        for line in [
            format!("link add {name} up type bridge"),
            format!("address add {}/24 dev {name}", self.gateway4),
            format!("address add {}/64 dev {name} nodad", self.gateway6),
            // Every other IPv4 address stays local to the namespace.
            format!("route add {} dev {name} table local", self.subnet4),
        ] {
            let status = Command::new(&ip).args(line.split(' ')).status()?;
            ensure!(status.success(), "`ip {line}` failed");
        }
        let ip = ip.display();
        let script = format!("#!/bin/sh\nexec '{ip}' link set \"$1\" up master {name}\n");
        let path = sandbox.write(&format!("plug-{name}"), script)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o700))?;
        Ok(path)
    }
}
