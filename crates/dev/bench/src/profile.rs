//! The simulated cluster, and the least time that any client could take on it.

use capve_sim::{Config, Timings, VmSpec};
use clap::value_parser;
use serde::Serialize;
use serde_json::{Value, json};

const HOSTS: u16 = 5;
/// The seconds for which an upload to another host holds a worker.
const UPLOAD_SSH: f64 = 1.0;
/// Beyond the VMIDs that a provider is likely to choose.
const FIRST_GUEST: u32 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum CloneKind {
    Linked,
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Urls {
    One,
    All,
}

#[derive(Clone, Copy, Debug, Serialize, clap::Args)]
pub struct Profile {
    #[arg(
        long = "profile",
        value_name = "CLONES",
        value_enum,
        default_value = "linked"
    )]
    #[serde(rename = "profile")]
    pub clones: CloneKind,
    /// How long each volume holds the storage lock.
    #[arg(long, value_name = "SECONDS", default_value = "0.2", value_parser = lock_hold)]
    #[serde(rename = "lock_hold_seconds")]
    pub lock_hold: f64,
    /// The hosts whose URLs the credentials list. Seeds are on each host's own storage.
    #[arg(long, value_enum, default_value = "all")]
    pub urls: Urls,
    /// Fill a warm pool of this size before the clock starts.
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = value_parser!(u16).range(..=100))]
    pub warm: u16,
    #[arg(long, value_name = "N", default_value_t = HOSTS, value_parser = value_parser!(u16).range(1..=200))]
    pub hosts: u16,
    /// Running guests that are not the provider's, spread over the hosts.
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub guests: u16,
    /// Allow one more host, whose API hangs from the moment that the clock starts.
    #[arg(long)]
    pub hung_host: bool,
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
    #[cfg(test)]
    pub fn new(clones: CloneKind, lock_hold: f64) -> Self {
        Self {
            clones,
            lock_hold,
            urls: Urls::All,
            warm: 0,
            hosts: HOSTS,
            guests: 0,
            hung_host: false,
        }
    }

    fn timings(self) -> Timings {
        Timings {
            lock_hold: self.lock_hold,
            upload_ssh: UPLOAD_SSH,
            ..Timings::default()
        }
    }

    /// The one that hangs comes last.
    pub fn host_names(self) -> Vec<String> {
        (1..=self.hosts + u16::from(self.hung_host))
            .map(|host| format!("pve{host}"))
            .collect()
    }

    pub fn configure(self, config: Config) -> Config {
        let hosts = self.host_names();
        let mut config = config
            .host_count(hosts.len())
            .timings(self.timings())
            .time_scale(1.0);
        let places = (FIRST_GUEST..)
            .zip(hosts.iter().cycle())
            .take(self.guests.into());
        (config.vms)
            .extend(places.map(|(vmid, host)| VmSpec::new(vmid, host, "local-lvm").running()));
        config
    }

    /// The soonest that `count` machines can run, spread evenly over the hosts.
    ///
    /// Linked clones pass the lock one at a time. Full clones share the bandwidth, so `count` of
    /// them take `count` times as long in any order. Resizing and starting both lock the VM, and so
    /// follow each other. Uploads can overlap the clones, but with one URL those for other hosts
    /// share its workers. Other API calls are taken as free.
    pub fn limit(self, count: u16) -> f64 {
        let (timings, clones) = (self.timings(), f64::from(count.saturating_sub(self.warm)));
        let grown = match self.clones {
            _ if count <= self.warm => 0.0,
            CloneKind::Linked => {
                (clones - 1.0) * timings.lock_hold + timings.linked_clone + timings.resize
            }
            CloneKind::Full => {
                timings.clone_setup
                    + timings.lock_hold
                    + clones * timings.full_copy
                    + timings.resize
            }
        };
        let relayed = match self.urls {
            Urls::One => count - count.div_ceil(self.hosts),
            Urls::All => 0,
        };
        let rounds = usize::from(relayed).div_ceil(timings.api_workers) as f64;
        grown.max(rounds * timings.upload_ssh + timings.upload) + timings.start
    }

    /// The limit of each machine, first to last.
    pub fn limits(self, machines: u16) -> Vec<f64> {
        (1..=machines).map(|count| self.limit(count)).collect()
    }

    pub fn cluster_spec(self) -> Value {
        // This network is set aside for benchmarks.
        json!({
            "allowedNodes": self.host_names(),
            "controlPlaneEndpoint": {"host": "198.18.0.2"},
            "ipv4Config": {
                "addresses": ["198.18.1.0-198.18.63.255"],
                "prefix": 16,
                "gateway": "198.18.0.1",
            },
            "dnsServers": ["198.18.0.1"],
        })
    }

    /// It differs from the template, since CAPMOX never starts a VM that needs no change.
    pub fn machine_spec(self) -> Value {
        json!({
            "full": self.clones == CloneKind::Full,
            "numCores": 4,
            "memoryMiB": 1024,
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
    fn one_url_bounds_the_uploads_and_a_spare_needs_only_its_seed() {
        let one_url = Profile {
            urls: Urls::One,
            ..Profile::new(CloneKind::Linked, 0.2)
        };
        let warm = Profile {
            warm: 10,
            ..Profile::new(CloneKind::Full, 0.2)
        };
        for (profile, machines, seconds) in [
            (one_url, 1, 5.5),
            (one_url, 100, 29.3),
            (warm, 10, 2.3),
            (warm, 11, 12.75),
        ] {
            let limit = profile.limit(machines);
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
