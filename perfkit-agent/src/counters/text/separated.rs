//! The rows of `perf stat -x`:
//!
//! `[time,][CPU,|scope,cpus,|thread,]value,[unit,]event[,cgroup][,variance%][,run,percent][,metric…]`
//!
//! Nothing is quoted, so a comma may also stand among a PMU's terms, or inside a number.

use anyhow::{Result, bail, ensure};

use super::Line;
use super::fields::{self, is_digits, is_event, is_unit, number};
use crate::counters::Count;
use crate::events::is_generic_event;

const LOCALE: &str = "the locale's commas inside numbers make this row ambiguous; run perf with \
                      LC_ALL=C, or with -x ';'";

/// What may be this line's separator: the first few runs of punctuation, and their first marks.
pub fn separators(line: &str) -> Vec<&str> {
    let is_name = |it: char| it.is_alphanumeric() || " .-_/<>".contains(it);
    let runs = line.split(is_name).filter(|run| !run.is_empty()).take(12);
    let starts =
        runs.flat_map(|run| run.char_indices().take(4).map(|(at, it)| &run[..at + it.len_utf8()]));
    let mut found = Vec::from_iter(starts);
    // Commas come last, as they may be decimal.
    found.sort_by_key(|separator| separator.contains(','));
    found.push(" ");
    found.dedup();
    found
}

/// `None` if the line does not have this separator's shape.
pub fn parse(line: &str, separator: &str) -> Result<Option<Line>> {
    let all = Vec::from_iter(line.trim_matches(' ').split(separator).map(str::trim));
    let (mut place, scope_cpus, rest) = fields::prefix(&all);
    let is_spaced = separator == " ";
    let (value, rest) = match rest {
        ["", "", "", metric @ ..] if !is_spaced && is_metric(metric) => {
            return Ok(Some(Line::NoCount));
        }
        ["", rest @ ..] if !is_spaced && starts_metric_group(rest, separator) => {
            return Ok(Some(Line::NoCount));
        }
        [whole, fraction, rest @ ..]
            if separator == "," && is_digits(whole) && is_digits(fraction) =>
        {
            // In a table, the comma groups thousands.
            if rest
                .iter()
                .find(|it| !is_digits(it))
                .is_some_and(|it| it.starts_with(char::is_numeric) && it.contains(' '))
            {
                return Ok(None);
            }
            ensure!(matches!(fraction.len(), 2 | 6), LOCALE);
            (fields::value(&format!("{whole}.{fraction}")), rest)
        }
        [value, rest @ ..] => (fields::value(value), rest),
        [] => return Ok(None),
    };
    let Some(value) = value else { return Ok(None) };
    // The unit came to perf before the run time did, so without it few fields can follow.
    let has_unit = |first: &str| {
        if first.is_empty() || is_unit(first) {
            return true;
        }
        let is_name = || first.contains(['/', '-', ':']) || is_generic_event(first);
        let has_more = rest.len() > 2 && !rest[rest.len() - 1].ends_with('%');
        has_more && !is_name() && is_event(rest[1])
    };
    let (unit, rest) = match rest {
        [unit, rest @ ..] if has_unit(unit) => (*unit, rest),
        _ => ("", rest),
    };
    let Some(first) = rest.first() else { return Ok(None) };
    let is_open = first.matches('/').count() == 1 && !first.starts_with("mem:");
    let closing = rest.iter().skip(1).position(|field| field.contains('/')).filter(|_| is_open);
    let (event, rest) = rest.split_at(closing.map_or(1, |index| index + 2));
    let event = event.join(separator);
    if !is_event(&event) {
        return Ok(None);
    }
    let bare = times(rest, separator);
    let in_cgroup =
        rest.split_first().and_then(|(name, rest)| Some((*name, times(rest, separator)?)));
    let (cgroup, (running, percent)) = match (bare, in_cgroup) {
        (Some((Some(_), _)), Some((name, (Some(_), _)))) if is_digits(name) => bail!(LOCALE),
        (Some(times), _) => ("", times),
        (None, Some(found)) => found,
        (None, None) => return Ok(None),
    };
    if is_spaced && running.is_none() {
        return Ok(None);
    }
    ensure!(
        separator != ":" || cgroup.is_empty(),
        "with ':' between fields, a cgroup looks like part of the event; run perf with -x ';'"
    );
    place.cgroup = (!cgroup.is_empty()).then(|| cgroup.to_owned());
    let count = Count { event, unit: unit.to_owned(), value, running, percent };
    Ok(Some(Line::Row(place, scope_cpus, count)))
}

/// Since perf 6.5, an event that serves only a metric group has its times and no count. Empty
/// fields follow, and then the group's name or a metric.
fn starts_metric_group(fields: &[&str], separator: &str) -> bool {
    let end = fields.iter().position(|field| field.is_empty()).unwrap_or(fields.len());
    let (head, metric) = fields.split_at(end);
    matches!(times(head, separator), Some((Some(_), _))) && is_metric(metric)
}

/// Whether a line of `-x ' '` has an empty field in place of its value.
pub fn lacks_value(line: &str) -> bool {
    let padded = line.trim_start();
    let has_time =
        padded.split(' ').next().is_some_and(|it| it == "summary" || fields::time(it).is_some());
    let all = Vec::from_iter(if has_time { padded } else { line }.split(' '));
    fields::prefix(&all).2.first() == Some(&"")
}

fn is_metric(fields: &[&str]) -> bool {
    let filled = fields.iter().filter(|field| !field.is_empty());
    filled.count() <= 4
}

/// Reads the fields after the event or its cgroup, for the run time and the percentage.
fn times(fields: &[&str], separator: &str) -> Option<(Option<u64>, Option<f64>)> {
    let is_variance = |text: &str| {
        text.strip_suffix('%').is_some_and(|it| number(it).is_some() || it.ends_with("nan"))
    };
    let is_comma = separator == ",";
    let fields = match fields {
        [variance, rest @ ..] if is_variance(variance) && variance.contains(['.', ',', 'n']) => {
            rest
        }
        [whole, fraction, rest @ ..]
            if is_comma && is_digits(whole) && is_variance(fraction) && fraction.len() == 3 =>
        {
            rest
        }
        _ => fields,
    };
    let (running, percent) = match fields {
        // perfkit leaves empty what its own input did not tell.
        [] | [""] | ["", "", "", ""] => return Some((None, None)),
        ["", "", metric, _] if number(metric).is_some() => return Some((None, None)),
        ["", percent, _, _] => return Some((None, Some(number(percent)?))),
        [running, percent, metric @ ..]
            if percent.contains(['.', ',']) && (separator == " " || is_metric(metric)) =>
        {
            (running, number(percent)?)
        }
        [running, whole, fraction] | [running, whole, fraction, _, _]
            if is_comma && fraction.len() == 2 =>
        {
            (running, number(&format!("{whole}.{fraction}")).filter(|&it| it <= 100.0)?)
        }
        _ => return None,
    };
    Some((Some(running.parse().ok()?), Some(percent)))
}
