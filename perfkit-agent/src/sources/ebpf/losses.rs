//! Counts the samples that were due and did not arrive.
//!
//! The program counts what it fails to deliver, and the gaps between its runs. What it cannot see
//! is the samples that are due by the event's own reading, less those that it accounts for.

use std::cell::LazyCell;
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use perfkit_common::maps::CpuCounters;
use perfkit_common::reason::Loss;

use super::sampler::Sampler;
use crate::events::{Rate, SampledEvent, max_frequency};
use crate::profile::Map;
use crate::sources::multiplexing::Multiplexing;
use crate::sources::rise;
use crate::sources::throttling::Throttling;
use crate::sys::bpf::SharedWords;
use crate::sys::perf_event::Reading;

pub const COUNTER_WORDS: usize = size_of::<CpuCounters>() / 8;
const REASONS: usize = Loss::ALL.len();

#[derive(Default)]
struct Cpu {
    throttling: Throttling,
    /// Nanoseconds of throttling that no loss has been put down to yet.
    paused: u64,
    /// The samples due in those, for an event that does not count meanwhile.
    estimated: u64,
    /// What its events counted before it last went offline.
    earlier: Reading,
    multiplexing: Multiplexing,
    reported_not_run: u64,
    reported: [u64; REASONS],
}

pub struct Losses {
    counters: Arc<SharedWords>,
    /// By the place of their counters.
    cpus: Map<usize, Cpu>,
    /// The kernel's highest frequency, once it has been needed since the last [`Self::take`].
    limit: LazyCell<u64>,
}

impl Losses {
    pub fn new(counters: Arc<SharedWords>) -> Self {
        Self { counters, cpus: Map::default(), limit: LazyCell::new(max_frequency) }
    }

    pub fn throttle(&mut self, slot: usize, rate: Rate, on: bool, time: u64) {
        self.cpus.entry(slot).or_default().throttle(rate, &self.limit, on, time);
    }

    /// Readies a CPU for a new event, given the last reading of the old one. No tick was due meanwhile.
    pub fn restart(&mut self, slot: usize, last: Reading) {
        let cpu = self.cpus.entry(slot).or_default();
        (cpu.earlier, cpu.throttling) = (cpu.earlier + last, Throttling::default());
        let next_tick = slot * COUNTER_WORDS + offset_of!(CpuCounters, next_tick) / 8;
        self.counters[next_tick].store(0, Relaxed);
    }

    /// The losses since the last call.
    pub fn take(&mut self, sampler: &Sampler, now: u64) -> Vec<(Loss, u64)> {
        let mut fresh = [0; REASONS];
        for (&(number, index), event) in &sampler.open().all {
            let (slot, sampled) = (sampler.slot(number, index), &sampler.events[index]);
            // Read before the runs, so that a sample between the two is not taken for a miss.
            let reading = event.read().unwrap_or_default();
            let words = &self.counters[slot * COUNTER_WORDS..];
            let words: [u64; COUNTER_WORDS] = std::array::from_fn(|i| words[i].load(Relaxed));
            let counters: CpuCounters = bytemuck::cast(words);
            let cpu = self.cpus.entry(slot).or_default();
            let reading = cpu.earlier + reading;
            for ((fresh, reported), total) in
                fresh.iter_mut().zip(&mut cpu.reported).zip(counters.lost)
            {
                *fresh += rise(reported, total);
            }

            cpu.throttle(sampled.rate, &self.limit, cpu.throttling.is_on(), now);
            let [paused, estimated] = [&mut cpu.paused, &mut cpu.estimated].map(std::mem::take);
            let not_run = not_run(sampled, reading, &counters, now);
            let not_run = not_run.map(|total| rise(&mut cpu.reported_not_run, total));
            let [throttled, missed] = match (sampled.clock_period(), not_run) {
                (Some(period), Some(not_run)) => {
                    let throttled = paused.div_ceil(period).min(not_run);
                    [throttled, not_run - throttled]
                }
                (Some(period), None) => [paused / period, 0],
                (None, _) => [estimated, not_run.unwrap_or(0)],
            };
            fresh[Loss::Throttled as usize] += throttled;
            fresh[Loss::Missed as usize] += missed;
            fresh[Loss::Multiplexed as usize] +=
                cpu.multiplexing.take(reading, counters.wanted_hits, sampled.rate);
        }
        self.limit = LazyCell::new(max_frequency);
        Loss::ALL.iter().copied().zip(fresh).filter(|&(_, count)| count > 0).collect()
    }
}

impl Cpu {
    fn throttle(&mut self, rate: Rate, limit: &LazyCell<u64>, on: bool, time: u64) {
        let paused = self.throttling.set(on, time);
        if paused > 0 {
            self.paused += paused;
            self.estimated += self.throttling.samples(paused, rate, **limit);
        }
    }
}

/// The samples for which the program should have run and did not, where that can be known.
fn not_run(
    sampled: &SampledEvent,
    reading: Reading,
    counters: &CpuCounters,
    now: u64,
) -> Option<u64> {
    let attr = &sampled.spec.attr;
    // One more may be under way.
    let unseen = |due: u64| due.saturating_sub(counters.runs + counters.skipped + 1);
    match (sampled.clock_period(), sampled.rate) {
        // The ticks that modifiers discard look like gaps.
        (Some(_), _) if attr.exclude_user() | attr.exclude_kernel() | attr.exclude_idle() != 0 => {
            None
        }
        (Some(_), _) if counters.was_wanted == 0 && counters.runs > 0 => Some(counters.missed),
        (Some(period), _) => {
            let overdue = now.saturating_sub(counters.next_tick) / period;
            Some(counters.missed + unseen(reading.enabled / period).min(overdue))
        }
        (None, Rate::Period(period)) => Some(unseen(reading.value / period)),
        (None, Rate::Frequency(_)) => None,
    }
}
