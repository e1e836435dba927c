//! Makes, starts and removes one VM through the controller's own driver.
//!
//! Whatever happens on the way up, the way down follows. A signal never cuts a request short: it
//! only forbids the next one, so what exists is always known.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use capve_api::{ProxmoxClusterSpec, ProxmoxMachineSpec};
use capve_plan::placement::SpreadGroup;
use capve_plan::{ActionKind, Problem, Reason, Record, Retry, Track, VmSpec, Wait};
use capve_seed::Format;
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, watch};
use uuid::Uuid;

use super::access::Site;
use super::report::{Check, Finding, Level, Report};
use crate::driver::{Bootstrap, Driver, Fleet, Halt, Keeper, Memory, Setting};
use crate::k8s;
use crate::metrics::Metrics;

/// How long the removal tries again after a failure. Outlasts the wait for an unanswered request.
const PERSISTENCE: Duration = Duration::from_secs(90);

/// What the signals so far ask for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wish {
    GoOn,
    Remove,
    GiveUp,
}

/// Keeps in memory what the controller keeps in Kubernetes.
struct Notebook {
    record: Record,
    findings: Mutex<Vec<Finding>>,
    wish: watch::Receiver<Wish>,
    /// The strongest wish that the present track does not stop for.
    heeded: Wish,
}

struct Run<'a> {
    setting: Setting<'a>,
    notebook: Notebook,
    memory: Memory,
    woken: Arc<Notify>,
    timeout: Duration,
}

pub async fn run(
    site: &Site,
    spec: &ProxmoxMachineSpec,
    cluster: &ProxmoxClusterSpec,
    timeout: Duration,
    report: &mut Report,
) -> anyhow::Result<()> {
    let uuid = Uuid::new_v4();
    let name = format!("capve-smoke-{:.8}", uuid.to_string());
    let (spec, fleet, metrics) = (harmless(spec), Fleet::default(), Metrics::default());
    let woken = Arc::new(Notify::new());
    let waker = woken.clone();
    let mut run = Run {
        setting: Setting {
            connection: &site.connection,
            fleet: &fleet,
            metrics: &metrics,
            subject: VmSpec::new(&name, &spec, cluster),
            kin: SpreadGroup::default(),
        },
        notebook: Notebook {
            record: Record::new("", &name, uuid),
            findings: Mutex::default(),
            wish: watch_signals()?,
            heeded: Wish::GoOn,
        },
        memory: Memory::new(Arc::new(move || waker.notify_one())),
        woken,
        timeout,
    };
    tell(&format!("Making the VM {name}, which is then removed."));

    let (clock, began) = (site.connection.clock, Instant::now());
    let up = run.follow(Track::Run, Duration::ZERO).await;
    let vm = describe(&run.notebook.record);
    run.notebook.note(match up {
        Ok(()) => Check::Smoke.ok(
            "running",
            format!("{}: {vm}", seconds(clock.elapsed(began))),
        ),
        Err(problem) => Check::Smoke.of("not running", &problem),
    });

    run.notebook.heeded = Wish::Remove;
    let began = Instant::now();
    let down = run.follow(Track::Teardown, PERSISTENCE).await;
    run.notebook.note(match down {
        Ok(()) => Check::Smoke.ok(
            "removed",
            format!("{}: nothing is left", seconds(clock.elapsed(began))),
        ),
        Err(problem) => Check::Smoke.of("not removed", &problem).fix(format!(
            "remove {vm}, and the ISO files that have {uuid} in their names"
        )),
    });
    report.findings.extend(run.notebook.findings.into_inner());
    Ok(())
}

/// The same hardware, without anything that a real machine may hold or that outlives the test.
fn harmless(spec: &ProxmoxMachineSpec) -> ProxmoxMachineSpec {
    let mut spec = ProxmoxMachineSpec {
        virtual_machine_id: None,
        high_availability: None,
        start_on_host_boot: Some(false),
        description: Some("Made by capve doctor --smoke, and safe to destroy.".into()),
        ..spec.clone()
    };
    if let Some(network) = &mut spec.network {
        network.vrfs.clear();
        for device in &mut network.network_devices {
            device.routes.clear();
            device.routing_policy.clear();
        }
    }
    spec
}

impl Run<'_> {
    /// Follows the track to its goal, through failures for as long as `persistence`.
    async fn follow(&mut self, track: Track<'_>, persistence: Duration) -> Result<(), Problem> {
        let (clock, began) = (self.setting.connection.clock, Instant::now());
        let mut first_failure = None;
        loop {
            let Err(Wait { problem, retry }) = self.pass(track).await else {
                return Ok(());
            };
            if self.notebook.may_act().is_err() {
                return Err(Problem {
                    message: "interrupted by a signal".into(),
                    ..problem
                });
            }
            if !problem.reason.is_progress()
                && clock.elapsed(*first_failure.get_or_insert_with(Instant::now)) >= persistence
            {
                return Err(problem);
            }
            if began.elapsed() >= self.timeout {
                let message = format!(
                    "the time ran out while {}: see the task in Proxmox, or raise --timeout",
                    problem.message
                );
                return Err(Problem { message, ..problem });
            }
            let pause = match retry {
                Retry::After(pause) => pause.min(Wait::RECHECK),
                Retry::OnEvent | Retry::Backoff => Wait::RECHECK,
            };
            tokio::select! {
                () = clock.sleep(pause) => {}
                () = self.woken.notified() => {}
                Ok(()) = self.notebook.wish.changed() => {}
            }
        }
    }

    async fn pass(&mut self, track: Track<'_>) -> Result<Reason, Wait> {
        let inventory = self.setting.connection.snapshot().await?;
        let record = self.notebook.record.clone();
        let mut driver = Driver::new(
            self.setting,
            inventory,
            &mut self.notebook,
            &mut self.memory,
            record,
        );
        let halted = |halt: Halt| Err(Problem::new(Reason::Configuring, halt.to_string()).into());
        driver.follow(track).await.unwrap_or_else(halted)
    }
}

impl Notebook {
    fn note(&self, finding: Finding) {
        self.findings.lock().push(finding);
    }
}

impl Keeper for Notebook {
    async fn save(&mut self, record: &Record) -> Result<(), k8s::Error> {
        self.record.clone_from(record);
        Ok(())
    }

    async fn confirm(&mut self) -> Result<(), k8s::Error> {
        Ok(())
    }

    async fn bootstrap(&self) -> Result<Result<Bootstrap, Problem>, k8s::Error> {
        let data = b"#cloud-config\n{}\n".to_vec();
        let format = Format::detect(&data, None);
        Ok(Ok(Bootstrap { data, format }))
    }

    fn may_act(&self) -> Result<(), k8s::Error> {
        if *self.wish.borrow() > self.heeded {
            return Err(k8s::Error::Refused("interrupted".into()));
        }
        Ok(())
    }

    fn warn(&self, problem: &Problem) {
        self.note(match problem.reason {
            Reason::LeftBehind | Reason::DeletionFailed => Check::Smoke
                .of("left behind", problem)
                .level(Level::Problem),
            _ => Check::Smoke.of("warning", problem).level(Level::Warning),
        });
    }

    fn timed(&self, purpose: ActionKind, took: Duration) {
        self.note(Check::Smoke.ok(purpose.label(), seconds(took)));
    }
}

/// Only a second Ctrl-C gives up. Other signals repeat with nobody behind them: a terminal that
/// closes sends two hang-ups.
fn watch_signals() -> io::Result<watch::Receiver<Wish>> {
    let (wish, watched) = watch::channel(Wish::GoOn);
    for kind in [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
    ] {
        let (mut signals, wish) = (signal(kind)?, wish.clone());
        tokio::spawn(async move {
            signals.recv().await?;
            wish.send_modify(|wish| *wish = Wish::Remove.max(*wish));
            if kind == SignalKind::interrupt() {
                tell("Removing the VM first. Press Ctrl-C again to leave it.");
                signals.recv().await?;
                wish.send_replace(Wish::GiveUp);
            } else {
                tell("Removing the VM first.");
            }
            Some(())
        });
    }
    Ok(watched)
}

/// Unlike `eprintln!`, this outlives the terminal.
fn tell(news: &str) {
    let _ = writeln!(io::stderr(), "{news}");
}

fn describe(record: &Record) -> String {
    match (record.vmid, &record.placement) {
        (Some(vmid), Some(placement)) => {
            format!("VM {vmid} ({}) on {}", record.name, placement.host)
        }
        _ => format!("the VM {}", record.name),
    }
}

fn seconds(took: Duration) -> String {
    format!("{:5.1} s", took.as_secs_f64())
}
