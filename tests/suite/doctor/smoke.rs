//! `--smoke` leaves nothing, however it ends.

use std::process::Stdio;

use anyhow::Context;
use capve_sim::{Fault, Gate, Rule, TaskFault};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use super::*;
use crate::support::{CLONE, CONFIG, START, UPLOAD, VM};

#[track_caller]
fn assert_nothing_left(sim: &Sim) {
    let left = sim.snapshot();
    assert!(
        left.created().is_empty() && left.isos.is_empty() && left.orphaned_volumes().is_empty()
    );
    assert!(left.tasks.iter().all(|task| task.ended.is_some()));
}

fn start(clinic: &Clinic, errors: impl Into<Stdio>) -> Result<Child> {
    let mut doctor = clinic.reading(MANIFEST, &["--smoke", "--output", "json"])?;
    doctor.stdout(Stdio::piped()).stderr(errors);
    Ok(tokio::process::Command::from(doctor).spawn()?)
}

async fn signal_at(gate: &Gate, doctor: &mut Child, signal: &str) -> Result<()> {
    tokio::select! {
        () = gate.reached() => {}
        status = doctor.wait() => anyhow::bail!("the doctor ended early: {status:?}"),
    }
    let id = doctor.id().context("the doctor has ended")?;
    Command::new("sh")
        .args(["-c", &format!("kill -{signal} {id}")])
        .status()?;
    Ok(())
}

/// Returns once the doctor has answered.
async fn interrupt_at(gate: &Gate, doctor: &mut Child) -> Result<()> {
    signal_at(gate, doctor, "INT").await?;
    let mut errors = BufReader::new(doctor.stderr.take().context("no pipe")?).lines();
    while errors
        .next_line()
        .await?
        .is_some_and(|line| !line.contains("Ctrl-C"))
    {}
    Ok(())
}

#[tokio::test]
async fn a_vm_is_booted_from_a_seed_without_a_cluster_address_and_each_step_is_timed() -> Result<()>
{
    let clinic = Clinic::start(|sim| sim).await?;
    let found = diagnose(clinic.reading(MANIFEST, &["--smoke"])?).await?;
    found.assert_problems(&[]);
    for step in [
        "clone",
        "configure",
        "resize",
        "upload",
        "attach",
        "start",
        "stop",
        "destroy",
        "delete_seed",
    ] {
        found.assert_has("ok", &format!(" {step}: "));
    }
    assert_nothing_left(&clinic.sim);
    let destroyed = clinic.sim.snapshot().destroyed;
    assert!(destroyed.len() == 1 && destroyed[0].boots.len() == 1);
    let network = destroyed[0].boots[0].seed_text("network-config");
    assert!(network.is_some_and(|network| !network.contains("192.0.2.1")));

    let aimless = diagnose(clinic.doctor(&["--smoke"])?).await?;
    aimless.assert_problems(&[(0, "--template")]);
    Ok(())
}

#[tokio::test]
async fn a_step_that_fails_is_reported_and_leaves_nothing() -> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    let midway = || Fault::Task(TaskFault::FailMidway("out of luck".into()));
    for (method, route, fault) in [
        ("POST", CLONE, midway()),
        ("PUT", CONFIG, Fault::refuse(500, "out of luck")),
        ("POST", UPLOAD, midway()),
        ("POST", START, Fault::task_fails("out of luck")),
    ] {
        clinic.sim.clear_faults();
        clinic.sim.inject(Rule::on(method, route, fault).always())?;
        clinic
            .sim
            .inject(Rule::on("DELETE", VM, Fault::refuse(500, "not just now")))?;
        let found = diagnose(clinic.reading(MANIFEST, &["--smoke"])?).await?;
        found.assert_problems(&[(0, "out of luck")]);
        assert_nothing_left(&clinic.sim);
    }

    clinic.sim.clear_faults();
    clinic
        .sim
        .inject(Rule::on("DELETE", VM, Fault::refuse(500, "never")).always())?;
    let found = diagnose(clinic.reading(MANIFEST, &["--smoke"])?).await?;
    let left = format!("remove VM {} ", clinic.sim.snapshot().created()[0].vmid);
    found.assert_problems(&[(0, &left)]);
    Ok(())
}

#[tokio::test]
async fn an_interrupt_waits_for_the_step_under_way_and_leaves_nothing() -> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    let in_task = |gate| Fault::Task(TaskFault::Hold(gate));
    let in_reply: fn(Gate) -> Fault = Fault::HoldAfter;
    for (route, hold) in [(UPLOAD, in_reply), (CLONE, in_task)] {
        let gate = Gate::new();
        clinic
            .sim
            .inject(Rule::on("POST", route, hold(gate.clone())))?;
        let mut doctor = start(&clinic, Stdio::piped())?;
        interrupt_at(&gate, &mut doctor).await?;
        gate.release();

        let found = Diagnosis::of(&doctor.wait_with_output().await?)?;
        found.assert_problems(&[(0, "interrupted")]);
        assert_nothing_left(&clinic.sim);
    }
    let destroyed = clinic.sim.snapshot().destroyed;
    assert!(destroyed.len() == 2 && destroyed.iter().all(|vm| vm.boots.is_empty()));
    Ok(())
}

#[tokio::test]
async fn only_a_second_interrupt_gives_up_and_a_dead_terminal_changes_nothing() -> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    for signal in ["HUP", "TERM"] {
        let (up, down) = (Gate::new(), Gate::new());
        for (method, route, gate) in [("POST", UPLOAD, &up), ("DELETE", VM, &down)] {
            clinic
                .sim
                .inject(Rule::on(method, route, Fault::HoldAfter(gate.clone())))?;
        }
        let (_, dead) = std::io::pipe()?;
        let mut doctor = start(&clinic, dead)?;
        for gate in [up, down] {
            signal_at(&gate, &mut doctor, signal).await?;
            gate.release();
        }
        let found = Diagnosis::of(&doctor.wait_with_output().await?)?;
        found.assert_has("ok", "nothing is left");
        assert_nothing_left(&clinic.sim);
    }

    let gate = Gate::new();
    let held = Fault::Task(TaskFault::Hold(gate.clone()));
    clinic.sim.inject(Rule::on("POST", CLONE, held))?;
    let mut doctor = start(&clinic, Stdio::piped())?;
    interrupt_at(&gate, &mut doctor).await?;
    signal_at(&gate, &mut doctor, "INT").await?;
    let found = Diagnosis::of(&doctor.wait_with_output().await?)?;
    found.assert_has("problem", "not removed: interrupted");
    Ok(())
}
