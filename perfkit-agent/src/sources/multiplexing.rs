//! Estimates the samples that an event missed while it had no hardware counter.

use crate::events::Rate;
use crate::sys::perf_event::Reading;

/// One CPU's event, as of the last reading.
#[derive(Default)]
pub struct Multiplexing {
    reading: Reading,
    samples: u64,
    /// What is left over of a sample.
    fraction: f64,
}

impl Multiplexing {
    /// The samples missed since the last call, at the rate at which the targets had them meanwhile.
    /// `samples` is the number of theirs so far.
    pub fn take(&mut self, reading: Reading, samples: u64, rate: Rate) -> u64 {
        // A failed read gives zeros.
        if reading.enabled <= self.reading.enabled {
            return 0;
        }
        let running = reading.running.saturating_sub(self.reading.running);
        let waiting = (reading.enabled - self.reading.enabled).saturating_sub(running) as f64;
        self.fraction += match rate {
            _ if running > 0 => waiting * (samples - self.samples) as f64 / running as f64,
            _ if reading.running > 0 => waiting * samples as f64 / reading.running as f64,
            Rate::Frequency(frequency) => waiting * frequency as f64 / 1e9,
            // Nothing tells how often it occurs, but the user must learn that it never ran.
            Rate::Period(_) => 1.0,
        };
        (self.reading, self.samples) = (reading, samples);
        let whole = self.fraction.floor();
        self.fraction -= whole;
        whole as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The losses at each reading of milliseconds enabled, milliseconds running, and samples.
    fn lost<const N: usize>(rate: Rate, readings: [[u64; 3]; N]) -> [u64; N] {
        let mut state = Multiplexing::default();
        readings.map(|[enabled, running, samples]| {
            let [enabled, running] = [enabled, running].map(|it| it * 1_000_000);
            state.take(Reading { value: 0, enabled, running }, samples, rate)
        })
    }

    #[test]
    fn samples_and_losses_add_up_to_what_a_counter_of_its_own_would_give() {
        // A target has 400 samples a second. The event runs for all, a quarter, and none of one.
        let readings = [[1000, 1000, 400], [2000, 1250, 500], [0; 3], [3000, 1250, 500]];
        assert_eq!(lost(Rate::Frequency(999), readings), [0, 300, 0, 400]);
        assert_eq!(lost(Rate::Period(7), [[3, 2, 1], [6, 4, 2]]), [0, 1]);
    }

    #[test]
    fn an_event_that_never_gets_a_counter_has_losses() {
        assert_eq!(lost(Rate::Frequency(999), [[1000, 0, 0]]), [999]);
        assert_eq!(lost(Rate::Period(7), [[1000, 0, 0]]), [1]);
    }
}
