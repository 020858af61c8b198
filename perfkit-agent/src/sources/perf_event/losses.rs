//! Counts the samples that were due and did not arrive.
//!
//! The kernel counts those that found its buffer full. A clock of a whole CPU shows the others as
//! gaps between its samples. For any other event with a fixed period, its count says how many were due.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::num::NonZero;

use bytemuck::Zeroable;
use perfkit_common::maps::CpuCounters;
use perfkit_common::reason::Loss;

use super::events::Events;
use crate::events::{SampledEvent, Scope, Target, max_frequency};
use crate::profile::Map;
use crate::sources::multiplexing::Multiplexing;
use crate::sources::rise;
use crate::sources::throttling::{SCHEDULER_TICK, Throttling};
use crate::sys::perf_event::Reading;

/// Reading a running thread's event interrupts it, so that is done only this often, in nanoseconds.
const READ_GAP: u64 = 1_000_000_000;

/// A CPU, and a place in the list of sampled events.
type Slot = (u32, usize);

#[derive(Default)]
struct Event {
    /// Whether they were wanted or not.
    received: u64,
    wanted: u64,
    multiplexing: Multiplexing,
    reported_shortfall: u64,
}

pub struct Losses {
    is_whole_machine: bool,
    has_kernel: bool,
    /// The CPUs that are sampled.
    cpus: u64,
    /// By what to divide an event's time enabled, if that is known. An event of a task on one CPU is
    /// also enabled while that task runs on any other.
    events_of_a_task: Option<u64>,
    events: Vec<Event>,
    clocks: Map<Slot, CpuCounters>,
    throttling: Map<Slot, Throttling>,
    /// The kernel's highest frequency, once it has been needed since the last [`Self::take`].
    limit: LazyCell<u64>,
    /// The records that the kernel has said it dropped, and how many of them have been reported.
    dropped: u64,
    reported_dropped: u64,
    /// Readings that wait until the samples before them have been read.
    readings: Option<Vec<(Reading, u64)>>,
    next_read: u64,
    fresh: BTreeMap<Loss, u64>,
}

impl Losses {
    pub fn new(target: &Target, events: usize, has_kernel: bool) -> Self {
        let cpus = target.cpus.len() as u64;
        Self {
            is_whole_machine: target.scope == Scope::Machine,
            has_kernel,
            cpus,
            events_of_a_task: if target.scope.is_tasks() {
                target.is_everywhere.then_some(cpus)
            } else {
                Some(1)
            },
            events: (0..events).map(|_| Event::default()).collect(),
            clocks: Map::default(),
            throttling: Map::default(),
            limit: LazyCell::new(max_frequency),
            dropped: 0,
            reported_dropped: 0,
            readings: None,
            next_read: 0,
            fresh: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, loss: Loss, samples: u64) {
        if samples > 0 {
            *self.fresh.entry(loss).or_default() += samples;
        }
    }

    /// Ticks that are skipped between two samples that are not wanted were nobody's.
    pub fn received(&mut self, slot: Slot, event: &SampledEvent, time: u64, is_wanted: bool) {
        self.events[slot.1].received += 1;
        self.events[slot.1].wanted += u64::from(is_wanted);
        if let Some(period) =
            event.clock_period().and_then(NonZero::new).filter(|_| self.has_gaps(event))
        {
            let clock = self.clocks.entry(slot).or_insert_with(CpuCounters::zeroed);
            let skipped = clock.tick(time, period);
            if std::mem::replace(&mut clock.was_wanted, is_wanted.into()) != 0 {
                self.add(Loss::Missed, skipped);
            }
        }
    }

    /// The ticks that modifiers discard look like gaps.
    fn has_gaps(&self, event: &SampledEvent) -> bool {
        self.is_whole_machine && event.spec.is_clock() && !has_modifiers(event)
    }

    /// What is missing from a CPU's buffer is no gap.
    pub fn overflow(&mut self, cpu: u32, records: u64) {
        self.dropped += records;
        self.clocks.retain(|slot, _| slot.0 != cpu);
    }

    /// A clock goes on counting while it is throttled, so its losses show in other ways.
    pub fn throttle(&mut self, slot: Slot, event: &SampledEvent, on: bool, time: u64) {
        let throttling = self.throttling.entry(slot).or_default();
        let paused = throttling.set(on, time).min(SCHEDULER_TICK);
        if paused > 0 && !event.spec.is_clock() {
            let samples = throttling.samples(paused, event.rate, *self.limit);
            self.add(Loss::Throttled, samples);
        }
    }

    /// The losses since the last call.
    pub fn take(&mut self, events: &Events, now: u64) -> Vec<(Loss, u64)> {
        self.limit = LazyCell::new(max_frequency);
        // What is counted now is held against the samples at the next call, when all have been read.
        let earlier = self.readings.take();
        let readings = if events.are_enabled() {
            if now >= self.next_read {
                (self.readings, self.next_read) = (Some(events.read()), now + READ_GAP);
            }
            earlier
        } else {
            Some(events.read())
        };
        self.account(&events.sampled, &readings.unwrap_or_default());
        std::mem::take(&mut self.fresh).into_iter().collect()
    }

    fn account(&mut self, sampled: &[SampledEvent], readings: &[(Reading, u64)]) {
        let dropped = self.dropped.max(readings.iter().map(|(_, lost)| lost).sum());
        let more = rise(&mut self.reported_dropped, dropped);
        self.add(Loss::BufferFull, more);
        for (index, (event, &(reading, _))) in sampled.iter().zip(readings).enumerate() {
            let is_clock = event.spec.is_clock();
            let is_user_only = is_clock && !self.has_kernel;
            let has_count =
                !is_clock || is_user_only || !(self.is_whole_machine || has_modifiers(event));
            let state = &mut self.events[index];
            let due = event
                .fixed_period()
                .filter(|_| has_count)
                .map_or(0, |period| reading.value / period);
            // Each CPU may be in the midst of a period.
            let shortfall = due.saturating_sub(state.received + dropped + self.cpus);
            let shortfall = rise(&mut state.reported_shortfall, shortfall);
            let multiplexed =
                self.events_of_a_task.filter(|_| event.spec.needs_hardware()).map(|events| {
                    let reading = Reading { enabled: reading.enabled / events, ..reading };
                    state.multiplexing.take(reading, state.wanted, event.rate)
                });
            self.add(if is_user_only { Loss::KernelTime } else { Loss::Missed }, shortfall);
            self.add(Loss::Multiplexed, multiplexed.unwrap_or(0));
        }
    }
}

fn has_modifiers(event: &SampledEvent) -> bool {
    let attr = &event.spec.attr;
    attr.exclude_user() | attr.exclude_kernel() | attr.exclude_idle() != 0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::{EventSpec, Rate};

    const MS: u64 = 1_000_000;

    fn clock(scope: Scope, has_kernel: bool) -> (Losses, SampledEvent) {
        let target = Target { cpus: vec![0], ..Target::new(scope, None, Vec::new()).unwrap() };
        let event = SampledEvent::new(EventSpec::parse("cpu-clock").unwrap(), Rate::Period(MS));
        (Losses::new(&target, 1, has_kernel), event.unwrap())
    }

    #[test]
    fn a_task_loses_what_its_clock_counted_beyond_its_samples() {
        for (has_kernel, reason) in [(true, Loss::Missed), (false, Loss::KernelTime)] {
            let (mut losses, event) = clock(Scope::Command, has_kernel);
            (0..60).for_each(|tick| losses.received((0, 0), &event, tick * 7 * MS, true));
            losses.overflow(0, 9);
            losses.account(&[event], &[(Reading { value: 100 * MS, ..Reading::default() }, 0)]);
            assert_eq!(losses.fresh, BTreeMap::from([(Loss::BufferFull, 9), (reason, 30)]));
        }
    }

    #[test]
    fn a_cpu_loses_the_gaps_after_wanted_samples_and_an_overflow_only_once() {
        let (mut losses, event) = clock(Scope::Machine, true);
        for (tick, is_wanted) in [(1, true), (5, false), (50, false), (51, true)] {
            losses.received((0, 0), &event, tick * MS, is_wanted);
        }
        losses.overflow(0, 20);
        losses.received((0, 0), &event, 72 * MS, true);
        losses.account(&[event], &[(Reading { value: 72 * MS, ..Reading::default() }, 20)]);
        assert_eq!(losses.fresh, BTreeMap::from([(Loss::BufferFull, 20), (Loss::Missed, 3)]));
    }
}
