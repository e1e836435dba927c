//! `cargo xtask`: the project's development commands.

mod bench;
mod demo;
mod generate;
mod guest;
mod imports;
mod live;
mod release;
mod sweep;
mod templates;
mod test;
mod up;

use std::process::ExitCode;

use anyhow::Result;
use capve_testbed::Level;
use clap::Parser;

/// Development commands. Each sets up what it needs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Create a cluster on a simulated Proxmox, show it, and delete it.
    Demo,
    /// Run the test bed until Ctrl-C, and write target/testbed/env for a shell to source.
    Up {
        #[arg(long, value_enum, default_value = "full")]
        level: Level,
    },
    /// Run the tests.
    Test {
        /// Only those that need no Kubernetes server and no manager.
        #[arg(long)]
        quick: bool,
        /// Filters, and options of the test harness such as --nocapture.
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Boot real guests under QEMU. This is slow.
    Guest {
        /// Run only this one.
        #[arg(value_enum)]
        scenario: Option<capve_guest::Scenario>,
        /// After a failure, keep the guests running until Ctrl-C.
        #[arg(long)]
        hold: bool,
    },
    /// Measure the release build on the simulator. `bench --help` lists the options.
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Break every call that capve makes, and check its promises. `sweep --help` lists the options.
    #[command(disable_help_flag = true)]
    Sweep {
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Check capve on the Proxmox that PROXMOX_URL names. `live --help` lists the options.
    #[command(disable_help_flag = true)]
    Live {
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Write the image, the clusterctl repository, the Helm chart and install.yaml under target/dist.
    Release(release::Options),
    /// Print the import cycles in the product's crates, and fail if there are any.
    Imports {
        /// Folders of crates/, such as plan. The default is all of the product.
        crates: Vec<String>,
    },
    /// Write the CRDs, the API reference and the templates.
    Generate {
        /// Write nothing, and fail if a file is out of date.
        #[arg(long)]
        check: bool,
    },
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Bench { args } => bench::run(&args),
        Task::Sweep { args } => sweep::run(&args),
        Task::Live { args } => live::run(&args),
        Task::Release(options) => release::run(options),
        Task::Imports { crates } => imports::run(&crates),
        Task::Demo => block_on(demo::run()),
        Task::Up { level } => block_on(up::run(level)),
        Task::Test { quick, args } => test::run(quick, &args),
        Task::Guest { scenario, hold } => guest::run(scenario, hold),
        Task::Generate { check } => generate::run(check).and_then(|()| templates::render(check)),
    }
}

fn block_on(task: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Runtime::new()?.block_on(task)
}
