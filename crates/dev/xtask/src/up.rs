//! `cargo xtask up`: a test bed for a person's shell.
//!
//! The full level runs in a network namespace. There, a second copy of this program offers the
//! API server and the simulator on Unix sockets, and the first forwards the same ports to them.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use capve_testbed::relay::Relays;
use capve_testbed::{Bed, Level, Port, Sandbox, World, isolation, programs};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::ChildStdout;
use tokio::signal::unix::{SignalKind, signal};

const SOCKETS: &str = "CAPVE_SOCKETS";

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
    let path = env_file();
    fs::create_dir_all(path.parent().context("the file has no directory")?)?;
    let config = world.bed.clusterctl_config().ok();
    Ok(fs::write(path, world.rehearsal(config)?)?)
}
