//! Lengths of time as flags take them: `250ms`, `1.5s`, `2m`, or a number in the flag's own unit.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

/// Each unit, in nanoseconds.
const UNITS: [(&str, f64); 9] = [
    ("ns", 1.0),
    ("us", 1e3),
    ("µs", 1e3),
    ("ms", 1e6),
    ("s", 1e9),
    ("m", 60e9),
    ("min", 60e9),
    ("h", 3600e9),
    ("d", 86400e9),
];

/// A time whose bare number is milliseconds.
pub fn milliseconds(text: &str) -> Result<Duration> {
    parse(text, "ms")
}

/// A time whose bare number is seconds.
pub fn seconds(text: &str) -> Result<Duration> {
    parse(text, "s")
}

/// A time for which no unit is the obvious one.
pub fn with_unit(text: &str) -> Result<Duration> {
    parse(text, "")
}

fn parse(text: &str, default_unit: &str) -> Result<Duration> {
    let text = text.trim();
    ensure!(!text.starts_with('-'), "a time cannot be negative");
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    let number: f64 = number.parse().ok().context("write a time such as 250ms, 1.5s or 2m")?;
    let unit = if unit.is_empty() { default_unit } else { unit.trim_start() };
    let Some((_, scale)) = UNITS.iter().find(|(name, _)| *name == unit) else {
        bail!("write a number and one of ns, us, ms, s, m, h and d, such as 250ms or 1.5s");
    };
    let nanoseconds = (number * scale).round();
    ensure!(nanoseconds < i64::MAX as f64, "that is too long: the limit is 292 years");
    Ok(Duration::from_nanos(nanoseconds as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_number_takes_the_unit_of_its_flag() {
        assert_eq!(milliseconds("250").unwrap(), Duration::from_millis(250));
        assert_eq!(seconds("0.6").unwrap(), Duration::from_millis(600));
    }

    #[test]
    fn a_unit_overrides_it() {
        assert_eq!(milliseconds("1.5s").unwrap(), Duration::from_millis(1500));
        assert_eq!(milliseconds("2m").unwrap(), Duration::from_secs(120));
        assert_eq!(seconds("250 ms").unwrap(), Duration::from_millis(250));
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "s", "-1", "1,5s", "1.2.3", "5x", "inf", "NaN", "99999999999999d"] {
            assert!(seconds(text).is_err(), "{text}");
        }
    }
}
