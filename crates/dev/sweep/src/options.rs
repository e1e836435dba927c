//! The options of `cargo xtask sweep`.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};

use crate::cast::{self, Role};
use crate::scenario::Scenario;

/// The long form's number of lives. A sweep of fewer takes only a sample of the turns.
pub const LONG: usize = 5000;

/// Breaks every call that capve makes, and checks that its promises hold.
#[derive(Clone, Debug, Parser)]
#[command(bin_name = "cargo xtask sweep")]
pub struct Options {
    /// Decides the order of the turns and all that happens in the mixes.
    #[arg(long, default_value_t = 1)]
    pub seed: u64,

    /// Go on until faults have fired in this many whole lives.
    #[arg(long, default_value_t = LONG, default_value_if("quick", "true", "20"))]
    pub lives: usize,

    /// Run only these scenarios [default: all]
    #[arg(long, value_enum, value_delimiter = ',')]
    pub scenario: Vec<Scenario>,

    /// Put exactly these roles into every mix [default: each in a third of them]
    #[arg(long, value_enum, value_delimiter = ',', num_args = 0..)]
    pub cast: Option<Vec<Role>>,

    /// The slice that CI runs: few lives, in small runs of two scenarios, and no release build.
    #[arg(long)]
    pub quick: bool,

    /// Skip the turns, and only mix faults at random.
    #[arg(long)]
    pub mixes_only: bool,

    /// Run one plan again, from the file that a failure wrote.
    #[arg(long, value_name = "FILE")]
    pub replay: Option<PathBuf>,

    /// Machines in one run.
    #[arg(long, default_value_t = 24, default_value_if("quick", "true", "6"),
          value_parser = RangedU64ValueParser::<usize>::new().range(3..=240))]
    pub machines: usize,

    /// Runs side by side [default: four for each core]
    #[arg(long, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub jobs: Option<usize>,

    /// Simulated seconds in a real one. Too many for the machine, and a mere wait for the CPU
    /// outlasts the minute for which capve expects a late request.
    #[arg(long, default_value_t = 40.0, default_value_if("quick", "true", "20"))]
    pub time_scale: f64,

    /// Real seconds without progress after which a run that has not converged fails.
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    pub patience: u64,
}

impl Options {
    pub fn quick() -> Self {
        Self::parse_from(["sweep", "--quick"])
    }

    pub(crate) fn scenarios(&self) -> &[Scenario] {
        match self.scenario.as_slice() {
            [] if self.quick => &[Scenario::Migration, Scenario::HaRules],
            [] => Scenario::value_variants(),
            chosen => chosen,
        }
    }

    pub(crate) fn cast(&self, seed: u64) -> Vec<Role> {
        match &self.cast {
            Some(chosen) => chosen.clone(),
            None if self.quick => Role::value_variants().into(),
            None => cast::drawn(seed),
        }
    }

    pub(crate) fn jobs(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.jobs.unwrap_or_else(|| 4 * cores())
    }
}
