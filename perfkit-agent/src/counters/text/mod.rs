//! Reads what `perf stat` prints: `-x` rows, `--json` and the table.
//!
//! Each line is placed by its own shape, never by perf's version. One that fits none is an error.

mod fields;
mod json;
mod line;
mod messages;
mod separated;
mod table;
#[cfg(test)]
mod tests;
mod thread;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::io::{BufRead, Read};

use anyhow::{Context, Result, ensure};

use super::{Count, Reading};
use line::{Line, RowKey};
use messages::Messages;

/// What `--interval-clear` prints.
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";
const LONGEST_LINE: u64 = 64 << 10;

/// Gathers rows into readings.
#[derive(Default)]
pub struct Parser {
    /// Found for each line, unless it is given.
    separator: Option<&'static str>,
    number: usize,
    messages: Messages,
    /// Whether this run's rows are those of `-x ' '`.
    is_spaced: bool,
    /// The readings of the intervals that are over.
    earlier: Vec<Reading>,
    current: Vec<Reading>,
    /// Each place's latest reading in `current`, and the events that it has.
    latest: HashMap<RowKey, (usize, HashSet<String>)>,
    rows: usize,
    interval: Option<u64>,
    interval_start: u64,
}

/// Reads a whole file.
pub fn read(mut input: impl BufRead) -> Result<Vec<Reading>> {
    let (mut parser, mut line) = (Parser::default(), Vec::new());
    // The first of some lines that are not perf's. Before a table's title, none can be a count.
    let mut foreign: Option<(anyhow::Error, usize)> = None;
    while input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
        let number = parser.number + 1;
        ensure!(!line.contains(&0), "line {number} is binary or UTF-16; save the text as UTF-8");
        ensure!(line.len() < LONGEST_LINE as usize, "line {number} is over the limit of 64 KiB");
        let text = str::from_utf8(&line).with_context(|| format!("line {number} is not UTF-8"))?;
        for text in text.trim_end_matches(['\r', '\n']).split('\r') {
            match (parser.parse(text), foreign.take()) {
                (Err(error), None) if parser.rows > 0 => return Err(error),
                (Err(error), None) => foreign = Some((error, 1)),
                (Err(_), Some((first, count))) => foreign = Some((first, count + 1)),
                (Ok(Line::NoCount | Line::Start), before @ Some(_)) => foreign = before,
                (Ok(Line::Title), Some((first, count))) => {
                    log::warn!("lines skipped before a table: {count}, from {first}");
                    parser.apply(Line::Title);
                }
                (Ok(_), Some((first, _))) => return Err(first),
                (Ok(line), None) => parser.apply(line),
            }
        }
        line.clear();
    }
    if let Some((first, _)) = foreign {
        return Err(first);
    }
    let readings = parser.take();
    ensure!(!readings.is_empty(), "it holds no counts; perf stat prints them to stderr, or to -o");
    Ok(readings)
}

/// On a terminal, perf colours its metrics.
fn without_colours(text: &str) -> Cow<'_, str> {
    let Some((first, rest)) = text.split_once("\x1b[") else { return text.into() };
    let rest = rest.split("\x1b[").map(|part| {
        let after = part.trim_start_matches(|it: char| it.is_ascii_digit() || it == ';');
        after.strip_prefix('m').unwrap_or(part)
    });
    [first].into_iter().chain(rest).collect::<String>().into()
}

impl Parser {
    pub fn with_separator(separator: &'static str) -> Self {
        Self { separator: Some(separator), ..Self::default() }
    }

    pub fn line(&mut self, text: &str) -> Result<()> {
        self.parse(text).map(|line| self.apply(line))
    }

    fn parse(&mut self, text: &str) -> Result<Line> {
        self.number += 1;
        let text = text.trim_start_matches('\u{feff}').trim_start_matches(CLEAR_SCREEN);
        let number = self.number;
        let quoted = || format!("line {number}: `{}`", String::from_iter(text.chars().take(200)));
        self.classify(text).with_context(quoted)
    }

    fn apply(&mut self, line: Line) {
        match line {
            Line::Row(place, scope_cpus, count) => self.add(place, scope_cpus, count),
            Line::Elapsed(seconds) => {
                for reading in &mut self.current {
                    reading.duration.get_or_insert(seconds);
                }
                self.close();
            }
            Line::Title | Line::Start => {
                self.is_spaced = false;
                self.close();
            }
            Line::NoCount => {}
        }
    }

    /// How many rows the current interval has so far.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Hands over the intervals that a later one has followed.
    pub fn take_earlier(&mut self) -> Vec<Reading> {
        std::mem::take(&mut self.earlier)
    }

    /// Hands over everything.
    pub fn take(&mut self) -> Vec<Reading> {
        self.close();
        self.take_earlier()
    }

    fn classify(&mut self, text: &str) -> Result<Line> {
        // Web pages put these in place of perf's padding.
        let text = without_colours(text).replace('\u{a0}', " ");
        // As one word, these survive splitting at spaces.
        let text = text.replace("<not counted>", fields::NOT_COUNTED);
        let text = text.replace("<not supported>", fields::NOT_SUPPORTED);
        let is_message = self.messages.includes(&text);
        // The heading of a table of intervals ends the run before it.
        self.is_spaced &= !(text.starts_with("#  ") && text.contains(" time "));
        if let Some(line) = table::remark(text.trim()).or_else(|| json::parse(text.trim())) {
            return Ok(line);
        }
        let plain = if is_message { Ok(Line::NoCount) } else { self.without_thread(&text) };
        if let Ok(Line::Row(place, _, count)) = &plain
            && (count.running.is_some() || place.scope.is_some())
        {
            return plain;
        }
        // A thread's name can make its row look like any other line, even a short row.
        match (thread::parse(&text, self.separator), plain) {
            (Some(line @ Line::Row(..)), _) | (Some(line), Err(_)) => Ok(line),
            (_, plain) => plain,
        }
    }

    fn without_thread(&mut self, text: &str) -> Result<Line> {
        if text.trim_start().starts_with('#') || self.is_spaced && separated::lacks_value(text) {
            return Ok(Line::NoCount);
        }
        let separators = self.separator.map_or_else(|| separated::separators(text), |it| vec![it]);
        for separator in separators {
            if let Some(line) = separated::parse(text, separator)? {
                self.is_spaced = separator == " ";
                return Ok(line);
            }
        }
        ensure!(
            !text.contains('"') || text.starts_with('{'),
            "perf puts no quotes around fields; give its own output, not a spreadsheet's copy"
        );
        table::parse(text).context(
            "this is not a row of counts from perf stat; leave out --metric-only, and keep other \
             output apart with `perf stat -o FILE`",
        )
    }

    fn add(&mut self, place: RowKey, scope_cpus: Option<u32>, count: Count) {
        if place.interval != self.interval {
            self.close();
            // A time that goes back belongs to another run.
            self.interval_start =
                self.interval.filter(|&it| Some(it) < place.interval).unwrap_or(0);
            self.interval = place.interval;
        }
        self.rows += 1;
        let key = count.key();
        if let Some((index, keys)) = self.latest.get_mut(&place)
            && keys.insert(key.clone())
        {
            return self.current[*index].counts.push(count);
        }
        self.latest.insert(place.clone(), (self.current.len(), HashSet::from([key])));
        let RowKey { interval, cgroup, cpu, scope } = place;
        self.current.push(Reading {
            interval: interval.map(|end| end as f64 / 1e9),
            duration: interval.map(|end| (end - self.interval_start) as f64 / 1e9),
            cgroup,
            cpu,
            scope,
            scope_cpus,
            counts: vec![count],
            ..Reading::default()
        });
    }

    fn close(&mut self) {
        self.earlier.append(&mut self.current);
        self.latest.clear();
        self.rows = 0;
    }
}
