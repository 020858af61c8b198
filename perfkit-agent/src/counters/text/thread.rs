//! The rows of `--per-thread`, which begin with `COMM-TID`.
//!
//! perf does not quote the name, which may hold anything, the separator too. So it ends at the
//! first `-TID` after which a row follows.

use super::fields::{self, is_digits};
use super::{Line, separated, table};

/// A time, its padding, and the longest name that a kernel thread can have.
const LONGEST_PREFIX: usize = 112;

/// `None` if the line is not of a thread. `separator` is that of `-x`, where it is known.
pub fn parse(line: &str, separator: Option<&str>) -> Option<Line> {
    let mut found = None;
    for (hyphen, _) in line.match_indices('-').take_while(|&(at, _)| at < LONGEST_PREFIX) {
        let after = &line[hyphen + 1..];
        let rest = after.trim_start_matches(|it: char| it.is_ascii_digit());
        if !is_digits(&after[..after.len() - rest.len()]) {
            continue;
        }
        let head = &line[..line.len() - rest.len()];
        // perfkit's own rows have quotes around such a name.
        let (rest, is_quoted) = rest.strip_prefix('"').map_or((rest, false), |rest| (rest, true));
        let separators = separator.map_or_else(|| separated::separators(rest), |it| vec![it]);
        let rows = separators.into_iter().filter_map(|separator| {
            Some((separator, separated::parse(rest.strip_prefix(separator)?, separator).ok()??))
        });
        let in_table = rest.starts_with(' ').then(|| table::parse(rest)).flatten();
        for (separator, row) in rows.chain(in_table.map(|row| (" ", row))) {
            match row {
                Line::Row(mut place, None, count)
                    if (place.interval, place.cpu, &place.scope) == (None, None, &None) =>
                {
                    let name;
                    (place.interval, name) = split_time(head.trim_start(), separator);
                    place.scope = Some(match name.strip_prefix('"').filter(|_| is_quoted) {
                        Some(name) => name.replace("\"\"", "\""),
                        None => name.to_owned(),
                    });
                    return Some(Line::Row(place, None, count));
                }
                Line::NoCount => found = Some(Line::NoCount),
                _ => {}
            }
        }
    }
    found
}

fn split_time<'a>(head: &'a str, separator: &str) -> (Option<u64>, &'a str) {
    match head.split_once(separator) {
        Some((first, name)) if first == "summary" || fields::time(first).is_some() => {
            (fields::time(first), name.trim_start())
        }
        _ => (None, head),
    }
}
