//! The sweep: breaks every call that the real `capve` binary makes, and checks its promises.
//!
//! Clean runs first show which calls there are. The *turns* then break each of those in each way
//! that fits it, and the *mixes* draw faults and outside actors from a seed. See
//! `docs/development/sweep.md`.

mod actors;
mod ailments;
mod cast;
mod copier;
mod day_two;
mod fault;
mod forgery;
mod history;
mod judge;
mod late;
mod life;
mod manager;
mod options;
mod orphans;
mod plan;
mod proxmox;
mod proxy;
mod restorer;
mod run;
mod scenario;
mod stage;
mod table;
pub mod tenant;
mod trace;
mod turns;
mod twin;
mod warm;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, fs};

use anyhow::{Context, Result};
use capve_testbed::{Bed, programs};
use clap::ValueEnum;
use tokio::task::JoinSet;

pub use self::cast::Role;
use self::fault::Actor;
pub use self::options::Options;
use self::plan::{Plan, Trouble, pick};
use self::run::Outcome;
pub use self::scenario::Scenario;
use self::table::Table;
use self::turns::Turn;

/// How often the turns of a cell that is still empty are tried again.
const RETRIES: usize = 4;
/// More failed runs than this tell nothing new.
const MOST_FAILURES: usize = 10;
const PROGRESS_PERIOD: Duration = Duration::from_secs(30);

/// What a sweep did and found.
#[derive(Default)]
pub struct Summary {
    /// Whole lives, from creation through seed ejection to deletion, in which a fault fired.
    pub lives: usize,
    pub violations: Vec<String>,
    table: Table,
    runs: usize,
    failed_runs: usize,
    turns_known: usize,
    turns_fired: usize,
    acts: BTreeMap<Actor, usize>,
    unprovable_disks: usize,
    given_up_disks: usize,
}

impl Summary {
    pub fn passed(&self) -> bool {
        self.violations.is_empty() && self.table.unexplained() == 0
    }

    /// How often each of the table's faults fired.
    pub fn faults(&self) -> impl Iterator<Item = (String, usize)> {
        self.table.totals()
    }

    /// How often each outside actor acted, by its name.
    pub fn acts(&self) -> impl Iterator<Item = (String, usize)> {
        (self.acts.iter()).map(|(actor, count)| (format!("{actor:?}"), *count))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let faults: usize = self.faults().map(|(_, count)| count).sum();
        let (fired, known) = (self.turns_fired, self.turns_known);
        writeln!(f, "{}", self.table)?;
        writeln!(f, "runs: {}, faults: {faults}", self.runs)?;
        writeln!(f, "turns fired: {fired} of {known}")?;
        writeln!(f, "outside actors: {:?}", self.acts)?;
        let disks = self.unprovable_disks;
        writeln!(f, "disks that capve could not prove its own: {disks}")?;
        let disks = self.given_up_disks;
        writeln!(f, "disks left with a warning, as listings failed: {disks}")?;
        writeln!(f, "unexplained cells: {}", self.table.unexplained())?;
        let violations = self.violations.len();
        write!(f, "sweep: {} lives, {violations} violations", self.lives)
    }
}

/// Runs a sweep. Progress and failures go to standard error as they happen.
pub async fn sweep(bed: Arc<Bed>, options: Options) -> Result<Summary> {
    let mut sweep = Sweep {
        bed,
        options: Arc::new(options.clone()),
        summary: Summary::default(),
        began: Instant::now(),
        reported: Instant::now(),
    };
    if let Some(path) = &options.replay {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
        let plan = read().with_context(|| format!("reading {}", path.display()))?;
        sweep.play(vec![plan]).await?;
        return Ok(sweep.summary);
    }
    if !options.mixes_only {
        sweep.take_turns().await?;
    }
    sweep.mix().await?;
    Ok(sweep.summary)
}

struct Sweep {
    bed: Arc<Bed>,
    options: Arc<Options>,
    summary: Summary,
    began: Instant,
    reported: Instant,
}

impl Sweep {
    async fn take_turns(&mut self) -> Result<()> {
        let options = self.options.clone();
        let is_sample = options.lives < options::LONG;
        self.summary.table.is_sample = is_sample;
        let clean = options.scenarios().iter().map(|scenario| Plan {
            scenario: *scenario,
            lives: turns::FEWEST_LIVES,
            trouble: Trouble::Clean,
            cast: Vec::new(),
        });
        // A second run tells the calls that capve always makes from those that a race brings on.
        let times = if is_sample { 1 } else { 2 };
        let clean = clean.flat_map(|plan| vec![plan; times]).collect();
        let mut seen = BTreeMap::<_, Vec<_>>::new();
        for run in self.play(clean).await? {
            seen.entry(run.plan.scenario).or_default().push(run.points);
        }
        for runs in seen.values() {
            self.summary.table.expect(runs);
        }
        let mut turns = turns::all(options.seed, &seen);
        self.summary.turns_known = turns.len();
        if is_sample {
            turns.truncate(options.lives * 2);
            return self.fire(&turns).await.map(drop);
        }
        // How often capve makes some calls is a matter of timing, so a turn's moment may not come.
        let missed = self.fire(&turns).await?;
        let mut missed = self.fire(&missed).await?;
        for _ in 0..RETRIES {
            let table = &self.summary.table;
            missed.retain(|(_, shot)| table.cell(&shot.point.call, shot.fault.column()).is_err());
            let plans = turns::plans(&[missed.as_slice(); 3].concat(), options.machines);
            self.play(plans).await?;
        }
        Ok(())
    }

    /// Returns the turns that did not fire.
    async fn fire(&mut self, turns: &[Turn]) -> Result<Vec<Turn>> {
        let plans = turns::plans(turns, self.options.machines);
        let mut missed = Vec::new();
        for run in self.play(plans).await? {
            self.summary.turns_fired += run.fired.len();
            missed.extend(turns::missed(&run.plan, &run.fired));
        }
        Ok(missed)
    }

    /// Mixes until there are enough lives, and for at least a third of them.
    async fn mix(&mut self) -> Result<()> {
        let options = self.options.clone();
        let goal = (options.lives).max(self.summary.lives + options.lives / 3);
        let mut seeds = (0..).map(|run| options.seed.wrapping_add(run));
        let next = |summary: &Summary, running: usize| {
            let pending = (running + summary.failed_runs) * options.machines;
            let seed = (summary.lives + pending < goal).then(|| seeds.next())??;
            Some(Plan {
                scenario: pick(seed as usize, options.scenarios())?,
                lives: options.machines,
                trouble: Trouble::Mix(seed),
                cast: options.cast(seed),
            })
        };
        self.play_while(next, drop).await
    }

    async fn play(&mut self, plans: Vec<Plan>) -> Result<Vec<Outcome>> {
        let (mut plans, mut outcomes) = (plans.into_iter(), Vec::new());
        let keep = |outcome| outcomes.push(outcome);
        self.play_while(|_, _| plans.next(), keep).await?;
        Ok(outcomes)
    }

    /// Keeps runs going side by side. `next` is told how many are under way.
    async fn play_while(
        &mut self,
        mut next: impl FnMut(&Summary, usize) -> Option<Plan>,
        mut finished: impl FnMut(Outcome),
    ) -> Result<()> {
        let mut running = JoinSet::new();
        loop {
            while running.len() < self.options.jobs()
                && self.summary.failed_runs < MOST_FAILURES
                && let Some(plan) = next(&self.summary, running.len())
            {
                running.spawn(run::run(self.bed.clone(), self.options.clone(), plan));
            }
            let Some(ended) = running.join_next().await else {
                return Ok(());
            };
            let mut outcome = ended??;
            self.take_in(&outcome)?;
            if !matches!(outcome.plan.trouble, Trouble::Clean) {
                outcome.points = Vec::new();
            }
            finished(outcome);
        }
    }

    fn take_in(&mut self, run: &Outcome) -> Result<()> {
        let summary = &mut self.summary;
        summary.runs += 1;
        summary.lives += run.lives;
        summary.unprovable_disks += run.unprovable_disks;
        summary.given_up_disks += run.given_up_disks;
        summary.violations.extend(run.violations.iter().cloned());
        summary.table.saw(&run.points);
        run.fired.iter().for_each(|shot| summary.table.count(shot));
        for (actor, count) in &run.acts {
            *summary.acts.entry(*actor).or_default() += count;
        }
        if self.reported.elapsed() > PROGRESS_PERIOD {
            self.reported = Instant::now();
            let seconds = self.began.elapsed().as_secs();
            eprintln!(
                "{seconds:5} s: {} runs, {} lives",
                summary.runs, summary.lives
            );
        }
        if run.violations.is_empty() {
            return Ok(());
        }
        summary.failed_runs += 1;
        self.report(run)
    }

    fn report(&self, run: &Outcome) -> Result<()> {
        let (seed, plan) = (self.options.seed, &run.plan);
        let folder = programs::repository().join("target/sweep");
        let name = format!("seed-{seed}-run-{}", self.summary.runs);
        let [trace, saved] = ["log", "json"].map(|end| folder.join(&name).with_extension(end));
        fs::create_dir_all(&folder)?;
        fs::write(&trace, &run.trace.whole)?;
        fs::write(&saved, serde_json::to_vec(plan)?)?;

        let scenario = plan.scenario.to_possible_value().context("no name")?;
        let scenario = scenario.get_name();
        eprintln!("\nFAILED in the scenario {scenario}, with the seed {seed}:");
        eprintln!("{}", run.trace.excerpt);
        (run.violations.iter()).for_each(|text| eprintln!("VIOLATION: {text}"));
        eprintln!("The whole trace: {}", trace.display());
        let again = match plan.trouble {
            Trouble::Mix(seed) => {
                let roles = plan.cast.iter().filter_map(Role::to_possible_value);
                let roles: Vec<_> = roles.map(|role| role.get_name().to_owned()).collect();
                let (lives, roles) = (plan.lives, roles.join(","));
                format!(
                    "--mixes-only --lives 1 --scenario {scenario} --machines {lives} --seed {seed} --cast {roles}"
                )
            }
            _ => format!("--replay {}", saved.display()),
        };
        eprintln!("The same faults again: cargo xtask sweep {again}\n");
        Ok(())
    }
}
