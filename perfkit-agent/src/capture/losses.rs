//! Counts the samples that were due and did not arrive.
//!
//! The program counts what it fails to deliver. It cannot count the times that it was not run, so
//! those are the samples due by the event's own reading, less its runs.

use std::sync::atomic::Ordering::Relaxed;

use perfkit_common::maps::CpuCounters;
use perfkit_common::reason::Loss;

use crate::events::{Rate, Sampler};
use crate::profile::Map;
use crate::sys::bpf::SharedWords;
use crate::sys::perf_event::Reading;

pub const COUNTER_WORDS: usize = size_of::<CpuCounters>() / 8;
const REASONS: usize = Loss::ALL.len();

#[derive(Default)]
struct Throttling {
    since: Option<u64>,
    nanoseconds: u64,
}

pub struct Losses {
    counters: SharedWords,
    /// By CPU.
    throttling: Map<u32, Throttling>,
    reported: [u64; REASONS],
}

impl Losses {
    pub fn new(counters: SharedWords) -> Self {
        Self { counters, throttling: Map::default(), reported: [0; REASONS] }
    }

    pub fn throttle(&mut self, cpu: u32, on: bool, time: u64) {
        let throttling = self.throttling.entry(cpu).or_default();
        if let Some(since) = std::mem::replace(&mut throttling.since, on.then_some(time)) {
            throttling.nanoseconds += time.saturating_sub(since);
        }
    }

    /// The losses since the last call.
    pub fn take(&mut self, sampler: &Sampler) -> Vec<(Loss, u64)> {
        let mut totals = [0; REASONS];
        for (cpu, event) in &sampler.events {
            // Read before the runs, so that a sample between the two is not taken for a miss.
            let due = event.read().ok().and_then(|reading| due(sampler, reading));
            let words = &self.counters[*cpu as usize * COUNTER_WORDS..];
            let words: [u64; COUNTER_WORDS] = std::array::from_fn(|i| words[i].load(Relaxed));
            let counters: CpuCounters = bytemuck::cast(words);
            totals.iter_mut().zip(counters.lost).for_each(|(total, lost)| *total += lost);

            let paused = self.throttling.get(cpu).map_or(0, |throttling| throttling.nanoseconds);
            let not_run =
                due.map(|due| due.saturating_sub(counters.runs + counters.skipped_elsewhere));
            let [throttled, missed] = match (sampler.clock_period(), sampler.rate) {
                (Some(period), _) => {
                    let throttled = (paused / period).min(not_run.unwrap_or(u64::MAX));
                    [throttled, not_run.map_or(0, |not_run| not_run - throttled)]
                }
                // Other events stop counting while throttled, so their rate is all there is to go by.
                (None, Rate::Frequency(frequency)) => [samples_in(paused, frequency), 0],
                (None, Rate::Period(_)) => {
                    [samples_in(paused, crate::events::max_frequency()), not_run.unwrap_or(0)]
                }
            };
            totals[Loss::Throttled as usize] += throttled;
            totals[Loss::Missed as usize] += missed;
        }
        let fresh =
            Loss::ALL.iter().zip(totals).zip(&mut self.reported).map(|((&loss, total), old)| {
                let count = total.saturating_sub(*old);
                *old += count;
                (loss, count)
            });
        fresh.filter(|&(_, count)| count > 0).collect()
    }
}

/// The samples that an event should have taken, less the one that may be under way.
fn due(sampler: &Sampler, reading: Reading) -> Option<u64> {
    let attr = &sampler.event.attr;
    let due = match (sampler.clock_period(), sampler.rate) {
        // A clock also counts the time whose ticks its modifiers discard.
        (Some(_), _) if attr.exclude_user() | attr.exclude_kernel() | attr.exclude_idle() != 0 => {
            return None;
        }
        (Some(period), _) => reading.enabled / period,
        (None, Rate::Period(period)) => reading.value / period,
        (None, Rate::Frequency(_)) => return None,
    };
    Some(due.saturating_sub(1))
}

fn samples_in(nanoseconds: u64, frequency: u64) -> u64 {
    (u128::from(nanoseconds) * u128::from(frequency) / 1_000_000_000) as u64
}
