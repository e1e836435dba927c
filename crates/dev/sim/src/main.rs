//! Runs a simulated Proxmox VE cluster until it is interrupted.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use capve_sim::{Config, Sim};
use clap::Parser;

/// A simulated Proxmox VE cluster on 127.0.0.1, with one HTTPS port per host.
#[derive(Parser)]
#[command(version)]
struct Args {
    /// A YAML file that describes the cluster; what it leaves out is as in --print-config
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the configuration as YAML and exit
    #[arg(long)]
    print_config: bool,
    /// Simulated seconds per real second
    #[arg(long, value_name = "FACTOR")]
    time_scale: Option<f64>,
    /// Write the CA certificate here
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let mut config = match &args.config {
        Some(path) => {
            let read = || anyhow::Ok(serde_saphyr::from_str(&fs::read_to_string(path)?)?);
            read().with_context(|| format!("cannot read {}", path.display()))?
        }
        None => Config::default(),
    };
    config.time_scale = args.time_scale.unwrap_or(config.time_scale);
    if args.print_config {
        print!("{}", serde_saphyr::to_string(&config)?);
        return Ok(());
    }

    let sim = Sim::start(config.clone()).await?;
    if let Some(path) = &args.ca_file {
        fs::write(path, sim.ca_pem())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    for (host, url) in config.hosts.iter().zip(sim.urls()) {
        println!("host {} {url}", host.name);
    }
    println!("fingerprint {}", sim.fingerprint());
    for token in &config.tokens {
        println!("token {}={}", token.id, token.secret);
    }
    Ok(tokio::signal::ctrl_c().await?)
}
