//! How scenarios end, and how that is printed.

use std::fmt;
use std::time::Duration;

use anyhow::Result;

/// How a scenario ended, with what it saw or the reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed(String),
    Failed(String),
    Skipped(String),
}

impl Outcome {
    pub(crate) fn interrupted() -> Self {
        Self::Skipped("interrupted".into())
    }

    /// This outcome, unless a later step has failed.
    pub(crate) fn and(self, step: Result<()>) -> Self {
        match (self, step) {
            (outcome, Ok(())) => outcome,
            (Self::Failed(first), Err(error)) => Self::Failed(format!("{first}\n{error:#}")),
            (_, Err(error)) => Self::Failed(format!("{error:#}")),
        }
    }

    pub(crate) fn line(&self, name: &str, took: Duration) -> String {
        let (word, text) = match self {
            Self::Passed(text) => ("passed", text),
            Self::Failed(text) => ("FAILED", text),
            Self::Skipped(text) => ("skipped", text),
        };
        let text = text.trim_end().replace('\n', "\n    ");
        format!("{word:<8}{name:<15}{:>4} s  {text}", took.as_secs())
    }
}

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// The scenarios by name, in the order in which they ran.
    pub outcomes: Vec<(&'static str, Outcome)>,
}

impl Summary {
    /// A run in which everything was skipped has shown nothing.
    pub fn is_success(&self) -> bool {
        let [passed, failed, _] = self.counts();
        passed > 0 && failed == 0
    }

    fn counts(&self) -> [usize; 3] {
        let [mut passed, mut failed, mut skipped] = [0; 3];
        for (_, outcome) in &self.outcomes {
            match outcome {
                Outcome::Passed(_) => passed += 1,
                Outcome::Failed(_) => failed += 1,
                Outcome::Skipped(_) => skipped += 1,
            }
        }
        [passed, failed, skipped]
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [passed, failed, skipped] = self.counts();
        write!(f, "{passed} passed, {failed} failed, {skipped} skipped")
    }
}
