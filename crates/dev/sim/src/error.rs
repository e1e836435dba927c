//! Errors in Proxmox's form: a status, a message and a reason per refused parameter.

use std::collections::BTreeMap;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the simulator refused a call or an administrator's operation.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}{}", list(.errors))]
pub struct Error {
    pub(crate) status: u16,
    pub(crate) message: String,
    pub(crate) errors: BTreeMap<String, String>,
    /// Lines that only the log of a task shows.
    pub(crate) log: Vec<String>,
    pub(crate) delivery: Delivery,
}

/// How a client learns of an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delivery {
    Json,
    StatusLine,
    ClosedConnection,
}

fn list(errors: &BTreeMap<String, String>) -> String {
    errors
        .iter()
        .map(|(name, reason)| format!(" {name}: {}", reason.trim_end()))
        .collect()
}

impl Error {
    /// Whatever a Perl handler dies with is a 500, a missing object included.
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self::status(500, message)
    }

    pub(crate) fn status(status: u16, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
            errors: BTreeMap::new(),
            log: Vec::new(),
            delivery: Delivery::Json,
        }
    }

    pub(crate) fn params(errors: BTreeMap<String, String>) -> Self {
        Self {
            errors,
            ..Self::status(400, "Parameter verification failed.")
        }
    }

    pub(crate) fn param(name: &str, reason: impl Into<String>) -> Self {
        Self::params([(name.to_owned(), reason.into())].into())
    }

    pub(crate) fn delivered(self, delivery: Delivery) -> Self {
        Self { delivery, ..self }
    }

    pub(crate) fn logging(mut self, line: impl Into<String>) -> Self {
        self.log.push(line.into());
        self
    }

    /// The error as Perl prints it, when a task or another error passes it on.
    pub(crate) fn flatten(&self) -> String {
        let status = if self.status == 500 {
            String::new()
        } else {
            format!("{} ", self.status)
        };
        let reasons = self
            .errors
            .iter()
            .map(|(name, reason)| format!("\n{name}: {}", reason.trim_end()));
        status + &self.message + &reasons.collect::<String>()
    }

    pub(crate) fn forbidden(detail: &str) -> Self {
        Self::status(403, format!("Permission check failed ({detail})"))
    }
}

/// Formats an [`Error`] with status 500.
macro_rules! error {
    ($($message:tt)+) => { $crate::Error::new(format!($($message)+)) };
}

/// Returns a 500 unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error::error!($($message)+));
        }
    };
}

pub(crate) use {ensure, error};
