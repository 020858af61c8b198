//! The result of counting, whoever counted.

use anyhow::Result;

/// Takes the readings of one interval, or of the whole run. An error ends the run.
pub type Sink<'a> = &'a mut dyn FnMut(&[Reading]) -> Result<()>;

/// The counts of one interval in one cgroup, and on one CPU if CPUs are kept apart. What the source
/// does not tell is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// The start, in Unix seconds.
    pub timestamp: Option<f64>,
    /// In seconds.
    pub duration: Option<f64>,
    /// Seconds from enabling to this interval's end, as `perf stat -I` prints them.
    pub interval: Option<f64>,
    /// As the user typed it.
    pub cgroup: Option<String>,
    pub cpu: Option<u32>,
    /// The thread, core or socket, as perf names it.
    pub scope: Option<String>,
    /// How many CPUs that core or socket has.
    pub scope_cpus: Option<u32>,
    /// `native` or `perf`.
    pub backend: Option<&'static str>,
    pub counts: Vec<Count>,
}

/// One event's part of a reading.
#[derive(Clone, Debug, PartialEq)]
pub struct Count {
    /// In perf's spelling.
    pub event: String,
    /// `msec` for clocks, and empty for a plain count.
    pub unit: String,
    pub value: Value,
    /// Nanoseconds for which the event had a counter.
    pub running: Option<u64>,
    /// That time, as a percentage of the time for which it was enabled.
    pub percent: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// In the count's unit, and scaled for multiplexing.
    Counted(f64),
    NotCounted,
    NotSupported,
}

impl Count {
    /// The event's name in JSON.
    pub fn key(&self) -> String {
        self.event.to_lowercase().replace('-', "_")
    }
}
