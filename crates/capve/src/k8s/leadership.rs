//! Whether this manager may write. Every write asks first.
//!
//! It reads the clock itself, so it also stops a process that was frozen past the end of its term
//! and whose elector has not run since.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this manager is not the leader")]
pub struct NotLeading;

#[derive(Clone, Copy, Debug, Default)]
enum Term {
    #[default]
    None,
    Until(Instant),
    /// There is no election.
    Unlimited,
}

#[derive(Clone, Debug, Default)]
pub struct Leadership(Arc<Mutex<Term>>);

impl Leadership {
    /// Succeeds only while no other manager can have begun to lead.
    pub fn check(&self) -> Result<(), NotLeading> {
        match *self.0.lock() {
            Term::Unlimited => Ok(()),
            Term::Until(end) if Instant::now() < end => Ok(()),
            Term::Until(_) | Term::None => Err(NotLeading),
        }
    }

    pub(crate) fn lead_until(&self, end: Instant) {
        *self.0.lock() = Term::Until(end);
    }

    pub(crate) fn lead_unopposed(&self) {
        *self.0.lock() = Term::Unlimited;
    }

    pub(crate) fn resign(&self) {
        *self.0.lock() = Term::None;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_term_ends_without_anyone_ending_it() {
        let leadership = Leadership::default();
        assert_eq!(leadership.check(), Err(NotLeading));
        leadership.lead_until(Instant::now() + Duration::from_hours(1));
        assert_eq!(leadership.check(), Ok(()));
        leadership.lead_until(Instant::now());
        assert_eq!(leadership.check(), Err(NotLeading));
    }
}
