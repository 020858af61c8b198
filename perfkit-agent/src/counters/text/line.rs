//! What one line says, in any layout.

use crate::counters::Count;

/// What a row was counted in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RowKey {
    /// The time of `-I`, in nanoseconds.
    pub interval: Option<u64>,
    pub cgroup: Option<String>,
    pub cpu: Option<u32>,
    pub scope: Option<String>,
}

pub enum Line {
    /// With the number of CPUs in the place's scope.
    Row(RowKey, Option<u32>, Count),
    /// The table's `seconds time elapsed`.
    Elapsed(f64),
    /// The table's title, which starts another run.
    Title,
    /// The comment that `-o` starts each run with.
    Start,
    /// A comment, a hint, or a metric that perf derived from the counts.
    NoCount,
}
