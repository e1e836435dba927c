//! `cargo xtask bench`: times a provider on the simulator, beside the least possible time.

mod chart;
mod peer;
mod profile;
mod progress;
mod report;
mod scenario;
mod tenants;
mod usage;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Parser, value_parser};

use crate::peer::Peer;
use crate::profile::Profile;
use crate::report::Comparison;

/// Provisions machines on a simulated Proxmox in real time. Then their Nodes join, the manager
/// idles and restarts, and the machines are deleted.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    #[arg(long, value_name = "N", required_unless_present = "tenants", value_parser = value_parser!(u16).range(1..=5000))]
    machines: Option<u16>,
    /// In place of that, count the requests at rest of this many clusters, each with its own token.
    #[arg(long, value_name = "N", conflicts_with_all = ["machines", "peer", "chart"], value_parser = value_parser!(u8).range(1..=250))]
    tenants: Option<u8>,
    #[command(flatten)]
    profile: Profile,
    /// Stop once the machines are provisioned.
    #[arg(long)]
    provision_only: bool,
    /// Print each run as one line of JSON.
    #[arg(long)]
    json: bool,
    /// Draw the last round as an SVG. A peer goes by the name of its file.
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Another provider's manager, to take turns with capve. It must take CAPMOX's flags.
    #[arg(
        long,
        value_name = "BINARY",
        requires = "peer_crds",
        conflicts_with = "warm"
    )]
    peer: Option<PathBuf>,
    /// A directory with the peer's CRDs.
    #[arg(long, value_name = "DIR", requires = "peer")]
    peer_crds: Option<PathBuf>,
    /// How often each provider runs [default: 1, or 2 with --peer]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..))]
    rounds: Option<u8>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let profile = options.profile;
    if let Some(count) = options.tenants {
        return report::print(&tenants::run(profile, count, 1.0).await?, options.json);
    }
    let machines = options.machines.context("give --machines")?;
    let peer = options.peer.as_deref().zip(options.peer_crds.as_deref());
    let peer = peer
        .map(|(program, crds)| Peer::new(program, crds))
        .transpose()?;
    let providers: Vec<_> = [None].into_iter().chain(peer.iter().map(Some)).collect();
    let rounds = options.rounds.map_or(providers.len(), usize::from);

    let mut reports = Vec::new();
    for _ in 0..rounds {
        for peer in &providers {
            let run = scenario::run(profile, machines, *peer, options.provision_only);
            let report = run.await?;
            report::print(&report, options.json)?;
            reports.push(report);
        }
    }
    if peer.is_some() {
        report::print(&Comparison::of(&reports), options.json)?;
    }
    if let Some(path) = &options.chart {
        let last_round = reports.split_off(reports.len() - providers.len());
        let peer_file = options.peer.as_deref().and_then(Path::file_name);
        let peer_name = (peer_file.unwrap_or_default().to_string_lossy()).replace(['<', '&'], "_");
        std::fs::write(
            path,
            chart::draw(profile, machines, &last_round, &peer_name),
        )
        .with_context(|| format!("--chart: writing {}", path.display()))?;
    }
    Ok(())
}
