//! The simulator with other programs: its own binary, and an independent client.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use capve_sim::{Sim, TOKEN_ID, TOKEN_SECRET, Token};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::support::{fast, seed, send, sha256};

const PROXMOXER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/proxmoxer");
const BINARY: &str = env!("CARGO_BIN_EXE_capve-sim");

async fn output(command: &mut Command) -> String {
    let output = command
        .output()
        .await
        .unwrap_or_else(|why| panic!("cannot run {command:?}: {why}"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// A Python with the pinned proxmoxer, installed once per user.
async fn python() -> PathBuf {
    let requirements = Path::new(PROXMOXER).join("requirements.txt");
    let pins = sha256(&fs::read(&requirements).unwrap());
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache
        .unwrap_or_else(|| std::env::home_dir().unwrap().join(".cache"))
        .join("capve");
    fs::create_dir_all(&cache).unwrap();
    let lock = fs::File::create(cache.join("proxmoxer.lock")).unwrap();
    lock.lock().unwrap();
    let venv = cache.join(format!("proxmoxer-{}", &pins[..12]));
    let (python, installed) = (venv.join("bin/python"), venv.join("installed"));
    if !installed.exists() || !python.exists() {
        output(
            Command::new("python3")
                .args(["-m", "venv", "--clear"])
                .arg(&venv),
        )
        .await;
        output(
            Command::new(&python)
                .args(["-m", "pip", "install", "-r"])
                .arg(&requirements),
        )
        .await;
        fs::write(installed, "").unwrap();
    }
    python
}

#[tokio::test]
async fn proxmoxer_clones_uploads_starts_and_deletes() {
    let python = python().await;
    let sim = Sim::start(fast().token(Token::new("root@pam", "secret")))
        .await
        .unwrap();
    let directory = tempfile::tempdir().unwrap();
    let (ca, iso) = (
        directory.path().join("ca.pem"),
        directory.path().join("seed.iso"),
    );
    fs::write(&ca, sim.ca_pem()).unwrap();
    fs::write(&iso, seed()).unwrap();
    for (vmid, user, secret) in [
        ("100", TOKEN_ID, TOKEN_SECRET),
        ("101", "root@pam", "secret"),
    ] {
        let mut command = Command::new(&python);
        // Without the environment, no proxy or CA bundle comes between the two.
        command
            .env_clear()
            .arg(Path::new(PROXMOXER).join("life_cycle.py"));
        command
            .arg(sim.url().rsplit(':').next().unwrap())
            .args([&ca, &iso])
            .args([vmid, user, secret]);
        assert_eq!(
            output(&mut command).await.trim(),
            format!("VM {vmid} is running - destroy failed")
        );

        let snapshot = sim.snapshot();
        let vm = snapshot.destroyed.last().unwrap();
        assert_eq!(
            (vm.created_by.as_deref(), vm.get("tags")),
            (Some(user), Some("a;b"))
        );
        assert_eq!(
            vm.boots[0].seed_text("meta-data"),
            Some("instance-id: one\n")
        );
        assert_eq!(
            (
                snapshot.vms.len(),
                snapshot.volumes.len(),
                snapshot.isos.len()
            ),
            (1, 1, 0)
        );
    }
}

#[tokio::test]
async fn the_binary_serves_the_cluster_in_a_file() {
    let directory = tempfile::tempdir().unwrap();
    let (file, ca) = (
        directory.path().join("sim.yaml"),
        directory.path().join("ca.pem"),
    );
    let printed = output(Command::new(BINARY).arg("--print-config")).await;
    fs::write(&file, printed.replace("pve9", "pve8")).unwrap();
    let mut command = Command::new(BINARY);
    command.arg("--config").arg(&file).arg("--ca-file").arg(&ca);
    let mut child = command
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let first = lines.next_line().await.unwrap().unwrap();
    let url = first.strip_prefix("host pve1 ").unwrap();

    let ca = reqwest::Certificate::from_pem(&fs::read(ca).unwrap()).unwrap();
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([ca])
        .build()
        .unwrap();
    let request = client.get(format!("{url}/api2/json/version"));
    let request = request.header(
        "Authorization",
        format!("PVEAPIToken={TOKEN_ID}={TOKEN_SECRET}"),
    );
    assert_eq!(send(request).await.unwrap().data()["release"], "8.4");
    child.kill().await.unwrap();

    fs::write(&file, "hostz: []").unwrap();
    let refused = Command::new(BINARY)
        .arg("--config")
        .arg(&file)
        .output()
        .await
        .unwrap();
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("hostz"),
        "{refused:?}"
    );
}
