//! What a process has used so far, as Linux tells it.

use std::fs;

use anyhow::{Context, Result};

/// The unit of times in `/proc`.
const TICKS_PER_SECOND: f64 = 100.0;

/// User and system time of all its threads.
pub fn cpu_seconds(process: u32) -> Result<f64> {
    let stat = read(process, "stat")?;
    // The program's name comes before these, in brackets, and may hold anything.
    let (_, fields) = stat.rsplit_once(')').context("no name in /proc/PID/stat")?;
    let ticks = fields.split_whitespace().skip(11).take(2);
    let ticks: Result<f64, _> = ticks.map(str::parse::<f64>).sum();
    Ok(ticks? / TICKS_PER_SECOND)
}

pub fn peak_rss_mib(process: u32) -> Result<f64> {
    let status = read(process, "status")?;
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let kib: f64 = kib.context("the manager has ended")?.trim().parse()?;
    Ok(kib / 1024.0)
}

fn read(process: u32, file: &str) -> Result<String> {
    let path = format!("/proc/{process}/{file}");
    fs::read_to_string(&path).with_context(|| format!("reading {path}, which needs Linux"))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn memory_that_was_freed_counts_towards_the_peak() {
        drop(black_box(vec![1_u8; 64 << 20]));
        let peak = peak_rss_mib(std::process::id()).unwrap();
        assert!((63.0..256.0).contains(&peak), "{peak}");
    }
}
