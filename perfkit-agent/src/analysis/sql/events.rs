//! What [`Event`] knows of names, as conditions on a row's `event`.

use anyhow::Result;

use super::{is_match, joined, text};
use crate::analysis::{EventFilter, Filter};
use crate::profile::{Event, Weighing};

const IS_WAIT: &str = "state <> 'running'";

/// [`Event::on_any_core`].
fn on_any_core() -> String {
    let start = format!(r"\A(?:{})[^/]*/([^/]*)/", Event::CORE_PMUS.join("|"));
    let [modified, plain] = ["([^/]+)", ""].map(|end| text(&format!(r"{start}{end}\z")));
    format!("regexp_replace(regexp_replace(event, {modified}, '$1:$2'), {plain}, '$1')")
}

fn is_clock() -> String {
    joined(Event::CLOCKS.map(|clock| format!("starts_with(event, {})", text(clock))), " OR ")
}

/// Whether a row's period is its time.
pub(super) fn is_clocked() -> String {
    format!("({}) AND period > 0", is_clock())
}

/// [`Event::is_timed`].
pub(super) fn is_timed() -> String {
    let cycles = format!(r"\A(?:\z|(?:cpu/)?(?:{})(?:[:,/]|\z))", Event::CYCLES.join("|"));
    format!("({} OR regexp_like({}, {}))", is_clock(), on_any_core(), text(&cycles))
}

/// [`EventFilter::keeps`].
pub(super) fn is_asked(filter: &EventFilter) -> Result<Option<String>> {
    let Some(pattern) = &filter.pattern else { return Ok(None) };
    let [own, shared] = ["event".into(), on_any_core()].map(|name| is_match(&name, pattern));
    let waits = if filter.has_waits { IS_WAIT } else { "false" };
    Ok(Some(format!("({waits} OR {} OR {})", own?, shared?)))
}

/// Whether a selected row counts in a weighing, or else is of the store's first event.
pub fn counts_in(filter: &Filter, weighing: Option<&Weighing>) -> String {
    match weighing {
        _ if filter.events.pattern.is_some() => "true".into(),
        Some(weighing) if weighing.others.is_empty() => "true".into(),
        Some(weighing) => {
            let classes = weighing.classes().map(|class| {
                format!(
                    "{} = {} AND ({IS_WAIT}) = {}",
                    on_any_core(),
                    text(&class.event),
                    class.is_wait
                )
            });
            format!("({})", joined(classes, " OR "))
        }
        None => format!(
            "{0} = (SELECT min_by({0}, path) FROM weighed WHERE lost IS NULL)",
            on_any_core()
        ),
    }
}
