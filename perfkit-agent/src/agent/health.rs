//! What the agent knows of itself, shared between its threads.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::stacks::Tally;
use crate::sys::monotonic_now;

/// A lock around plain totals, which a panic cannot leave unusable.
#[derive(Default)]
pub struct Guarded<T>(Mutex<T>);

impl<T> Guarded<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub struct Health {
    /// Since the start.
    pub tally: Guarded<Tally>,
    /// Monotonic nanoseconds. It also advances during the delay.
    pub last_drain: AtomicU64,
    /// How many of the `MAX_COUNTS` entries of the kernel's map the last drain found.
    pub map_entries: AtomicU64,
    /// By name. The totals outlive a reload.
    pub sinks: Guarded<BTreeMap<String, Arc<SinkHealth>>>,
    /// The totals of `--counters`, by cgroup path and event, in the units of `stat --json`.
    pub counters: Guarded<BTreeMap<String, BTreeMap<String, f64>>>,
}

impl Health {
    pub fn since_last_drain(&self) -> Duration {
        Duration::from_nanos(monotonic_now().saturating_sub(self.last_drain.load(Relaxed)))
    }

    pub fn sink(&self, name: &str) -> Arc<SinkHealth> {
        self.sinks.lock().entry(name.to_owned()).or_default().clone()
    }
}

#[derive(Default)]
pub struct SinkHealth {
    /// In samples.
    pub delivered: AtomicU64,
    /// Samples that were taken and will never reach this sink, by reason.
    pub lost: Guarded<BTreeMap<String, u64>>,
    pub errors: AtomicU64,
    pub spool_bytes: AtomicU64,
}

impl SinkHealth {
    pub fn lose(&self, reason: &str, samples: u64) {
        if samples > 0 {
            *self.lost.lock().entry(reason.to_owned()).or_default() += samples;
        }
    }

    pub fn summary(&self) -> String {
        let [delivered, errors, spooled] =
            [&self.delivered, &self.errors, &self.spool_bytes].map(|total| total.load(Relaxed));
        format!("{delivered} samples delivered, {errors} errors, {spooled} bytes in the spool")
    }
}
