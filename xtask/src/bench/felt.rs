//! What the profiled program felt, by its own account.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::bench::table::median;

pub const PROGRAM: &str = "bench_pauses";

/// At 999 Hz, this many periods are 40 µs from a whole number of scheduler ticks, at any `HZ`.
const PERIODS_APART: u64 = 40;
const JITTER_NS: u64 = 15_000;

pub struct Felt {
    /// The start and the length of each pause, in nanoseconds and in order.
    pauses: Vec<(u64, u64)>,
    /// Its own CPU time, which its parent's figures include.
    pub cpu: Duration,
}

impl Felt {
    pub fn parse(report: &str) -> Result<Self> {
        let (pauses, cpu) = report.split_once("cpu ").context("the workload did not finish")?;
        let pause = |line: &str| {
            let (start, length) = line.split_once(' ')?;
            Some((start.parse().ok()?, length.parse().ok()?))
        };
        let pauses =
            pauses.lines().map(pause).collect::<Option<_>>().context("a bad pause line")?;
        Ok(Self { pauses, cpu: Duration::from_nanos(cpu.trim().parse()?) })
    }

    /// The median nanoseconds of the pauses that recur with `period`. Their rhythm tells samples
    /// from scheduler ticks and other interrupts, which are about as long.
    pub fn pause_at(&self, period: u64) -> Option<f64> {
        let recurs = |start: u64| {
            let due = start + PERIODS_APART * period;
            let next = self.pauses.partition_point(|pause| pause.0 < due - JITTER_NS);
            self.pauses.get(next).is_some_and(|pause| pause.0 <= due + JITTER_NS)
        };
        median(self.pauses.iter().filter(|pause| recurs(pause.0)).map(|pause| pause.1 as f64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scheduler_ticks_are_not_taken_for_samples() {
        let ticks = (0..3000).map(|n| (n * 1_000_000, 9_000));
        let samples = (0..1000).map(|n| (300_000 + n * 1_001_001, 4_000));
        let mut pauses: Vec<_> = ticks.chain(samples).collect();
        pauses.sort();
        assert_eq!(Felt { pauses, cpu: Duration::ZERO }.pause_at(1_001_001), Some(4_000.0));
    }
}
