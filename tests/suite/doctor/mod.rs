//! `capve doctor` against the simulator. Only a takeover needs Kubernetes.

mod endpoints;
mod inherited;
mod manifests;
mod role;
mod sites;
mod smoke;
mod takeover;
mod topology;

use std::fs::File;
use std::process::{Command, Output};

use capve_sim::{Config, Host, Sim, Storage, StorageKind, TOKEN_ID, TOKEN_SECRET, Token, VmSpec};
use capve_testbed::{Sandbox, programs};
use serde_json::Value;

use crate::prelude::*;

/// Three control-plane machines and two workers, with nothing wrong.
const MANIFEST: &str = include_str!("cluster.yaml");
const FILE: &str = "cluster.yaml";

/// A simulator, and a user's shell that is set up for it.
struct Clinic {
    sim: Sim,
    sandbox: Sandbox,
}

/// What a run printed as JSON.
struct Diagnosis(Value);

impl Clinic {
    async fn start(change: impl FnOnce(Config) -> Config) -> Result<Self> {
        let template = VmSpec::template(9000, "pve1", "ceph").set("cpu", "x86-64-v2-AES");
        Ok(Self {
            sim: Sim::start(change(Config::default().vm(template).time_scale(50.0))).await?,
            sandbox: Sandbox::new()?,
        })
    }

    fn doctor(&self, args: &[&str]) -> Result<Command> {
        let mut command = self.sandbox.command(&programs::capve()?);
        command.arg("doctor").args(args).envs([
            ("PROXMOX_URL", self.sim.urls().join(",")),
            ("PROXMOX_TOKEN", TOKEN_ID.into()),
            ("PROXMOX_SECRET", TOKEN_SECRET.into()),
            ("PROXMOX_ROOT_CA", self.sim.ca_pem().into()),
            ("CAPVE_TIME_SCALE", self.sim.time_scale().to_string()),
        ]);
        Ok(command)
    }

    fn reading(&self, manifest: impl AsRef<[u8]>, args: &[&str]) -> Result<Command> {
        self.sandbox.write(FILE, manifest)?;
        self.doctor(&[&["-f", FILE], args].concat())
    }

    async fn check(&self, manifest: impl AsRef<[u8]>) -> Result<Diagnosis> {
        diagnose(self.reading(manifest, &[])?).await
    }
}

async fn output(command: Command) -> Result<Output> {
    let mut command = tokio::process::Command::from(command);
    Ok(command.kill_on_drop(true).output().await?)
}

async fn diagnose(mut command: Command) -> Result<Diagnosis> {
    command.args(["--output", "json"]);
    Diagnosis::of(&output(command).await?)
}

impl Diagnosis {
    fn of(output: &Output) -> Result<Self> {
        let errors = String::from_utf8_lossy(&output.stderr);
        let report = serde_json::from_slice(&output.stdout);
        let found = Self(report.map_err(|error| anyhow::anyhow!("{error}: {errors}"))?);
        let problems = found.at("problem").len();
        assert_eq!(found.0["problems"], problems);
        assert_eq!(output.status.code(), Some((problems > 0).into()));
        assert!(!format!("{}{errors}", found.0).contains(TOKEN_SECRET));
        Ok(found)
    }

    /// The findings of one level, as `line subject: message fix`.
    fn at(&self, level: &str) -> Vec<String> {
        let findings = self.0.items("/findings").iter();
        let text = |finding: &Value| {
            let [subject, message, fix] =
                ["/subject", "/message", "/fix"].map(|at| finding.text(at));
            format!("{} {subject}: {message} {fix}", finding["line"])
        };
        findings
            .filter(|finding| finding["level"] == level)
            .map(text)
            .collect()
    }

    #[track_caller]
    fn assert_has(&self, level: &str, words: &str) {
        let found = self.at(level).iter().any(|text| text.contains(words));
        assert!(found, "no {level} says {words:?}: {:#}", self.0);
    }

    /// There are these problems and no others, each on its line; 0 stands for none.
    #[track_caller]
    fn assert_problems(&self, expected: &[(usize, &str)]) {
        let problems = self.at("problem");
        for (line, words) in expected {
            let start = if *line == 0 {
                "null ".into()
            } else {
                format!("{line} ")
            };
            let found = problems
                .iter()
                .any(|text| text.starts_with(&start) && text.contains(words));
            assert!(found, "no {words:?} on line {line}: {problems:#?}");
        }
        assert_eq!(problems.len(), expected.len(), "{problems:#?}");
    }

    fn hosts(&self) -> Vec<&str> {
        let machines = self.0.items("/machines").iter();
        machines.map(|machine| machine.text("/host")).collect()
    }
}

/// [`MANIFEST`], with the first of each text replaced.
#[track_caller]
fn edited(edits: &[(&str, &str)]) -> String {
    let mut manifest = MANIFEST.to_owned();
    for (from, to) in edits {
        assert!(manifest.contains(from), "the manifest has no {from:?}");
        manifest = manifest.replacen(from, to, 1);
    }
    manifest
}

/// The first line that has `words`.
fn line(manifest: &str, words: &str) -> usize {
    1 + manifest
        .lines()
        .take_while(|line| !line.contains(words))
        .count()
}

#[tokio::test]
async fn a_sound_set_up_shows_where_each_machine_lands_and_is_left_alone() -> Result<()> {
    let local = VmSpec::template(9001, "pve2", "local-lvm");
    let clinic = Clinic::start(|sim| sim.vm(local)).await?;
    let found = clinic.check(MANIFEST).await?;
    found.assert_problems(&[]);
    assert_eq!(found.at("warning"), [""; 0]);
    assert_eq!(found.hosts(), ["pve1", "pve2", "pve3", "pve1", "pve2"]);
    found.assert_has("ok", &clinic.sim.fingerprint());
    found.assert_has("ok", "5 of 11 are needed");

    let plain = output(clinic.doctor(&[])?).await?;
    let table = String::from_utf8(plain.stdout)?;
    assert!(plain.status.success() && !table.contains('\x1b'), "{table}");
    for words in [
        "has quorum",
        "bridges: vmbr0",
        "linked clones: pve1 (local), pve2 pve3 (shared)",
        "full clones: pve2 (local), pve1 pve3 (migration); linked clones: pve2 (local)\n",
        "\n0 problems, 0 warnings\n",
    ] {
        assert!(table.contains(words), "no {words:?} in\n{table}");
    }
    assert!(
        clinic
            .sim
            .requests()
            .iter()
            .all(|request| !request.is_write())
    );
    Ok(())
}

#[tokio::test]
async fn six_independent_mistakes_show_in_one_run() -> Result<()> {
    let staged = |name| Host::new(name).staged_bridges(&["vmbr9"]);
    let clinic = Clinic::start(|sim| sim.host(staged("pve1")).host(staged("pve2"))).await?;
    let manifest = edited(&[
        ("[pve1, pve2, pve3]", "[PVE1, pve2]"),
        ("gateway: 192.0.2.1", "gateway: 198.51.100.1"),
        ("192.0.2.20", "192.0.2.13"),
        ("templateID: 9000", "templateID: 9001"),
        ("bridge: vmbr0", "bridge: vmbr9"),
        ("numCores: 2", "storage: fast"),
    ]);
    let at = |words| line(&manifest, words);
    let mut expected = vec![
        (at("PVE1"), r#"write "PVE1" as "pve1""#),
        (at("gateway:"), "is outside 192.0.2.0/24"),
        (at("addresses:"), "and one more for a rolling update"),
        (at("9001"), "The nearest: 9000"),
        (at("network:"), "has no bridge vmbr9"),
        (at("storage: fast"), "has no active storage fast"),
    ];
    clinic.check(&manifest).await?.assert_problems(&expected);

    // Each of these stops the controller before it sees any of the six.
    clinic.sim.set_quorum(false);
    let blind = ["as pve1 sees it", "as pve2 sees it", "as pve3 sees it"];
    expected.extend(blind.map(|words| (0, words)));
    clinic.check(&manifest).await?.assert_problems(&expected);
    clinic.sim.revoke(TOKEN_ID, "/", "Sys.Audit")?;
    expected.truncate(6);
    expected.extend([(0, "HA) on / "), (0, "capacity) on /nodes ")]);
    clinic.check(&manifest).await?.assert_problems(&expected);
    Ok(())
}

#[tokio::test]
async fn a_url_with_the_api_path_works_and_a_near_miss_template_is_named() -> Result<()> {
    let talos = VmSpec::template(9000, "pve1", "ceph").set("tags", "amd64;nocloud;talos;v1.11");
    let clinic = Clinic::start(|sim| sim.vm(talos.unset("agent"))).await?;
    let run = async |policy: &str, args: &[&str]| {
        let selector = format!("templateSelector: {{matchTags: [talos], matchPolicy: {policy}}}");
        let manifest = edited(&[("templateID: 9000", &selector)]);
        let mut doctor = clinic.reading(&manifest, args)?;
        doctor.env("PROXMOX_URL", format!("{}/api2/json", clinic.sim.url()));
        anyhow::Ok((diagnose(doctor).await?, line(&manifest, "templateSelector")))
    };
    let (found, line) = run("exact", &[]).await?;
    found.assert_problems(&[(
        line,
        "9000 (template-9000) on pve1 also has amd64;nocloud;v1.11",
    )]);

    let (found, _) = run("uniqueSubset", &["--smoke"]).await?;
    found.assert_problems(&[]);
    found.assert_has("ok", "running:");
    let requests = clinic.sim.requests();
    assert!(
        requests
            .iter()
            .all(|request| !request.path.contains("/agent"))
    );
    Ok(())
}

#[tokio::test]
async fn an_untrusted_certificate_never_gets_the_token_and_hides_no_fault_of_the_manifest()
-> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    let manifest = edited(&[("numCores: 2", "numCore: 2")]);
    let misspelt = (line(&manifest, "numCore:"), "write numCores");
    let with = |variables: &[(&str, &str)]| {
        let mut doctor = clinic.reading(&manifest, &["--smoke"])?;
        doctor
            .env("PROXMOX_URL", clinic.sim.url())
            .env_remove("PROXMOX_ROOT_CA")
            .envs(variables.iter().copied());
        anyhow::Ok(diagnose(doctor))
    };
    let fingerprint = clinic.sim.fingerprint();
    let pin = format!("export PROXMOX_FINGERPRINT={fingerprint}");
    with(&[])?.await?.assert_problems(&[misspelt, (0, &pin)]);
    assert_eq!(clinic.sim.request_count(), 0);

    let pinned = ("PROXMOX_FINGERPRINT", fingerprint.as_str());
    let found = with(&[pinned, ("PROXMOX_SECRET", "wrong")])?.await?;
    found.assert_problems(&[misspelt, (0, "check the token's ID and secret")]);
    let found = with(&[("PROXMOX_URL", "")])?.await?;
    found.assert_problems(&[misspelt, (0, "set url")]);
    let found = with(&[("PROXMOX_INSECURE", "true")])?.await?;
    found.assert_problems(&[misspelt]);
    found.assert_has("warning", &pin);
    assert!(
        clinic.sim.snapshot().created().is_empty() && clinic.sim.snapshot().destroyed.is_empty()
    );
    Ok(())
}

#[tokio::test]
async fn one_fix_pins_every_url_and_keeps_what_is_trusted() -> Result<()> {
    // The hosts of one simulator share a certificate.
    let (clinic, other) = (
        Clinic::start(|sim| sim).await?,
        Clinic::start(|sim| sim).await?,
    );
    let (first, second) = (clinic.sim.fingerprint(), other.sim.fingerprint());
    let (bare, absent) = (first.replace(':', "").to_lowercase(), "ab".repeat(32));
    for (variable, value, untrusted, pins) in [
        ("PROXMOX_ROOT_CA", "", 2, format!("{first},{second}")),
        (
            "PROXMOX_ROOT_CA",
            clinic.sim.ca_pem(),
            1,
            format!("{first},{second}"),
        ),
        (
            "PROXMOX_FINGERPRINT",
            &format!("{absent} {bare}"),
            1,
            format!("{absent},{bare},{second}"),
        ),
    ] {
        let urls = format!("{},{}", clinic.sim.url(), other.sim.url());
        let mut doctor = clinic.doctor(&[])?;
        doctor.env("PROXMOX_URL", urls).env(variable, value);
        let problems = diagnose(doctor).await?.at("problem");
        let fix = format!("`export PROXMOX_FINGERPRINT={pins}`");
        assert!(
            problems.iter().all(|text| text.ends_with(&fix)),
            "{problems:#?}"
        );
        assert_eq!(problems.len(), untrusted);
    }
    Ok(())
}

#[tokio::test]
async fn hosts_fill_up_as_machines_are_placed_and_a_dead_one_is_passed_over() -> Result<()> {
    let small = |name| Host::new(name).memory_gib(12);
    let clinic = Clinic::start(|sim| sim.host(small("pve1")).host(small("pve2"))).await?;
    clinic.sim.host_down("pve3")?;
    let urls = clinic.sim.urls().join(",");
    let mut doctor = clinic.reading(edited(&[("replicas: 2", "replicas: 4")]), &[])?;
    doctor.env("PROXMOX_URL", urls);
    let found = diagnose(doctor).await?;
    found.assert_has(
        "problem",
        "only 3 of the 4 machines of demo-workers find a place",
    );
    found.assert_has(
        "problem",
        &clinic.sim.url_of("pve3")?.replace("https://", ""),
    );
    found.assert_has(
        "warning",
        "a rolling update of demo-control-plane would have to wait",
    );
    found.assert_has("warning", "pve3: is offline");
    assert_eq!(found.hosts().len(), 6);
    Ok(())
}

#[tokio::test]
async fn machines_that_share_vmids_are_counted_together() -> Result<()> {
    let clinic = Clinic::start(|sim| sim.vm(VmSpec::new(300, "pve1", "ceph"))).await?;
    let ranged = |first: [u32; 2], second: [u32; 2]| {
        let [first, second] = [first, second]
            .map(|[start, end]| format!("vmIDRange: {{start: {start}, end: {end}}}"));
        edited(&[("numCores: 2", &first), ("sourceNode: pve1", &second)])
    };
    for (first, second, words) in [
        (
            [200, 203],
            [200, 203],
            "200-203 has 4 free VMIDs for 5 machines of demo-control-plane, demo-workers",
        ),
        (
            [200, 203],
            [202, 204],
            "200-204 has 5 free VMIDs for 5 machines",
        ),
        (
            [200, 900],
            [299, 301],
            "299-301 has 2 free VMIDs for 2 machines of demo-workers, and one more",
        ),
    ] {
        let found = clinic.check(ranged(first, second)).await?;
        found.assert_has("problem", words);
        assert_eq!(found.0["problems"], 1);
    }

    let mut manifest = ranged([200, 205], [200, 205]);
    clinic.check(&manifest).await?.assert_problems(&[]);
    for name in ["a", "b"] {
        let spec = json!({"templateID": 9000, "virtualMachineID": 400, "network": {"networkDevices": [{"name": "net0", "bridge": "vmbr0"}]}});
        let machine = kind::PROXMOX_MACHINE.object(name, json!({"spec": spec}));
        manifest += &format!("---\n{machine}\n");
    }
    let twice = (
        manifest.lines().count(),
        "400 has 1 free VMID for 2 machines of a, b",
    );
    clinic.check(&manifest).await?.assert_problems(&[twice]);
    Ok(())
}

#[tokio::test]
async fn an_image_is_checked_before_it_has_templates() -> Result<()> {
    let clinic = Clinic::start(|sim| sim.without_vms()).await?;
    let found = clinic.check(with_image("node.qcow2")).await?;
    found.assert_problems(&[]);
    assert_eq!(found.hosts(), ["pve1", "pve2", "pve3", "pve1", "pve2"]);

    let no_imports = Storage::new("local", StorageKind::Dir).content(&["iso"]);
    let release = Some("8.1.4".into());
    let clinic = Clinic::start(|sim| Config { release, ..sim }.storage(no_imports)).await?;
    let found = clinic.check(with_image("node.qcow2.xz")).await?;
    for words in [
        "a compressed image",
        "takes Proxmox VE 8.4",
        "the content type import",
    ] {
        found.assert_has("problem", words);
    }
    Ok(())
}

/// [`MANIFEST`] with linked clones of an image whose content is `abc`.
fn with_image(file: &str) -> String {
    let spec = json!({
        "clusterName": CLUSTER,
        "url": format!("https://images.example/{file}"),
        "checksum": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        "storage": "local-lvm",
    });
    let image = kind::PROXMOX_IMAGE.object("node", json!({"spec": spec}));
    let machines = MANIFEST.replace("templateID: 9000", "imageRef: {name: node}");
    format!(
        "{}---\n{image}\n",
        machines.replace("full: true", "full: false")
    )
}
