//! Events, and what their names say about them.

use super::TextId;

/// What triggered a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Event {
    /// As perf spells it, with modifiers: `cpu-clock:u`.
    pub name: TextId,
    /// `type` and `config` of its `perf_event_attr`, where known.
    pub code: Option<(u32, u64)>,
    /// The samples a second that were asked for, or 0.
    pub frequency: u64,
    /// Its place in the input's list of events, if there is one. pprof's default type has 0.
    pub rank: u32,
    /// What its periods count, where the input says.
    pub unit: TextId,
}

impl Event {
    /// perf's event for time off the CPU. In a profile, a wait has a state and a clock's event.
    pub const OFF_CPU: &str = "offcpu-time";
    /// The event of a wait whose file names no clock.
    pub const WAIT_CLOCK: &str = "cpu-clock";

    /// Whether the periods of the event with this name are nanoseconds.
    pub fn is_clock(name: &str) -> bool {
        name.starts_with("cpu-clock") || name.starts_with("task-clock")
    }
}
