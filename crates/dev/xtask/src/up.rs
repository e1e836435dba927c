//! `cargo xtask up`: a test bed for a person's shell.
//!
//! The full level runs in a network namespace. There, a second copy of this program offers the
//! API server and the simulator on Unix sockets, and the first forwards the same ports to them.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use capve_sim::{Download, TOKEN_ID, TOKEN_SECRET};
use capve_testbed::relay::Relays;
use capve_testbed::{Bed, Level, Port, Sandbox, World, isolation, programs};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::ChildStdout;
use tokio::signal::unix::{SignalKind, signal};

const SOCKETS: &str = "CAPVE_SOCKETS";
/// The image that the sample `clusterctl.yaml` names, and the bytes that have its checksum.
const IMAGE_URL: &str = "https://images.example.com/kubernetes-v1.34.3.qcow2";
const IMAGE: &str = "a simulated image";

pub async fn run(level: Level) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let serve = async {
        match level {
            Level::Bare => serve(Bed::start().await?).await,
            Level::Full if isolation::is_inside() => serve(Bed::start_full().await?).await,
            Level::Full => forward().await,
        }
    };
    let outcome = tokio::select! {
        outcome = serve => outcome,
        _ = tokio::signal::ctrl_c() => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    let _ = fs::remove_file(env_file());
    outcome
}

fn env_file() -> PathBuf {
    programs::repository().join("target/testbed/env")
}

/// Runs capve and the simulator, in real time, for as long as capve lives.
async fn serve(bed: Arc<Bed>) -> Result<()> {
    let port = Port::claim()?;
    let world = World::setup()
        .on(&bed)
        .namespace("default")
        .flag("namespace", None)
        .sim(|mut config| {
            if let Some(host) = config.hosts.first_mut() {
                host.port = port.number();
            }
            config.time_scale(1.0)
        })
        .start()
        .await?;
    world.sim.add_download(IMAGE_URL, Download::new(IMAGE));
    write_env(&world)?;

    let mut relays = Relays::default();
    if let Some(sockets) = env::var_os(SOCKETS) {
        let proxmox = SocketAddr::from(([127, 0, 0, 1], port.number()));
        for address in [bed.admin().address, proxmox] {
            relays.unix_to_tcp(&socket(Path::new(&sockets), address), address)?;
            println!("{address}");
        }
    }
    let manager = world.manager()?;
    eprintln!("The bed is up, with a simulated Proxmox. Ctrl-C stops it.");
    eprintln!("  source {}", env_file().display());
    match bed.level() {
        Level::Bare => eprintln!("  kubectl get proxmoxclusters"),
        Level::Full => eprintln!("  clusterctl generate cluster demo | kubectl apply -f -"),
    }
    eprintln!("  tail -f {}/capve-1.log", world.sandbox.dir().display());
    while manager.process.exit_status().is_none() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    bail!("capve ended\n{}", manager.process.report(30))
}

/// Runs the full level in a namespace, and forwards each address that it prints.
async fn forward() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let command = || isolation::command(["up", "--level=full"]);
    let mut command = tokio::task::spawn_blocking(command).await??;
    let mut inner = (sandbox.adopt(&mut command))
        .env(SOCKETS, sandbox.dir())
        .stdout(Stdio::piped())
        .spawn()?;
    let output = inner.stdout.take().context("the bed has no output")?;
    let mut lines = BufReader::new(ChildStdout::from_std(output)?).lines();
    let mut relays = Relays::default();
    while let Some(line) = lines.next_line().await? {
        let address = line.parse()?;
        relays
            .tcp_to_unix(address, socket(sandbox.dir(), address))
            .await?;
    }
    bail!("the bed ended with {}", inner.wait()?)
}

fn socket(dir: &Path, address: SocketAddr) -> PathBuf {
    dir.join(format!("{}.sock", address.port()))
}

fn write_env(world: &World) -> Result<()> {
    let (bed, sandbox) = (&world.bed, &world.sandbox);
    let bin = sandbox.dir().join("bin");
    fs::create_dir(&bin)?;
    symlink(&bed.programs().kubectl, bin.join("kubectl"))?;
    symlink(programs::capve()?, bin.join("capve"))?;
    if bed.level() == Level::Full {
        let script = format!(
            "#!/bin/sh\nexec {} --config {} \"$@\"\n",
            quoted(bed.clusterctl_program()?),
            quoted(bed.clusterctl_config()?),
        );
        let path = sandbox.write("bin/clusterctl", script)?;
        fs::set_permissions(path, fs::Permissions::from_mode(0o755))?;
    }
    let variables = [
        ("KUBECONFIG", quoted(bed.kubeconfig())),
        ("PATH", format!("{}:\"$PATH\"", quoted(bin))),
        ("PROXMOX_URL", quoted(world.sim.url())),
        ("PROXMOX_TOKEN", quoted(TOKEN_ID)),
        ("PROXMOX_SECRET", quoted(TOKEN_SECRET)),
        ("PROXMOX_ROOT_CA", quoted(world.sim.ca_pem())),
        ("CAPVE_BED_PID", std::process::id().to_string()),
    ];
    let lines = variables.map(|(name, value)| format!("export {name}={value}\n"));
    let path = env_file();
    fs::create_dir_all(path.parent().context("the file has no directory")?)?;
    Ok(fs::write(path, lines.concat())?)
}

/// One word for a POSIX shell.
fn quoted(text: impl AsRef<OsStr>) -> String {
    format!(
        "'{}'",
        text.as_ref().to_string_lossy().replace('\'', r"'\''")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_a_quoted_value_back_unchanged() {
        let value = "it's a $PATH; `with` \"all\" sorts!\n";
        let script = format!("printf %s {}", quoted(value));
        let output = std::process::Command::new("sh")
            .args(["-c", &script])
            .output();
        assert_eq!(output.unwrap().stdout, value.as_bytes());
    }
}
