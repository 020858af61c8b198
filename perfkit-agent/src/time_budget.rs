//! A token bucket of time, which holds slow work to a share of it.

use std::cell::Cell;
use std::time::{Duration, Instant};

pub struct TimeBudget {
    burst: Duration,
    /// The work may take one part in this many.
    share: u32,
    /// When the bucket will be full again.
    full_at: Cell<Instant>,
}

impl TimeBudget {
    pub fn new(burst: Duration, share: u32) -> Self {
        Self { burst, share, full_at: Cell::new(Instant::now()) }
    }

    pub fn left(&self) -> Duration {
        let refill = self.full_at.get().saturating_duration_since(Instant::now());
        self.burst.saturating_sub(refill / self.share)
    }

    pub fn spend<T>(&self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = work();
        self.charge(start.elapsed());
        outcome
    }

    /// For time that has just been spent.
    pub fn charge(&self, spent: Duration) {
        let start = Instant::now().checked_sub(spent).unwrap_or_else(Instant::now);
        self.full_at.set(self.full_at.get().max(start) + spent * self.share);
    }
}
