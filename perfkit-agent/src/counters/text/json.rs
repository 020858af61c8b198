//! The lines of `perf stat --json`.
//!
//! They are often not JSON: numbers follow the locale, names are not escaped, and some versions
//! drop a brace or a comma. So the pairs are scanned for.

use std::collections::HashMap;

use super::fields::{self, number};
use super::{Line, RowKey};
use crate::counters::Count;

const SCOPES: [&str; 7] = ["thread", "core", "cache", "cluster", "die", "socket", "node"];
const BESIDE_METRICS: [&str; 7] = [
    "interval",
    "cpu",
    "counters",
    "aggregate-number",
    "variance",
    "event-runtime",
    "pcnt-running",
];

pub fn parse(line: &str) -> Option<Line> {
    let pairs = pairs(line)?;
    let get = |key: &str| pairs.get(key).copied();
    let Some(value) = get("counter-value") else {
        // A metric that could not be worked out leaves only its place, or its event's times.
        let is_known = |key: &&str| SCOPES.contains(key) || BESIDE_METRICS.contains(key);
        let is_blank = !pairs.is_empty() && pairs.keys().all(is_known);
        let is_metric = get("metric-value").or(get("metricgroup")).is_some();
        return (is_blank || is_metric).then_some(Line::NoCount);
    };
    let interval = read(get("interval").or(get("timestamp")), number)?;
    let place = RowKey {
        interval: interval.map(|seconds| (seconds * 1e9).round() as u64),
        cgroup: get("cgroup").filter(|name| !name.is_empty()).map(String::from),
        cpu: read(get("cpu"), |id| id.parse().ok())?,
        scope: SCOPES.into_iter().find_map(get).map(String::from),
    };
    let count = Count {
        event: get("event")?.to_owned(),
        unit: get("unit").unwrap_or_default().to_owned(),
        value: fields::value(value)?,
        running: read(get("event-runtime").or(get("runtime")), |it| it.parse().ok())?,
        percent: read(get("pcnt-running"), number)?,
    };
    let cpus = read(get("aggregate-number").or(get("counters")), |it| it.parse().ok())?;
    Some(Line::Row(place, cpus, count))
}

/// A field may be absent, but not unreadable.
fn read<T>(field: Option<&str>, parse: impl Fn(&str) -> Option<T>) -> Option<Option<T>> {
    field.map_or(Some(None), |text| parse(text).map(Some))
}

fn pairs(line: &str) -> Option<HashMap<&str, &str>> {
    let mut pairs = HashMap::new();
    let mut rest = line;
    loop {
        rest = rest.trim_start_matches(['{', '}', ',', ' ']);
        if rest.is_empty() {
            return Some(pairs);
        }
        let (key, after) = rest.strip_prefix('"')?.split_once('"')?;
        let after = after.trim_start().strip_prefix(':')?.trim_start();
        let value;
        (value, rest) = match after.strip_prefix('"') {
            Some(text) => {
                let ends = |&at: &usize| {
                    text[at + 1..].chars().next().is_none_or(|it| ",}\"".contains(it))
                };
                let end = text.match_indices('"').map(|(at, _)| at).find(ends)?;
                (&text[..end], &text[end + 1..])
            }
            None => {
                let (bare, rest) = after.split_at(after.find(['"', '}'])?);
                (bare.trim_end_matches([',', ' ']), rest)
            }
        };
        // A second count on the line would be lost.
        if pairs.insert(key, value).is_some() && key == "counter-value" {
            return None;
        }
    }
}
