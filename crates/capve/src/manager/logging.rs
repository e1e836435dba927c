//! Where log lines go, and which.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::options::LogFormat;

pub(super) fn start(verbosity: u8, format: LogFormat) {
    let wanted = EnvFilter::try_from_default_env().unwrap_or_else(|_| {
        EnvFilter::new(match verbosity {
            0..2 => "warn,capve=info",
            2..6 => "warn,capve=debug",
            6.. => "info,capve=trace",
        })
    });
    // kube logs the whole of a reply that it cannot parse, and that may be a Secret.
    let discreet = filter_fn(|line| !line.target().starts_with("kube_client"));
    let logger = tracing_subscriber::registry().with(wanted).with(discreet);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(stderr)
        .with_target(false);
    // Fails only if the process already has a logger, which then serves.
    let _ = match format {
        LogFormat::Text => logger
            .with(lines.with_ansi(stderr().is_terminal()))
            .try_init(),
        LogFormat::Json => logger
            .with(lines.json().flatten_event(true).with_span_list(false))
            .try_init(),
    };
}
