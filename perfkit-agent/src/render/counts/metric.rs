//! The rate or ratio that stands beside a count.

use crate::counters::{Count, Reading, Value};

/// An event, the event that it is divided by, a factor, and the result's unit.
const RATIOS: [(&str, &str, f64, &str); 8] = [
    ("instructions", "cycles", 1.0, "insn per cycle"),
    ("branch-misses", "branches", 100.0, "% of all branches"),
    ("cache-misses", "cache-references", 100.0, "% of all cache refs"),
    ("stalled-cycles-frontend", "cycles", 100.0, "% frontend cycles idle"),
    ("stalled-cycles-backend", "cycles", 100.0, "% backend cycles idle"),
    ("L1-dcache-load-misses", "L1-dcache-loads", 100.0, "% of all L1-dcache accesses"),
    ("LLC-load-misses", "LLC-loads", 100.0, "% of all LL-cache accesses"),
    ("dTLB-load-misses", "dTLB-loads", 100.0, "% of all dTLB cache accesses"),
];

/// The metrics of one reading.
pub struct Metrics<'a> {
    reading: &'a Reading,
    /// As in perf, rates are for each second of CPU time, if a clock was counted.
    cpu_seconds: Option<f64>,
}

impl<'a> Metrics<'a> {
    pub fn new(reading: &'a Reading) -> Self {
        let clock = reading.counts.iter().filter(|it| is_clock(it)).find_map(positive);
        Self { reading, cpu_seconds: clock.map(|milliseconds| milliseconds / 1e3) }
    }

    pub fn of(&self, count: &Count) -> Option<(f64, &'static str)> {
        let Value::Counted(value) = count.value else { return None };
        let duration = self.reading.duration.filter(|&seconds| seconds > 0.0);
        if is_clock(count) {
            return Some((value / 1e3 / duration?, "CPUs utilized"));
        }
        let (event, modifiers) = name(count);
        if let Some((_, base, factor, unit)) = RATIOS.iter().find(|ratio| ratio.0 == event)
            && let Some(base) = self.reading.counts.iter().find(|it| name(it) == (base, modifiers))
            && let Some(base) = positive(base)
        {
            return Some((factor * value / base, unit));
        }
        if let ("cycles", Some(seconds)) = (event, self.cpu_seconds) {
            return Some((value / seconds / 1e9, "GHz"));
        }
        let rate = value / self.cpu_seconds.or(duration).filter(|_| count.unit.is_empty())?;
        let scales = [(1e9, "G/sec"), (1e6, "M/sec"), (1e3, "K/sec")];
        let (scale, unit) = scales.into_iter().find(|it| rate >= it.0).unwrap_or((1.0, "/sec"));
        Some((rate / scale, unit))
    }
}

/// The event's usual name, and its modifiers.
fn name(count: &Count) -> (&str, &str) {
    match count.event.split_once(':').unwrap_or((&count.event, "")) {
        ("cpu-cycles", modifiers) => ("cycles", modifiers),
        ("branch-instructions", modifiers) => ("branches", modifiers),
        other => other,
    }
}

fn is_clock(count: &Count) -> bool {
    matches!(name(count).0, "task-clock" | "cpu-clock")
}

fn positive(count: &Count) -> Option<f64> {
    match count.value {
        Value::Counted(value) if value > 0.0 => Some(value),
        _ => None,
    }
}
