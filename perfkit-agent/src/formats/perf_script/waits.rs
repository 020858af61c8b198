//! Time off the CPU. A wait is one record, with its state in the event's name and its length as the
//! period. Its count is in a comment that holds until the next, as collapsers allow no more fields.

use crate::profile::{Event, State};

/// What the waits that follow are samples of.
#[derive(Clone, PartialEq)]
pub struct Scale {
    pub event: String,
    /// The nanoseconds in one sample.
    pub period: u64,
}

const PREFIX: &str = "# waits are samples of ";

impl Default for Scale {
    /// perf's own text has no comment, and each of its waits counts once.
    fn default() -> Self {
        Self { event: Event::WAIT_CLOCK.into(), period: u64::MAX }
    }
}

impl Scale {
    pub fn comment(&self) -> String {
        format!("{PREFIX}{} every {} ns\n", self.event, self.period)
    }

    pub fn parse(line: &str) -> Option<Self> {
        let rest = line.strip_prefix(PREFIX)?.trim_end().strip_suffix(" ns")?;
        let (event, period) = rest.rsplit_once(" every ")?;
        Some(Self { event: event.into(), period: period.parse().ok()? })
    }

    pub fn count(&self, period: u64) -> u64 {
        period.checked_div(self.period).unwrap_or(0).max(1)
    }
}

pub fn event_name(state: State) -> String {
    format!("{}/{}/", Event::OFF_CPU, state.name())
}

/// perf does not say how a thread was blocked.
pub fn state_of(event: &str) -> Option<State> {
    let rest = event.strip_prefix(Event::OFF_CPU)?;
    Some(State::named(rest.trim_matches('/')).unwrap_or(State::Sleeping))
}
