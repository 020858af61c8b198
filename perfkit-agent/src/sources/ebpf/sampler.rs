//! The events that take samples: one of each kind for each CPU, whatever the target.
//!
//! An event inherited by each task would start a fresh period in every child, and so would miss
//! short-lived processes altogether.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use crate::events::{SampledEvent, Target, possible_cpus};
use crate::sys::perf_event::{PerfEvent, Who};

pub struct Sampler {
    pub events: Vec<SampledEvent>,
    /// Those to sample, in order, whenever they are online.
    pub cpus: Vec<u32>,
    open: Mutex<OpenEvents>,
}

#[derive(Default)]
pub struct OpenEvents {
    /// By CPU, and by their place in the list of events.
    pub all: BTreeMap<(u32, usize), PerfEvent>,
    pub are_enabled: bool,
}

impl Sampler {
    /// Opens the events, disabled, on each CPU of the target.
    pub fn new(mut events: Vec<SampledEvent>, target: &Target) -> Result<Self> {
        let mut open = OpenEvents::default();
        for (index, event) in events.iter_mut().enumerate() {
            if event.spec.is_tracepoint() {
                // The program picks the hits to sample, and the event only counts them.
                event.spec.attr.sample_period = 0;
            }
            for &cpu in &target.cpus {
                let opened = event.open(Who::Anyone, cpu);
                open.all.insert(
                    (cpu, index),
                    opened.map_err(|it| event.explain(&it, Who::Anyone, cpu))?,
                );
            }
        }
        let cpus = if target.is_everywhere { possible_cpus()? } else { target.cpus.clone() };
        Ok(Self { events, cpus, open: Mutex::new(open) })
    }

    pub fn open(&self) -> MutexGuard<'_, OpenEvents> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn switch(&self, on: bool) -> io::Result<()> {
        let mut open = self.open();
        open.are_enabled = on;
        open.all.values().try_for_each(if on { PerfEvent::enable } else { PerfEvent::disable })
    }

    /// The place of an event's counters on a CPU.
    pub fn slot(&self, cpu: u32, event: usize) -> usize {
        cpu as usize * self.events.len() + event
    }
}
