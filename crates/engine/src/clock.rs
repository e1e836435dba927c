//! The time that capve's timers run on.
//!
//! It is real time, unless a test speeds it up to match a simulated Proxmox. Timestamps that are
//! written down stay real; only waits shrink and measured spans grow.

use std::str::FromStr;
use std::time::{Duration, Instant};

use jiff::Timestamp;

const MAX_SCALE: f64 = 10_000.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clock {
    scale: f64,
}

impl Clock {
    /// How many seconds pass on this clock in one real second.
    pub fn scale(self) -> f64 {
        self.scale
    }

    /// The real time that `duration` takes on this clock.
    pub fn scaled(self, duration: Duration) -> Duration {
        Duration::try_from_secs_f64(duration.as_secs_f64() / self.scale).unwrap_or(duration)
    }

    pub async fn sleep(self, duration: Duration) {
        tokio::time::sleep(self.scaled(duration)).await;
    }

    /// The time that has passed on this clock since `start`.
    pub fn elapsed(self, start: Instant) -> Duration {
        self.stretched(start.elapsed())
    }

    /// The real time of day.
    pub fn now(self) -> Timestamp {
        Timestamp::now()
    }

    /// The time that has passed on this clock since `start`; zero if that lies ahead.
    pub fn since(self, start: Timestamp) -> Duration {
        self.stretched(Duration::try_from(self.now().duration_since(start)).unwrap_or_default())
    }

    fn stretched(self, real: Duration) -> Duration {
        Duration::try_from_secs_f64(real.as_secs_f64() * self.scale).unwrap_or(Duration::MAX)
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self { scale: 1.0 }
    }
}

impl FromStr for Clock {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse() {
            Ok(scale) if (1.0..=MAX_SCALE).contains(&scale) => Ok(Self { scale }),
            _ => Err(format!("expected a number from 1 to {MAX_SCALE}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    #[test]
    fn a_fast_clock_shortens_waits_and_lengthens_spans() {
        let clock: Clock = "10".parse().unwrap();
        assert_eq!(
            clock.scaled(Duration::from_secs(30)),
            Duration::from_secs(3)
        );
        let minute = SignedDuration::from_mins(1);
        assert!(clock.since(clock.now() - minute) >= Duration::from_secs(600));
        assert_eq!(clock.since(clock.now() + minute), Duration::ZERO);
    }

    #[test]
    fn a_scale_that_would_stop_time_is_refused() {
        for text in ["0", "-1", "NaN", "inf", "fast"] {
            assert!(text.parse::<Clock>().is_err(), "{text}");
        }
    }
}
