//! All the events, opened for one task or one cgroup or for everything, on one CPU or on any.

use anyhow::{Context, Result};
use perf_event_open_sys::bindings as abi;

use super::event::Event;
use crate::sys::perf_event::{PerfEvent, Reading, Who};

pub struct Group {
    pub cpu: Option<u32>,
    /// One place for each event.
    pub opened: Vec<Option<PerfEvent>>,
    /// A task's event stays enabled while the task is on other CPUs, which would pass for
    /// multiplexing. This one never waits, and so tells the time on this CPU.
    presence: Option<PerfEvent>,
    last: Vec<Reading>,
}

impl Group {
    pub fn open(events: &[Event], who: Who<'_>, cpu: Option<u32>) -> Result<Self> {
        let opened = events.iter().map(|event| event.open(who, cpu)).collect::<Result<_>>()?;
        let mut presence = None;
        if let (Who::Task(_), Some(_)) = (who, cpu)
            && let Some(event) = events.iter().find(|event| event.supported && event.can_wait())
        {
            let mut spec = event.spec.clone();
            (spec.attr.type_, spec.counting) = (abi::PERF_TYPE_SOFTWARE, Default::default());
            spec.attr.config = abi::PERF_COUNT_SW_DUMMY.into();
            presence = Event { spec, ..*event }.open(who, cpu)?;
        }
        Ok(Self { cpu, opened, presence, last: vec![Reading::default(); events.len()] })
    }

    pub fn switch(&self, on: bool) -> Result<()> {
        let mut all = self.opened.iter().flatten().chain(&self.presence);
        all.try_for_each(if on { PerfEvent::enable } else { PerfEvent::disable })
            .context("cannot turn the events on or off")
    }

    /// What each event has gained since the last call.
    pub fn take(&mut self) -> Vec<Reading> {
        let present = self.presence.as_ref().and_then(|event| event.read().ok());
        let gain = |(event, last): (&Option<PerfEvent>, &mut Reading)| {
            // A pinned event that lost its counter cannot be read, and shows as not counted.
            let mut now = event.as_ref().and_then(|event| event.read().ok()).unwrap_or(*last);
            now.enabled = present.map_or(now.enabled, |present| present.running);
            since(now, last)
        };
        self.opened.iter().zip(&mut self.last).map(gain).collect()
    }
}

/// The gain from `last` to `now`, which takes its place.
pub fn since(now: Reading, last: &mut Reading) -> Reading {
    let last = std::mem::replace(last, now);
    Reading {
        value: now.value.saturating_sub(last.value),
        enabled: now.enabled.saturating_sub(last.enabled),
        running: now.running.saturating_sub(last.running),
    }
}
