//! The interval that a row stands for.

use crate::profile::Sample;

/// The interval in which a batch was counted, in nanoseconds on the Unix clock.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Span {
    pub start: u64,
    pub duration: u64,
}

impl Span {
    pub(super) fn of(sample: &Sample, unix_offset: Option<i64>) -> Option<Self> {
        let start = sample.earliest()?.checked_add_signed(unix_offset?)?;
        (sample.duration > 0).then_some(Self { start, duration: sample.duration })
    }
}
