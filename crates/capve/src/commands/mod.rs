//! The command line.

pub mod doctor;
mod examples;
mod fleet;
mod host;
mod orphan;
mod rebalance;
mod vms;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::{manager, options};

/// A Cluster API infrastructure provider for Proxmox VE
#[derive(Debug, Parser)]
#[command(name = "capve", version, after_help = examples::CAPVE)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the controllers and webhooks
    #[command(after_help = examples::MANAGER)]
    Manager(Box<manager::Options>),
    /// List every problem of a Proxmox set-up and a manifest, each with its fix
    #[command(after_help = examples::DOCTOR)]
    Doctor(Box<doctor::Options>),
    /// Take a Proxmox host out of service, or put it back
    #[command(after_help = examples::HOST)]
    Host(Box<host::Options>),
    /// Spread out the machines of control planes and pools that share hosts
    #[command(after_help = examples::REBALANCE)]
    Rebalance(Box<rebalance::Options>),
    /// List the VMs of all clusters, as Kubernetes and Proxmox have them
    #[command(after_help = examples::VMS)]
    Vms(Box<vms::Options>),
    /// Print a script that completes capve's commands in a shell
    #[command(after_help = examples::COMPLETION)]
    Completion { shell: Shell },
}

pub fn main() -> ExitCode {
    let outcome = match parse(std::env::args_os()).unwrap_or_else(|error| error.exit()) {
        Command::Manager(options) => block_on(manager::run(*options)).map(|()| ExitCode::SUCCESS),
        Command::Doctor(options) => block_on(doctor::run(*options)),
        Command::Host(options) => block_on(host::run(*options)),
        Command::Rebalance(options) => block_on(rebalance::run(*options)),
        Command::Vms(options) => block_on(vms::run(*options)),
        Command::Completion { shell } => print_completion(shell),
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

fn parse(words: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Command, clap::Error> {
    let words = words.into_iter().map(Into::into);
    Cli::try_parse_from(words.map(options::with_known_name)).map(|cli| cli.command)
}

fn print_completion(shell: Shell) -> anyhow::Result<ExitCode> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "capve", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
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
        match parse(words)? {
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
    fn the_operators_flags_are_accepted_and_those_without_effect_are_named() {
        let options = manager(
            "--max-concurrent-reconciles=7 --sync-period=600s --metrics-bind-addr=:8080 \
             --profiler-address=localhost:6060 --leader-election-id=a/b --health-addr=:9440 \
             --proxmoxcluster.infrastructure.cluster.x-k8s.io-concurrency=3 \
             --tls-min-version=VersionTLS11 --tls-curve-preferences=29,25 \
             --tls-cipher-suites=TLS_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305,TLS_RSA_WITH_RC4_128_SHA",
        )
        .unwrap();
        assert_eq!(options.concurrency, 7);
        let idle = [
            "--tls-min-version below VersionTLS12",
            "--tls-cipher-suites=TLS_RSA_WITH_RC4_128_SHA",
            "--tls-curve-preferences=25",
            "--leader-election-id",
            "--metrics-bind-addr",
            "--profiler-address",
            "--sync-period",
            "--proxmoxcluster.infrastructure.cluster.x-k8s.io-concurrency",
        ];
        assert_eq!(options.idle_flags().unwrap(), idle);
        let used =
            manager("--proxmoxmachine-concurrency=5 --tls-min-version=VersionTLS13").unwrap();
        assert!(used.concurrency == 5 && used.idle_flags().unwrap().is_empty());
        assert!(
            manager("--tls-curve-preferences=25")
                .unwrap()
                .idle_flags()
                .is_err()
        );
    }

    #[test]
    fn every_command_has_examples_and_each_one_parses() {
        let cli = Cli::command();
        for command in cli.get_subcommands().chain([&cli]) {
            let help = command.get_after_help().unwrap().to_string();
            let examples = Vec::from_iter(help.lines().filter(|line| line.starts_with("  ")));
            let calls = examples.iter().filter_map(|line| line.split_once("capve "));
            let calls =
                Vec::from_iter(calls.filter_map(|(_, call)| call.split(['#', '>', ')']).next()));
            assert!(!calls.is_empty(), "{}", command.get_name());
            for call in calls {
                let words = ["capve"].into_iter().chain(call.split_whitespace());
                assert!(parse(words).is_ok(), "{call}");
            }
        }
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
