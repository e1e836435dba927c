//! The options of `cargo xtask live`.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Parser, value_parser};
use ipnet::IpNet;
use url::Url;

use crate::scenarios::SCENARIOS;

/// Proxmox is asked about each VMID of the range before the start.
const MOST_VMIDS: u32 = 1000;

/// Checks capve on a real Proxmox, by making and destroying VMs there.
#[derive(Clone, Debug, Parser)]
#[command(
    bin_name = "cargo xtask live",
    after_help = "Proxmox is named as for the manager: by PROXMOX_URL, PROXMOX_TOKEN and \
                  PROXMOX_SECRET, with PROXMOX_ROOT_CA, PROXMOX_FINGERPRINT or PROXMOX_INSECURE. \
                  CAPVE_BIN names a capve other than the checkout's."
)]
#[non_exhaustive]
pub struct Options {
    /// The template to clone. More scenarios can run if it is on shared storage.
    #[arg(long, value_name = "VMID")]
    pub template: u32,

    /// Unused VMIDs, such as 9100-9139. Nothing outside them is touched.
    #[arg(long, value_name = "FIRST-LAST", value_parser = vmids)]
    pub vmids: RangeInclusive<u32>,

    /// The bridge or SDN vnet for the VMs.
    #[arg(long)]
    pub bridge: String,

    /// Unused addresses on that bridge, such as 192.0.2.10-192.0.2.29.
    #[arg(long, value_name = "FIRST-LAST", value_parser = range::<IpAddr>)]
    pub addresses: RangeInclusive<IpAddr>,

    /// Their gateway and prefix length, such as 192.0.2.1/24.
    #[arg(long, value_name = "ADDRESS/PREFIX")]
    pub gateway: IpNet,

    /// Run only these scenarios [default: all]
    #[arg(long, value_delimiter = ',', value_parser = scenario_names())]
    pub scenario: Vec<String>,

    /// Write each scenario's exchanges with Proxmox and the manager's log here, without secrets.
    #[arg(long, value_name = "DIR")]
    pub record: Option<PathBuf>,

    /// Put VMs only on these hosts, and on the template's [default: all that are online]
    #[arg(long, value_delimiter = ',')]
    pub hosts: Vec<String>,

    /// The resource pool that the VMs join.
    #[arg(long)]
    pub pool: Option<String>,

    /// The storage for seeds [default: capve chooses]
    #[arg(long, value_name = "STORAGE")]
    pub seed_storage: Option<String>,

    /// The storage to migrate disks on [default: the first local one that two hosts have]
    #[arg(long, value_name = "STORAGE")]
    pub local_storage: Option<String>,

    /// The memory of each VM.
    #[arg(long, value_name = "MIB", default_value_t = 512, value_parser = value_parser!(u32).range(16..))]
    pub memory: u32,

    /// A disk image that the hosts can download.
    #[arg(long, value_name = "URL", requires = "image_checksum")]
    pub image_url: Option<Url>,

    /// Its checksum, such as sha256:9f86...
    #[arg(long, value_name = "CHECKSUM", requires = "image_url")]
    pub image_checksum: Option<String>,

    /// A program that stops and starts corosync, called as `PROGRAM stop|start HOST`.
    #[arg(long, value_name = "PROGRAM")]
    pub corosync: Option<PathBuf>,

    /// Trust this PEM file in place of the system's roots.
    #[arg(long, value_name = "FILE")]
    pub proxmox_root_cert_file: Option<PathBuf>,

    /// The time after which a wait fails.
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = value_parser!(u32).range(1..))]
    pub patience: u32,

    /// The speed of a simulated Proxmox.
    #[arg(long, hide = true, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub time_scale: u32,
}

impl Options {
    pub(crate) fn check(&self) -> Result<()> {
        let network = self.gateway.trunc();
        ensure!(
            network.contains(self.addresses.start()) && network.contains(self.addresses.end()),
            "--addresses must lie in {network}, the network of --gateway"
        );
        ensure!(
            !self.addresses.contains(&self.gateway.addr()),
            "--addresses must leave out the gateway"
        );
        ensure!(
            self.memory.is_multiple_of(8),
            "--memory must be a multiple of 8"
        );
        Ok(())
    }

    /// Fails unless the ranges are enough for so many VMs at once.
    pub(crate) fn room_for(&self, count: usize) -> Result<()> {
        let bits = |address: &IpAddr| match address {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => address.to_bits(),
        };
        let addresses = bits(self.addresses.start())..=bits(self.addresses.end());
        ensure!(
            self.vmids.clone().count() >= count && addresses.take(count).count() == count,
            "give at least {count} VMIDs and {count} addresses"
        );
        Ok(())
    }

    pub(crate) fn patience(&self) -> Duration {
        Duration::from_secs(self.patience.into())
    }

    /// The real time in which so many seconds pass for Proxmox.
    pub(crate) fn seconds(&self, seconds: u64) -> Duration {
        Duration::from_secs(seconds) / self.time_scale
    }
}

fn range<T: FromStr + PartialOrd>(text: &str) -> Result<RangeInclusive<T>, String> {
    let end = |text: &str| text.trim().parse().ok();
    let ends = text.split_once('-');
    let range = ends.and_then(|(first, last)| Some(end(first)?..=end(last)?));
    (range.filter(|range| !range.is_empty()))
        .ok_or_else(|| "write FIRST-LAST, with the lower one first".into())
}

fn vmids(text: &str) -> Result<RangeInclusive<u32>, String> {
    let vmids = range::<u32>(text)?;
    if *vmids.start() < 100 || *vmids.end() > 999_999_999 {
        return Err("VMIDs run from 100 to 999999999".into());
    }
    if vmids.end() - vmids.start() >= MOST_VMIDS {
        return Err(format!("give at most {MOST_VMIDS} VMIDs; 40 are plenty"));
    }
    Ok(vmids)
}

fn scenario_names() -> PossibleValuesParser {
    let scenarios = SCENARIOS.iter();
    PossibleValuesParser::new(scenarios.map(|each| PossibleValue::new(each.name).help(each.about)))
}
