//! The program behind `cargo xtask live`.

use std::io::{self, Write};
use std::process::{self, ExitCode};

use anyhow::Result;
use capve_live::{Credentials, Live, Options};
use capve_testbed::{Bed, programs};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// What a shell reports after Ctrl-C.
const INTERRUPTED: u8 = 130;

#[tokio::main]
async fn main() -> ExitCode {
    run(Options::parse()).await.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "error: {error:#}");
        ExitCode::from(2)
    })
}

async fn run(options: Options) -> Result<ExitCode> {
    let variable = |name: &str| std::env::var(name).ok();
    let credentials = Credentials::read(variable, options.proxmox_root_cert_file.as_deref())?;
    let live = Live::prepare(options, credentials).await?;
    let capve = programs::capve()?;
    let bed = Bed::start().await?;

    // Nothing has been written yet, so up to here a signal may simply end the program.
    let interrupt = on_signal()?;
    let summary = live.run(&bed, &capve, &interrupt, &mut io::stdout()).await;
    Ok(ExitCode::from(if interrupt.is_cancelled() {
        INTERRUPTED
    } else {
        u8::from(!summary.is_success())
    }))
}

/// The first signal asks for the clean-up. Ctrl-C during that gives it up.
fn on_signal() -> Result<CancellationToken> {
    let mut ctrl_c = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    let interrupt = CancellationToken::new();
    let raised = interrupt.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = ctrl_c.recv() => {}
            _ = terminate.recv() => {}
            _ = hang_up.recv() => {}
        }
        raised.cancel();
        // `eprintln` would panic if the terminal has gone.
        let _ = writeln!(io::stderr(), "Cleaning up. Ctrl-C gives that up.");
        ctrl_c.recv().await;
        let advice = "Look in Proxmox for guests in the VMID range, and for their capve-* files.";
        let _ = writeln!(io::stderr(), "{advice}");
        process::exit(INTERRUPTED.into());
    });
    Ok(interrupt)
}
