//! Why a seed cannot be built. No variant carries bootstrap data.

use crate::{MAX_BOOTSTRAP_BYTES, MAX_UNPACKED_BYTES};

/// A fault in the inputs. The message is safe to show in a condition.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the bootstrap data is empty: check the bootstrap provider")]
    BootstrapEmpty,
    #[error(
        "the bootstrap data has {size} bytes and the limit is {MAX_BOOTSTRAP_BYTES}: \
         move large files into the image"
    )]
    BootstrapTooLarge { size: usize },
    #[error(
        "the bootstrap data unpacks to more than {MAX_UNPACKED_BYTES} bytes: \
         move large files into the image"
    )]
    UnpackedTooLarge,
    #[error("the bootstrap data starts like gzip but is damaged: check the bootstrap provider")]
    DamagedGzip,
    #[error("the bootstrap data is not a usable Ignition config: {0}")]
    Ignition(String),
    #[error("{field}: {problem}")]
    Invalid { field: String, problem: String },
    #[error("cannot write {what}: {cause}")]
    Write { what: &'static str, cause: String },
}

impl Error {
    pub(crate) fn invalid(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::Invalid {
            field: field.into(),
            problem: problem.into(),
        }
    }

    pub(crate) fn write(what: &'static str, cause: impl ToString) -> Self {
        Self::Write {
            what,
            cause: cause.to_string(),
        }
    }
}
