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
