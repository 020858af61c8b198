//! perf's plain table: `[time] [place] value [unit] event [cgroup] [# metric] [(+- noise)] [(share)]`.

use super::Line;
use super::fields::{self, is_digits, is_event, is_metric_group, is_unit, number};
use crate::counters::{Count, Value};

/// The lines around the rows.
pub fn remark(line: &str) -> Option<Line> {
    let line = line.trim_start_matches("^C").trim_start();
    if line.starts_with("Performance counter stats for") {
        return Some(Line::Title);
    }
    if line.starts_with("# started on") {
        return Some(Line::Start);
    }
    if line.is_empty() || line.starts_with("# ") {
        return Some(Line::NoCount);
    }
    match Vec::from_iter(line.split_whitespace())[..] {
        [time, "seconds", "time", "elapsed", ..]
        | [time, "+-", _, "seconds", "time", "elapsed", ..] => number(time).map(Line::Elapsed),
        [time, "seconds", "user" | "sys"] => number(time).map(|_| Line::NoCount),
        // One run of `--table`.
        [time, difference, ..] if difference.starts_with("(+") || difference.starts_with("(-") => {
            number(time).map(|_| Line::NoCount)
        }
        _ => None,
    }
}

pub fn parse(line: &str) -> Option<Line> {
    let mut row = line.trim_end();
    let mut percent = None;
    while let Some((before, note)) =
        row.strip_suffix([')', ']']).and_then(|it| it.rsplit_once(['(', '[']))
        && let Some(note) = note.trim().strip_suffix('%')
    {
        percent = percent.or(number(note.trim_start_matches("scaled from ")));
        row = before.trim_end();
    }
    let (row, metric) = row.split_once(" #").map_or((row, None), |(row, it)| (row, Some(it)));
    let words = Vec::from_iter(row.split_ascii_whitespace());
    // A metric group's name stands in place of a count, with its PMU on a hybrid CPU.
    let (words, has_group) = match &words[..] {
        [before @ .., group] if is_metric_group(group) => (before, true),
        [before @ .., group, pmu] if is_metric_group(group) && pmu.starts_with('(') => {
            (before, true)
        }
        words => (words, false),
    };
    let (mut place, scope_cpus, rest) = fields::prefix(words);
    if rest.is_empty() {
        // A metric that could not be worked out leaves only its padding.
        let is_metric =
            has_group || metric.is_some() || percent.is_some() || line.ends_with("    ");
        return is_metric.then_some(Line::NoCount);
    }
    if has_group {
        return None;
    }
    // Some locales group thousands with a space.
    let is_group = |word: &&&str| {
        word.split(['.', ',']).next().is_some_and(|it| it.len() == 3 && is_digits(it))
    };
    let (value, rest) = rest.split_at(1 + rest[1..].iter().take_while(is_group).count());
    let pmu = rest.iter().copied().find(|word| fields::is_pmu(word));
    let rest = Vec::from_iter(rest.iter().copied().filter(|&word| Some(word) != pmu));
    let (unit, event, cgroup) = match *rest {
        [event] => ("", event, None),
        [event, "(msec)"] => ("msec", event, None),
        [event, "(msec)", cgroup] => ("msec", event, Some(cgroup)),
        [unit, event] if is_unit(unit) => (unit, event, None),
        [unit, event, cgroup] if is_unit(unit) => (unit, event, Some(cgroup)),
        // Without perf's padding, these would be any sentence that starts with a number.
        _ if !row.trim().contains("  ") && metric.is_none() => return None,
        // A unit follows the value at once, and an event after the empty column of units.
        [unit, event]
            if row.contains(&format!("{} {unit} ", value[value.len() - 1]))
                && !row.contains(&format!("{unit}     ")) =>
        {
            (unit, event, None)
        }
        [event, cgroup] => ("", event, Some(cgroup)),
        [unit, event, cgroup] => (unit, event, Some(cgroup)),
        _ => return None,
    };
    place.cgroup = cgroup.map(String::from);
    let event = pmu.map_or_else(|| event.to_owned(), |pmu| format!("{event} {pmu}"));
    let (unit, value) = (unit.to_owned(), grouped(&value.concat())?);
    let count = Count { event, unit, value, running: None, percent };
    is_event(&count.event).then_some(Line::Row(place, scope_cpus, count))
}

/// perf prints no, two or six decimals, so a mark before the last three digits groups thousands.
fn grouped(text: &str) -> Option<Value> {
    const MARKS: [char; 5] = ['.', ',', '\'', '’', '\u{202f}'];
    let (whole, fraction) = match text.rsplit_once(['.', ',']) {
        Some((whole, fraction)) if is_digits(fraction) && (fraction.len() != 3 || whole == "0") => {
            (whole, fraction)
        }
        _ if text.starts_with('<') => return fields::value(text),
        _ => (text, "0"),
    };
    let is_regular = whole.split(MARKS).skip(1).all(|group| matches!(group.len(), 2 | 3));
    number(&format!("{}.{fraction}", whole.replace(MARKS, "")))
        .filter(|_| is_regular)
        .map(Value::Counted)
}
