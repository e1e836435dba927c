//! The figures of a run, and how they are printed.

use anyhow::Result;
use serde::{Serialize, Serializer};

use crate::profile::Profile;

/// A measured value. It is printed with two decimals, since the rest is noise.
#[derive(Clone, Copy, Debug)]
pub struct Figure(pub f64);

impl Serialize for Figure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64((self.0 * 100.0).round() / 100.0)
    }
}

/// A figure is `None` if its part of the scenario did not run.
#[derive(Debug, Serialize)]
pub struct Report {
    pub provider: &'static str,
    #[serde(flatten)]
    pub profile: Profile,
    pub machines: u16,
    pub seconds: Figure,
    pub limit_seconds: Figure,
    pub ratio: Figure,
    pub proxmox_requests_per_machine: Figure,
    pub kube_writes_per_machine: Figure,
    pub peak_rss_mib: Figure,
    pub idle_proxmox_requests_per_minute: Option<usize>,
    pub idle_kube_writes: Option<usize>,
    pub median_seconds: Figure,
    pub least_median_seconds: Figure,
    pub cpu_seconds: Figure,
    pub delete_seconds: Option<Figure>,
    pub restart_seconds: Option<Figure>,
    pub lock_timeouts: u64,
    pub uploads_cut_off: usize,
    /// When each machine was provisioned, first to last.
    #[serde(skip)]
    pub times: Vec<f64>,
}

pub const CAPVE: &str = "capve";
pub const PEER: &str = "peer";

/// The time that each provider adds to the limit, as a mean over the rounds.
#[derive(Serialize)]
pub struct Comparison {
    capve_added_seconds: Figure,
    peer_added_seconds: Figure,
    added_ratio: Figure,
}

impl Comparison {
    pub fn of(reports: &[Report]) -> Self {
        let added = |provider| {
            let runs = reports.iter().filter(|run| run.provider == provider);
            let added: Vec<_> = runs
                .map(|run| run.seconds.0 - run.limit_seconds.0)
                .collect();
            mean(&added)
        };
        let (capve, peer) = (added(CAPVE), added(PEER));
        Self {
            capve_added_seconds: Figure(capve),
            peer_added_seconds: Figure(peer),
            added_ratio: Figure(capve / peer),
        }
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn median(sorted: &[f64]) -> f64 {
    let middle = sorted.len().saturating_sub(1) / 2..=sorted.len() / 2;
    mean(sorted.get(middle).unwrap_or_default())
}

/// Prints a record of plain values, as JSON or with one field to a line.
pub fn print(record: &impl Serialize, as_json: bool) -> Result<()> {
    let json = serde_json::to_string(record)?;
    if as_json {
        println!("{json}");
        return Ok(());
    }
    // A parsed map would lose the order of the fields.
    let fields = json.replace(['{', '}', '"'], "");
    for (name, value) in fields.split(',').filter_map(|field| field.split_once(':')) {
        if value != "null" {
            println!("{:<34}{value}", name.replace('_', " "));
        }
    }
    println!();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!(median(&[7.0]), 7.0);
        assert_eq!(median(&[1.0, 2.0, 9.0]), 2.0);
        assert_eq!(median(&[1.0, 2.0, 4.0, 9.0]), 3.0);
    }
}
