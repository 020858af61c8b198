//! A bound on the time that naming spends on something slow, so that batches never pile up.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A second that is spent takes this many to come back.
const RECOVERY: u32 = 5;

pub struct Patience {
    most: Duration,
    /// When all that has been spent will have come back.
    whole_at: Cell<Instant>,
}

impl Patience {
    pub fn new(most: Duration) -> Self {
        Self { most, whole_at: Cell::new(Instant::now()) }
    }

    pub fn left(&self) -> Duration {
        let owed = self.whole_at.get().saturating_duration_since(Instant::now());
        self.most.saturating_sub(owed / RECOVERY)
    }

    pub fn spend<T>(&self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = work();
        self.whole_at.set(self.whole_at.get().max(start) + start.elapsed() * RECOVERY);
        outcome
    }
}
