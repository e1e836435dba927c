//! The command line.

pub mod doctor;
mod fleet;
mod host;
mod orphan;
mod rebalance;
mod vms;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::manager;

/// A Cluster API infrastructure provider for Proxmox VE
#[derive(Debug, Parser)]
#[command(name = "capve", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the controllers and webhooks
    Manager(Box<manager::Options>),
    /// List every problem of a Proxmox set-up and a manifest, each with its fix
    Doctor(Box<doctor::Options>),
    /// Take a Proxmox host out of service, or put it back
    Host(Box<host::Options>),
    /// Spread out the machines of control planes and pools that share hosts
    Rebalance(Box<rebalance::Options>),
    /// List the VMs of all clusters, as Kubernetes and Proxmox have them
    Vms(Box<vms::Options>),
}

pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Manager(options) => block_on(manager::run(*options)).map(|()| ExitCode::SUCCESS),
        Command::Doctor(options) => block_on(doctor::run(*options)),
        Command::Host(options) => block_on(host::run(*options)),
        Command::Rebalance(options) => block_on(rebalance::run(*options)),
        Command::Vms(options) => block_on(vms::run(*options)),
    };
    match outcome {
        Ok(code) => code,
        Err(error) => {
            // `eprintln!` panics once the terminal is gone.
            let _ = writeln!(io::stderr(), "capve: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    // The work is waiting on the network, in many small steps. A second thread would cost memory,
    // and be woken for most of them.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(command);
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manager(flags: &str) -> Result<manager::Options, clap::Error> {
        let words = ["capve", "manager"]
            .into_iter()
            .chain(flags.split_whitespace());
        match Cli::try_parse_from(words)?.command {
            Command::Manager(options) => Ok(*options),
            other => panic!("parsed as {other:?}"),
        }
    }

    #[test]
    fn the_flags_of_a_capmox_deployment_are_accepted() {
        let options = manager(
            "--leader-elect --feature-gates=ClusterTopology=true --diagnostics-address=:8443 \
             --insecure-diagnostics=false --v=0 --enable-webhooks=False --proxmox-insecure=1 \
             --health-probe-bind-address 127.0.0.1:8081 --namespace= --watch-filter=",
        )
        .unwrap();
        assert!(options.election.leader_elect);
        assert!(!options.insecure_diagnostics && !options.enable_webhooks);
        assert_eq!(options.namespace(), None);
    }

    #[test]
    fn switches_have_their_defaults_and_the_last_flag_wins() {
        let options = manager("").unwrap();
        assert!(options.enable_webhooks && !options.election.leader_elect);
        assert_eq!(
            manager("--concurrency=3 --concurrency=4")
                .unwrap()
                .concurrency,
            4
        );
    }

    #[test]
    fn a_bad_value_names_its_flag() {
        for flag in [
            "--leader-elect=maybe",
            "--diagnostics-address=8443",
            "--concurrency=0",
        ] {
            let error = manager(flag).unwrap_err().to_string();
            assert!(error.contains(flag.split('=').next().unwrap()), "{error}");
        }
    }
}
