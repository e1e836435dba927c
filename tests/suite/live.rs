//! The live level, against the simulator. See `docs/development/testing.md`.

use std::path::Path;
use std::sync::Arc;

use capve_live::{Credentials, Live, Options, Outcome, Summary};
use capve_sim::{
    Config, Download, Fault, Gate, Rule, Sim, TOKEN_ID, TOKEN_SECRET, TaskFault, Version, VmSpec,
};
use capve_testbed::{Sandbox, programs};
use clap::Parser;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::prelude::*;
use crate::support::{CLONE, START, UPLOAD};

const OPTIONS: &str = "live --template 9000 --bridge vmbr0 --addresses 192.0.2.10-192.0.2.29 \
                       --gateway 192.0.2.1/24 --time-scale 20 --patience 120";
const VMIDS: &str = "--vmids 500-529";
const IMAGE: &str = "https://images.example/node.qcow2?signature=5ec2e7";
const SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

/// A Proxmox with a guest on either side of the range.
async fn proxmox(version: Version) -> Result<Sim> {
    let config = Config::default().version(version).time_scale(20.0);
    let neighbour = |vmid| VmSpec::new(vmid, "pve1", "ceph").running();
    Ok(Sim::start(config.vm(neighbour(499)).vm(neighbour(530))).await?)
}

async fn prepare(sim: &Sim, options: &str) -> Result<Live> {
    let options = Options::try_parse_from(format!("{OPTIONS} {options}").split_whitespace())?;
    let variable = |name: &str| match name {
        "PROXMOX_URL" => Some(sim.urls().join(",")),
        "PROXMOX_TOKEN" => Some(TOKEN_ID.into()),
        "PROXMOX_SECRET" => Some(TOKEN_SECRET.into()),
        "PROXMOX_ROOT_CA" => Some(sim.ca_pem().into()),
        _ => None,
    };
    Live::prepare(options, Credentials::read(variable, None)?).await
}

/// Also checks that Proxmox is afterwards as it was, whatever the outcome.
async fn run(sim: &Sim, live: Live, interrupt: &CancellationToken) -> Result<(Summary, String)> {
    let capve = tokio::task::spawn_blocking(programs::capve).await??;
    let (bed, mut output) = (Bed::shared().await?, Vec::new());
    let summary = live.run(&bed, &capve, interrupt, &mut output).await;
    let output = String::from_utf8(output)?;
    assert!(output.ends_with(&format!("\n{summary}\n")), "{output}");

    let left = sim.snapshot();
    assert!(left.vms.keys().eq(&[499, 530, 9000]), "{output}");
    assert!(left.vms[&499].running && left.vms[&530].running);
    assert!(left.orphaned_volumes().is_empty(), "{output}");
    assert!(left.isos.is_empty() && left.imports.is_empty(), "{output}");
    assert!(left.ha.resources.is_empty(), "{output}");
    assert!(left.ha.groups.is_empty() && left.ha.rules.is_empty());
    Ok((summary, output))
}

fn transcript(dir: &Path, file: &str) -> Result<Vec<Value>> {
    let text = std::fs::read_to_string(dir.join(file))?;
    text.lines().map(|l| Ok(serde_json::from_str(l)?)).collect()
}

fn is_upload(exchange: &&Value) -> bool {
    exchange.text("/path").ends_with("/upload")
}

#[tokio::test(flavor = "multi_thread")]
async fn the_scenarios_pass_and_are_recorded_without_secrets() -> Result<()> {
    let (sim, scratch) = (proxmox(Version::Pve9).await?, Sandbox::new()?);
    sim.add_download(IMAGE, Download::new("abc"));
    let dir = scratch.dir();
    let options = format!(
        "{VMIDS} --image-url {IMAGE} --image-checksum {SHA256} --record {}",
        dir.display()
    );
    let hosts = sim.clone();
    let corosync = move |action: &str, host: &str| match action {
        "stop" => Ok(hosts.stop_corosync(host)?),
        _ => Ok(hosts.reconnect(host)?),
    };
    let live = prepare(&sim, &options).await?;
    let live = live.with_corosync(Arc::new(corosync));
    let (summary, output) = run(&sim, live, &CancellationToken::new()).await?;
    let has_passed = |(_, outcome): &(_, Outcome)| matches!(outcome, Outcome::Passed(_));
    assert!(summary.outcomes.iter().all(has_passed), "{output}");
    assert!(summary.is_success());

    let linked = transcript(dir, "pve9-linked.jsonl")?;
    let upload = linked.iter().find(is_upload).unwrap();
    assert_eq!(
        [
            &upload["endpoint"],
            &upload["reason"],
            &upload["task"]["exitstatus"]
        ],
        ["pve1", "OK", "OK"]
    );
    assert!(upload.text("/params/filename/file").ends_with(".iso"));
    assert!(upload["params"]["filename"]["bytes"].as_u64() > Some(0));
    assert!(upload.text("/body/data").starts_with("UPID:"));
    assert!(!upload.items("/task/log").is_empty());
    assert!(
        json!(transcript(dir, "pve9-image.jsonl")?)
            .to_string()
            .contains("qcow2?(hidden)")
    );
    for file in std::fs::read_dir(dir)? {
        let text = std::fs::read_to_string(file?.path())?;
        for secret in [TOKEN_SECRET, "signature=", "#cloud-config"] {
            assert!(!text.contains(secret), "{secret}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn nothing_is_written_without_a_range_that_is_free() -> Result<()> {
    let sim = proxmox(Version::Pve9).await?;
    for (options, words) in [
        ("", "--vmids <FIRST-LAST>"),
        ("--vmids 529-500", "the lower one first"),
        ("--vmids 499-530", "in use by guest 499, guest 530"),
        ("--vmids 8990-9009", "in use by guest 9000"),
    ] {
        let refusal = prepare(&sim, options).await.err().unwrap();
        assert!(refusal.to_string().contains(words), "{refusal}");
    }
    assert!(sim.requests().iter().all(|request| !request.is_write()));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interrupt_in_the_middle_of_a_clone_leaves_nothing() -> Result<()> {
    let (sim, gate) = (proxmox(Version::Pve9).await?, Gate::new());
    let hold = Fault::Task(TaskFault::Hold(gate.clone()));
    sim.inject(Rule::on("POST", CLONE, hold))?;
    let live = prepare(&sim, &format!("{VMIDS} --scenario full,ha")).await?;
    let interrupt = CancellationToken::new();
    let raised = interrupt.clone();
    tokio::spawn(async move {
        gate.reached().await;
        raised.cancel();
        gate.release();
    });
    let (summary, output) = run(&sim, live, &interrupt).await?;
    assert_eq!(
        summary.to_string(),
        "0 passed, 0 failed, 2 skipped",
        "{output}"
    );
    assert!(!summary.is_success());
    assert_eq!(sim.snapshot().destroyed.len(), 1);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn one_lost_upload_fails_the_burst_which_is_cleaned_up_before_the_next() -> Result<()> {
    let (sim, scratch) = (proxmox(Version::Pve8).await?, Sandbox::new()?);
    sim.inject(Rule::on("POST", UPLOAD, Fault::DropBefore))?;
    let dir = scratch.dir();
    let options = format!(
        "{VMIDS} --scenario burst,image,ha --record {}",
        dir.display()
    );
    let live = prepare(&sim, &options).await?;
    let (summary, output) = run(&sim, live, &CancellationToken::new()).await?;
    assert_eq!(
        summary.to_string(),
        "1 passed, 1 failed, 1 skipped",
        "{output}"
    );
    assert!(output.contains("give --image-url"), "{output}");
    assert!(output.contains("1 of 13 uploads were lost"), "{output}");
    let burst = transcript(dir, "pve8-burst.jsonl")?;
    let lost = burst.iter().filter(is_upload).filter(|u| u["status"] == 0);
    assert_eq!(lost.count(), 1);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_storage_that_cannot_be_listed_does_not_save_a_vm_from_the_clean_up() -> Result<()> {
    let sim = proxmox(Version::Pve9).await?;
    let live = prepare(&sim, &format!("{VMIDS} --scenario linked")).await?;
    let (interrupt, watched) = (CancellationToken::new(), sim.clone());
    let raised = interrupt.clone();
    sim.set_hook(move |request| {
        if request.is("POST", START) {
            raised.cancel();
        }
        let is_listing = request.path.ends_with("/ceph/content");
        let fails = is_listing && !watched.snapshot().created().is_empty();
        fails.then(|| Fault::refuse(500, "rbd error: rbd: listing images failed"))
    });
    let (summary, output) = run(&sim, live, &interrupt).await?;
    sim.clear_faults();
    assert_eq!(
        summary.to_string(),
        "0 passed, 0 failed, 1 skipped",
        "{output}"
    );
    assert!(!sim.fired().is_empty());
    Ok(())
}
