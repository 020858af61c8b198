//! The stretch of time that a report is about.

use anyhow::{Context, Result};

use crate::profile::Sample;
use crate::usage::ensure_usage;

/// One end of the window, as the user gave it.
#[derive(Clone, Copy, Debug)]
pub enum Bound {
    /// Nanoseconds after the first sample.
    Offset(u64),
    /// Nanoseconds since the Unix epoch.
    Date(i128),
}

impl Bound {
    /// The time on the recording's clock.
    pub fn resolve(self, first: u64, unix_offset: Option<i64>) -> Result<i128> {
        match self {
            Self::Offset(offset) => Ok(i128::from(first) + i128::from(offset)),
            Self::Date(date) => unix_offset.map(|offset| date - i128::from(offset)).context(
                "this input does not tell the time of day; \
                 give --from and --to as offsets from its first sample, such as 1.5s",
            ),
        }
    }
}

/// In nanoseconds on the recording's clock. A first sample may reach back before its zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub start: i128,
    pub end: i128,
}

impl Window {
    pub const ALL: Self = Self { start: i128::MIN / 2, end: i128::MAX / 2 };

    /// What `--from` and `--to` leave, for input whose earliest timestamp is `first`.
    pub fn between(
        from: Option<Bound>,
        to: Option<Bound>,
        first: Option<u64>,
        unix_offset: Option<i64>,
    ) -> Result<Self> {
        let place = |bound: Option<Bound>, open| {
            let lacking = "--from and --to need the times of samples, which this input lacks";
            bound.map_or(Ok(open), |bound| bound.resolve(first.context(lacking)?, unix_offset))
        };
        let limits = Self { start: place(from, Self::ALL.start)?, end: place(to, Self::ALL.end)? };
        ensure_usage!(limits.length() > 0, "--from must be earlier than --to");
        Ok(limits)
    }

    /// What a sample covers: its interval, or else the `time` that it stands for.
    pub fn covered(sample: &Sample, time: u64) -> Option<Self> {
        let length = if sample.duration > 0 { sample.duration } else { time };
        sample.time.map(i128::from).map(|end| Self { start: end - i128::from(length), end })
    }

    pub fn length(self) -> u64 {
        (self.end - self.start).clamp(0, u64::MAX.into()) as u64
    }

    /// The part of `cover` that is inside. To touch an end is not to overlap.
    pub fn clip(self, cover: Self) -> Option<Self> {
        let part = Self { start: self.start.max(cover.start), end: self.end.min(cover.end) };
        (part.start < part.end || part == cover).then_some(part)
    }

    /// The least window that holds both.
    pub fn union(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}
