//! When a cache of two generations drops the older one.

/// In nanoseconds. Without it, what processes leave behind would fill every cache to its bound.
pub const MAX_AGE: u64 = 300 * 1_000_000_000;

#[derive(Default)]
pub struct Generation {
    pub bytes: usize,
    began: Option<u64>,
}

impl Generation {
    /// Starts the next one, and returns true, if this one is over its budget or too old.
    pub fn renew_if_due(&mut self, budget: usize, now: u64) -> bool {
        let age = now.saturating_sub(*self.began.get_or_insert(now));
        let is_due = self.bytes > budget || age > MAX_AGE;
        if is_due {
            *self = Self { bytes: 0, began: Some(now) };
        }
        is_due
    }
}
