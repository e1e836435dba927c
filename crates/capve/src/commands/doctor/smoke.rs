//! Makes, starts and removes one VM through the controller's own driver.
//!
//! The VM is removed however its creation ends. A signal never cuts a request short: it only
//! forbids the next one, so the doctor always knows what there is to remove.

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
use capve_engine::{Bootstrap, Driver, Halt, Memory, RecordStore, Setting};

/// How long the removal is retried after a failure. Longer than the wait for an unanswered request.
const RETRY_REMOVAL_FOR: Duration = Duration::from_secs(90);

/// What the signals so far ask for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Signalled {
    GoOn,
    Remove,
    GiveUp,
}

/// Keeps in memory what the controller keeps in Kubernetes.
struct LocalKeeper {
    record: Record,
    findings: Mutex<Vec<Finding>>,
    signalled: watch::Receiver<Signalled>,
    /// The present track goes on until the signals ask for more than this.
    tolerated: Signalled,
}

struct Run<'a> {
    setting: Setting<'a>,
    keeper: LocalKeeper,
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
    let spec = test_spec(spec);
    let woken = Arc::new(Notify::new());
    let waker = woken.clone();
    let mut run = Run {
        setting: Setting {
            connection: &site.connection,
            site: site.connection.site(),
            desired: VmSpec::new(&name, &spec, cluster),
            group: SpreadGroup::default(),
        },
        keeper: LocalKeeper {
            record: Record::new("", &name, uuid),
            findings: Mutex::default(),
            signalled: watch_signals()?,
            tolerated: Signalled::GoOn,
        },
        memory: Memory::new(Arc::new(move || waker.notify_one())),
        woken,
        timeout,
    };
    tell(&format!("Making the VM {name}, which is then removed."));

    let (clock, began) = (site.connection.clock, Instant::now());
    let up = run.follow(Track::Run, Duration::ZERO).await;
    let vm = describe(&run.keeper.record);
    let took = seconds(clock.elapsed(began));
    run.keeper.note(match up {
        Ok(()) => Check::Smoke.ok("running", format!("{took}: {vm}")),
        Err(problem) => Check::Smoke.of("not running", &problem),
    });

    run.keeper.tolerated = Signalled::Remove;
    let began = Instant::now();
    let down = run.follow(Track::Teardown, RETRY_REMOVAL_FOR).await;
    let took = seconds(clock.elapsed(began));
    run.keeper.note(match down {
        Ok(()) => Check::Smoke.ok("removed", format!("{took}: nothing is left")),
        Err(problem) => Check::Smoke.of("not removed", &problem).fix(format!(
            "remove {vm}, and the ISO files that have {uuid} in their names"
        )),
    });
    report.findings.extend(run.keeper.findings.into_inner());
    Ok(())
}

/// The same hardware, without what could collide with a real machine or outlive the test.
fn test_spec(spec: &ProxmoxMachineSpec) -> ProxmoxMachineSpec {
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
    /// Follows the track to its goal. Gives up `retry_for` after the first failure.
    async fn follow(&mut self, track: Track<'_>, retry_for: Duration) -> Result<(), Problem> {
        let (clock, began) = (self.setting.connection.clock, Instant::now());
        let mut first_failure = None;
        loop {
            let Err(Wait { problem, retry }) = self.pass(track).await else {
                return Ok(());
            };
            if self.keeper.may_act().is_err() {
                return Err(Problem {
                    message: "interrupted by a signal".into(),
                    ..problem
                });
            }
            if !problem.reason.is_progress()
                && clock.elapsed(*first_failure.get_or_insert_with(Instant::now)) >= retry_for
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
                Ok(()) = self.keeper.signalled.changed() => {}
            }
        }
    }

    async fn pass(&mut self, track: Track<'_>) -> Result<Reason, Wait> {
        let inventory = self.setting.connection.snapshot().await?;
        let record = self.keeper.record.clone();
        let mut driver = Driver::new(
            self.setting,
            inventory,
            &mut self.keeper,
            &mut self.memory,
            record,
            Default::default(),
        );
        let halted = |halt: Halt<Interrupted>| {
            Err(Problem::new(Reason::Configuring, halt.to_string()).into())
        };
        driver.follow(track).await.unwrap_or_else(halted)
    }
}

impl LocalKeeper {
    fn note(&self, finding: Finding) {
        self.findings.lock().push(finding);
    }
}

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
struct Interrupted;

impl RecordStore for LocalKeeper {
    type Error = Interrupted;

    async fn save(&mut self, record: &Record) -> Result<(), Interrupted> {
        self.record.clone_from(record);
        Ok(())
    }

    async fn confirm(&mut self) -> Result<(), Interrupted> {
        Ok(())
    }

    async fn bootstrap(&self) -> Result<Result<Bootstrap, Problem>, Interrupted> {
        let data = b"#cloud-config\n{}\n".to_vec();
        let format = Format::detect(&data, None);
        Ok(Ok(Bootstrap { data, format }))
    }

    fn may_act(&self) -> Result<(), Interrupted> {
        if *self.signalled.borrow() > self.tolerated {
            return Err(Interrupted);
        }
        Ok(())
    }

    fn warn(&self, problem: &Problem) {
        self.note(match problem.reason {
            Reason::LeftBehind | Reason::DeletionFailed => Check::Smoke.of("left behind", problem),
            _ => Check::Smoke.of("warning", problem).level(Level::Warning),
        });
    }

    fn timed(&self, purpose: ActionKind, took: Duration) {
        self.note(Check::Smoke.ok(purpose.label(), seconds(took)));
    }
}

/// Only a second Ctrl-C gives up. Other signals can repeat without anyone meaning it: a terminal
/// that closes sends two hang-ups.
fn watch_signals() -> io::Result<watch::Receiver<Signalled>> {
    let (signalled, watched) = watch::channel(Signalled::GoOn);
    for kind in [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
    ] {
        let (mut signals, signalled) = (signal(kind)?, signalled.clone());
        tokio::spawn(async move {
            signals.recv().await?;
            signalled.send_modify(|signalled| *signalled = Signalled::Remove.max(*signalled));
            if kind == SignalKind::interrupt() {
                tell("Removing the VM first. Press Ctrl-C again to leave it.");
                signals.recv().await?;
                signalled.send_replace(Signalled::GiveUp);
            } else {
                tell("Removing the VM first.");
            }
            Some(())
        });
    }
    Ok(watched)
}

/// Unlike `eprintln!`, this does not panic once the terminal has closed.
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
