//! The limits on a seed, and why one cannot be built. No variant carries bootstrap data.

/// The most bootstrap data that a seed takes: 1 MiB, which is also all that a Secret holds.
pub const MAX_BOOTSTRAP_BYTES: usize = 1 << 20;

/// The most that gzipped bootstrap data may unpack to: 8 MiB.
pub const MAX_UNPACKED_BYTES: usize = 8 << 20;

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
