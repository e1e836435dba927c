//! `capve-live` as a process, against the simulator.

use std::process::Stdio;

use anyhow::{Context, Result};
use capve_sim::{Config, Fault, Gate, Rule, Sim, TOKEN_ID, TOKEN_SECRET};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

const OPTIONS: &str = "--template 9000 --bridge vmbr0 --addresses 192.0.2.10-192.0.2.29 \
                       --gateway 192.0.2.1/24 --time-scale 20 --scenario linked,full";

fn live(sim: &Sim) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_capve-live"));
    command
        .args(OPTIONS.split_whitespace())
        .env("PROXMOX_URL", sim.url())
        .env("PROXMOX_TOKEN", TOKEN_ID)
        .env("PROXMOX_SECRET", TOKEN_SECRET)
        .env("PROXMOX_FINGERPRINT", sim.fingerprint())
        .env_remove("PROXMOX_INSECURE")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    command
}

#[tokio::test]
async fn it_sends_nothing_without_a_range_or_to_an_untrusted_certificate() -> Result<()> {
    let sim = Sim::start(Config::default()).await?;
    let mut untrusting = live(&sim);
    untrusting
        .arg("--vmids=500-519")
        .env("PROXMOX_FINGERPRINT", "00".repeat(32));
    for (mut command, words) in [(live(&sim), "--vmids"), (untrusting, "not trusted")] {
        let output = command.output().await?;
        let errors = String::from_utf8(output.stderr)?;
        assert_eq!(output.status.code(), Some(2), "{errors}");
        assert!(errors.contains(words), "{errors}");
    }
    assert_eq!(sim.request_count(), 0);
    Ok(())
}

mod with_a_bed {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn sigterm_ends_it_after_the_clean_up() -> Result<()> {
        let sim = Sim::start(Config::default().time_scale(20.0)).await?;
        let gate = Gate::new();
        let start = "/nodes/{node}/qemu/{vmid}/status/start";
        sim.inject(Rule::on("POST", start, Fault::HoldBefore(gate.clone())))?;
        let mut child = live(&sim).arg("--vmids=500-519").spawn()?;
        let mut errors = BufReader::new(child.stderr.take().context("no stderr")?).lines();
        tokio::select! {
            () = gate.reached() => {}
            status = child.wait() => panic!("it ended early: {status:?}"),
        }
        assert_eq!(sim.snapshot().created().len(), 1);

        let kill = format!("kill {}", child.id().context("it has ended")?);
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .await?
                .success()
        );
        while !(errors.next_line().await?.context("no word of it")?).starts_with("Cleaning up") {}
        gate.release();
        let output = child.wait_with_output().await?;
        let text = String::from_utf8(output.stdout)?;
        assert_eq!(output.status.code(), Some(130), "{text}");
        assert!(
            text.ends_with("\n0 passed, 0 failed, 2 skipped\n"),
            "{text}"
        );
        let left = sim.snapshot();
        assert!(left.created().is_empty() && left.isos.is_empty(), "{text}");
        Ok(())
    }
}
