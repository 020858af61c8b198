//! The events that `-e` names.

use anyhow::Result;
use regex::Regex;

use crate::profile::Event;

/// Without a name, it keeps every event.
#[derive(Clone, Debug, Default)]
pub struct EventFilter {
    pub names: Vec<String>,
    /// To be tried on an event's own name, and on that without its kind of core.
    pub pattern: Option<Regex>,
    /// A clock stands for the waits too, whatever event they have.
    pub has_waits: bool,
}

impl EventFilter {
    /// A name may hold `*` and `?`. `cycles` also stands for `cycles:u` and `cpu/cycles/P`.
    pub fn new(names: Vec<String>) -> Result<Self> {
        if names.is_empty() {
            return Ok(Self::default());
        }
        let glob = |name: &String| regex::escape(name).replace(r"\*", ".*").replace(r"\?", ".");
        let any = Vec::from_iter(names.iter().map(glob)).join("|");
        let pattern = format!("^(?:(?:{any})(?:[:/].*)?|[^/]*/(?:{any})[:/,].*)$");
        let pattern = Regex::new(&pattern)?;
        let has_waits = names.iter().any(|name| Event::is_clock(name))
            || Event::CLOCKS.into_iter().chain([Event::OFF_CPU]).any(|it| pattern.is_match(it));
        Ok(Self { names, pattern: Some(pattern), has_waits })
    }

    pub fn keeps(&self, event: &str, is_wait: bool) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| {
            (is_wait && self.has_waits)
                || pattern.is_match(event)
                || pattern.is_match(&Event::on_any_core(event))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stands_for_its_modifiers_cores_and_globs() {
        let events = ["cycles:u", "cpu_atom/cycles/P", "ref-cycles", "sched:sched_switch", ""];
        for (name, expected) in [
            ("cycles", [true, true, false, false, false]),
            ("cycles:P", [false, true, false, false, false]),
            ("cpu_core/cycles/P", [false; 5]),
            ("*cycle?", [true, true, true, false, false]),
            ("sched:*", [false, false, false, true, false]),
            ("*", [true; 5]),
        ] {
            let filter = EventFilter::new(vec![name.into()]).unwrap();
            assert_eq!(events.map(|event| filter.keeps(event, false)), expected, "{name}");
        }
    }
}
