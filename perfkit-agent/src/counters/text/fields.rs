//! The shapes of the fields that all layouts share.

use super::RowKey;
use crate::counters::Value;

pub const NOT_COUNTED: &str = "<not-counted>";
pub const NOT_SUPPORTED: &str = "<not-supported>";

/// The units of perf's own events, and those that the kernel's PMUs declare.
const UNITS: [&str; 18] = [
    "msec", "ns", "us", "ms", "Joules", "mWatts", "Watts", "MiB", "KiB", "GiB", "MB", "MB/sec",
    "Bytes", "bytes", "C", "M", "MHz", "mJ",
];

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn is_unit(text: &str) -> bool {
    UNITS.contains(&text)
}

/// Any name is taken, so this only tells a name from a number or from a badly split line.
pub fn is_event(text: &str) -> bool {
    text.starts_with(char::is_alphanumeric)
        && text.contains(char::is_alphabetic)
        && !text.contains([';', '|', '\t', '"'])
        && text.split_once(' ').is_none_or(|(_, pmu)| is_pmu(pmu))
        && text.split('/').step_by(2).all(|outside_terms| !outside_terms.contains(','))
        && !is_unit(text)
}

/// What `--no-merge` puts after an event's name.
pub fn is_pmu(text: &str) -> bool {
    text.starts_with('[') && text.ends_with(']') && !text.contains(' ')
}

/// A number with a decimal point or a decimal comma, and no grouping.
pub fn number(text: &str) -> Option<f64> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    let number = format!("{whole}.{fraction}").parse().ok();
    number.filter(|it: &f64| is_digits(whole) && is_digits(fraction) && it.is_finite())
}

pub fn value(text: &str) -> Option<Value> {
    match text {
        NOT_COUNTED => Some(Value::NotCounted),
        NOT_SUPPORTED => Some(Value::NotSupported),
        _ => number(text).map(Value::Counted),
    }
}

/// The time of `-I` in nanoseconds. In every locale it has a point and nine digits.
pub fn time(text: &str) -> Option<u64> {
    let (seconds, nanoseconds) = text.split_once('.')?;
    let fits = is_digits(seconds) && is_digits(nanoseconds) && nanoseconds.len() == 9;
    format!("{seconds}{nanoseconds}").parse().ok().filter(|_| fits)
}

/// `S0`, `N1`, `S0-D0-C3`, `S0-D0-L3-ID0` or `S0-D0-CLS8`.
fn is_aggregate(text: &str) -> bool {
    let is_part = |part: &str| {
        let id = part.trim_start_matches(|it: char| it.is_ascii_uppercase());
        id.len() < part.len() && is_digits(id)
    };
    // An id that the machine does not tell is -1.
    text.starts_with(['S', 'N']) && text.replace("-1-", "0-").split('-').all(is_part)
}

/// Those that perf shows by default are named for a level, as `TopdownL1` and `PipelineL1` are.
pub fn is_metric_group(text: &str) -> bool {
    let name =
        text.strip_suffix(|it: char| it.is_ascii_digit()).and_then(|it| it.strip_suffix('L'));
    name.is_some_and(|name| ["Topdown", "Pipeline"].contains(&name))
}

/// Takes what stands before the value. Returns it, the scope's CPUs, and the other fields.
pub fn prefix<'a, 'b>(mut fields: &'a [&'b str]) -> (RowKey, Option<u32>, &'a [&'b str]) {
    let mut place = RowKey::default();
    if let [first, rest @ ..] = fields {
        place.interval = time(first);
        if place.interval.is_some() || *first == "summary" {
            fields = rest;
        }
    }
    let starts_value = |text: &str| {
        text.is_empty()
            || text.starts_with('<')
            || text.starts_with(|it: char| it.is_ascii_digit())
                && !text.contains(char::is_alphabetic)
    };
    let [first, rest @ ..] = fields else { return (place, None, fields) };
    if let Some(cpu) = first.strip_prefix("CPU").and_then(|id| id.parse().ok()) {
        place.cpu = Some(cpu);
        return (place, None, rest);
    }
    if is_aggregate(first) {
        place.scope = Some((*first).to_owned());
        // A `percore` event names its core, but not the number of CPUs.
        let has_cpus = match rest {
            [_, "", event, ..] => !is_event(event),
            [_, next, ..] => starts_value(next),
            _ => true,
        };
        let cpus = rest.first().and_then(|it| it.parse().ok()).filter(|_| has_cpus);
        return (place, cpus, &rest[usize::from(cpus.is_some())..]);
    }
    (place, None, fields)
}
