//! The simulated cluster, and the least time that any client could take on it.

use capve_sim::{Config, Timings};
use serde::Serialize;
use serde_json::{Value, json};

const HOSTS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum CloneKind {
    Linked,
    Full,
}

#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub clones: CloneKind,
    pub timings: Timings,
}

/// Parses `--lock-hold`. A linked clone's time includes one hold, which bounds it.
pub fn lock_hold(text: &str) -> Result<f64, String> {
    let timings = Timings::default();
    let longest = timings.linked_clone - timings.clone_setup;
    let seconds = text.parse().ok();
    seconds
        .filter(|seconds| (0.0..=longest).contains(seconds))
        .ok_or_else(|| format!("give a number of seconds from 0 to {longest}"))
}

impl Profile {
    pub fn new(clones: CloneKind, lock_hold: f64) -> Self {
        let timings = Timings {
            lock_hold,
            // The limit has no term for an upload's way to another host.
            upload_ssh: 0.0,
            ..Timings::default()
        };
        Self { clones, timings }
    }

    pub fn configure(self, config: Config) -> Config {
        config
            .host_count(HOSTS)
            .timings(self.timings)
            .time_scale(1.0)
    }

    /// The soonest that `count` machines can run.
    ///
    /// Linked clones pass the lock one at a time. Full clones share the bandwidth, so `count` of
    /// them take `count` times as long in any order. Resizing and starting both lock the VM, and so
    /// follow each other; the upload can overlap the clone, and API calls are taken as free.
    pub fn limit(self, count: u16) -> f64 {
        let (timings, count) = (self.timings, f64::from(count));
        let cloned = match self.clones {
            CloneKind::Linked => (count - 1.0) * timings.lock_hold + timings.linked_clone,
            CloneKind::Full => timings.clone_setup + timings.lock_hold + count * timings.full_copy,
        };
        cloned + timings.resize + timings.start
    }

    /// The limit of each machine, first to last. One schedule meets them all.
    pub fn limits(self, machines: u16) -> Vec<f64> {
        (1..=machines).map(|count| self.limit(count)).collect()
    }

    pub fn cluster_spec(self) -> Value {
        let hosts: Vec<_> = (1..=HOSTS).map(|host| format!("pve{host}")).collect();
        // This network is set aside for benchmarks.
        json!({
            "allowedNodes": hosts,
            "controlPlaneEndpoint": {"host": "198.18.0.2"},
            "ipv4Config": {
                "addresses": ["198.18.1.0-198.18.63.255"],
                "prefix": 16,
                "gateway": "198.18.0.1",
            },
            "dnsServers": ["198.18.0.1"],
        })
    }

    pub fn machine_spec(self) -> Value {
        json!({
            "full": self.clones == CloneKind::Full,
            "numCores": 2,
            "memoryMiB": 2048,
            "disks": {"bootVolume": {"disk": "scsi0", "sizeGb": 20}},
            "network": {"networkDevices": [{"name": "net0", "bridge": "vmbr0", "defaultIPv4": true}]},
            "checks": {"skipCloudInitStatus": true, "skipQemuGuestAgent": true},
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limits_are_those_in_the_documentation() {
        for (clones, hold, machines, seconds) in [
            (CloneKind::Linked, 0.2, 1, 5.5),
            (CloneKind::Linked, 0.2, 1000, 205.3),
            (CloneKind::Linked, 0.5, 100, 55.0),
            (CloneKind::Full, 0.2, 20, 202.75),
        ] {
            let limit = Profile::new(clones, hold).limit(machines);
            assert!((limit - seconds).abs() < 1e-9, "{limit} for {seconds}");
        }
    }

    #[test]
    fn a_hold_that_fits_no_clone_is_refused() {
        assert_eq!(lock_hold("0.5"), Ok(0.5));
        for text in ["-1", "3", "NaN", "short"] {
            assert!(lock_hold(text).is_err(), "{text}");
        }
    }
}
