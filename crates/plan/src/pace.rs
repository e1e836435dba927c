//! The pause before an action is tried again.

use std::time::Duration;

const FIRST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(30);
/// Pauses are this many times as long when each try downloads a whole image.
pub const DEARLY: u32 = 60;

/// The pause after `failures` in a row. `jitter`, from 0 to 1, takes off up to a quarter.
pub fn after_failures(failures: u32, jitter: f64) -> Duration {
    let full = FIRST
        .saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)))
        .min(LONGEST);
    full.mul_f64(1.0 - jitter.clamp(0.0, 1.0) / 4.0)
}

/// Whether to give up a clone whose machine has had so many failed migrations. Another VMID or host
/// may do better, but each new clone is a whole copy, so they come ever more rarely.
pub fn starts_over(failed_migrations: u32) -> bool {
    failed_migrations >= 4 && failed_migrations.is_power_of_two()
}

/// The pause after an action has succeeded `successes` times in quick succession. That happens
/// under HA, where success means only "requested", and when someone keeps undoing our work.
pub fn after_successes(successes: u32, jitter: f64) -> Duration {
    match successes {
        0 | 1 => Duration::ZERO,
        more => after_failures(more - 1, jitter),
    }
}
