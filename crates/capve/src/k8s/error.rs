//! How a Kubernetes call can end, sorted by what the caller does next.

use std::time::Duration;

use super::NotLeading;

const DEADLINE: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The object changed since it was read. Nothing was written.
    #[error("the object was changed by someone else")]
    Conflict,
    #[error("the object no longer exists")]
    NotFound,
    #[error("an object of that name already exists")]
    AlreadyExists,
    /// The API server said no, and would again. Nothing was written.
    #[error("Kubernetes refused the request: {0}")]
    Refused(String),
    /// No lasting answer came. A write may or may not have happened.
    #[error("the Kubernetes API failed: {0}")]
    Unknown(String),
    #[error(transparent)]
    NotLeading(#[from] NotLeading),
}

impl Error {
    /// Whether nothing can be made in the namespace any more, because it is being deleted.
    pub(crate) fn is_namespace_terminating(&self) -> bool {
        matches!(self, Self::Refused(why) if why.contains("being terminated"))
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.is_already_exists() => Self::AlreadyExists,
            kube::Error::Api(status) if status.is_conflict() => Self::Conflict,
            kube::Error::Api(status) if status.is_not_found() => Self::NotFound,
            kube::Error::Api(status) if is_transient(&status) => Self::Unknown(status.message),
            kube::Error::Api(status) if (400..500).contains(&status.code) => {
                Self::Refused(status.message)
            }
            kube::Error::Api(status) => Self::Unknown(status.message),
            // The parser's message may quote the reply, which may be a Secret.
            kube::Error::SerdeError(_) => Self::Unknown("its reply could not be parsed".into()),
            other => Self::Unknown(other.to_string()),
        }
    }
}

/// Whether a refusal is temporary, and says nothing about the request: throttling, a token
/// that is being renewed, an expired list, or an admission plugin that is still starting.
fn is_transient(status: &kube::core::Status) -> bool {
    const STARTING: [&str; 2] = [
        "not yet ready to handle request",
        "status unknown for quota",
    ];
    matches!(status.code, 401 | 408 | 410 | 425 | 429)
        || (status.details.as_ref()).is_some_and(|details| details.retry_after_seconds > 0)
        || STARTING.iter().any(|words| status.message.contains(words))
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Refused(format!("the request could not be encoded: {error}"))
    }
}

/// Runs one Kubernetes request under the common deadline.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    // Boxed, so that a reconciler's future does not grow by kube's for each call that it may make.
    match tokio::time::timeout(DEADLINE, Box::pin(request)).await {
        Ok(reply) => Ok(reply?),
        Err(_) => Err(Error::Unknown(format!(
            "no reply within {} s",
            DEADLINE.as_secs()
        ))),
    }
}
