//! Estimates the samples that an event missed while it was throttled, and so did not count.

use crate::events::Rate;

/// Throttling ends at the next scheduler tick for which a thread runs. This is one at `HZ=100`.
pub const SCHEDULER_TICK: u64 = 10_000_000;

/// One CPU's event. Times are in nanoseconds.
#[derive(Default)]
pub struct Throttling {
    since: Option<u64>,
    resumed: u64,
    /// How long it ran before it was last throttled.
    ran: u64,
    /// What is left over of a sample.
    fraction: f64,
}

impl Throttling {
    pub fn is_on(&self) -> bool {
        self.since.is_some()
    }

    /// Returns for how long it has been throttled since the last call.
    pub fn set(&mut self, on: bool, time: u64) -> u64 {
        let since = std::mem::replace(&mut self.since, on.then_some(time));
        match (since, on) {
            (None, true) => self.ran = time.saturating_sub(self.resumed),
            (Some(_), false) => self.resumed = time,
            _ => {}
        }
        since.map_or(0, |since| time.saturating_sub(since))
    }

    /// The samples that were due in the last pause. `limit` is the kernel's, in hertz.
    pub fn samples(&mut self, paused: u64, rate: Rate, limit: u64) -> u64 {
        let frequency = match rate {
            Rate::Frequency(frequency) => frequency as f64,
            // It used up a whole tick's allowance in the part of the tick for which it ran.
            Rate::Period(_) if self.ran > 0 && self.ran + paused <= SCHEDULER_TICK * 3 / 2 => {
                limit as f64 * (self.ran + paused) as f64 / self.ran as f64
            }
            Rate::Period(_) => limit as f64,
        };
        self.fraction += paused as f64 * frequency / 1e9;
        let whole = self.fraction.floor();
        self.fraction -= whole;
        whole as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_at_four_times_the_limit_loses_three_samples_for_each() {
        const MS: u64 = 1_000_000;
        let mut event = Throttling::default();
        let lost = (0..250).map(|tick| {
            event.set(true, (4 * tick + 1) * MS);
            let paused = event.set(false, (4 * tick + 4) * MS);
            event.samples(paused, Rate::Period(7), 1000)
        });
        assert_eq!(lost.sum::<u64>(), 3000);
    }
}
