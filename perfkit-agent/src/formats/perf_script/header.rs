//! The first line of a sample. `-F` chooses among its fields, whose order is fixed:
//!
//! `COMM PID/TID [CPU] MISC DATE TIME-OF-DAY TIME: PERIOD EVENT: PAYLOAD IP SYMBOL (MODULE) MORE`
//!
//! A comm can look like anything, so the line is read outwards from its time or its event.

use super::extras::{COLUMN, without_extras};
use super::frame::{FrameText, hex};

/// No field before the payload lies further in.
const MOST_WORDS: usize = 24;
const PERIOD_WIDTH: usize = 10;
const TASK_WIDTH: usize = 5;

#[derive(Default)]
pub struct Header<'a> {
    pub comm: &'a str,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub cpu: Option<u32>,
    pub time: Option<u64>,
    pub period: u64,
    pub event: &'a str,
    /// All that follows the event.
    pub rest: &'a str,
    /// Other text is unlikely to have this shape.
    pub is_sure: bool,
}

#[derive(Clone, Copy)]
struct Word<'a> {
    text: &'a str,
    end: usize,
    /// With the spaces before it, but for the one that ends the previous field.
    width: usize,
}

fn words(line: &str) -> impl Iterator<Item = Word<'_>> {
    let mut previous = 0;
    line.split_ascii_whitespace().map(move |text| {
        let end = text.as_ptr().addr() - line.as_ptr().addr() + text.len();
        let width = end - previous - usize::from(previous > 0);
        previous = end;
        Word { text, end, width }
    })
}

impl<'a> Header<'a> {
    pub fn parse(line: &'a str) -> Self {
        let words: Vec<_> = words(line).take(MOST_WORDS).collect();
        let mut header = Self::default();
        let follows_field = |at: usize| at > 0 && is_field(words[at - 1].text);
        let times = (0..words.len()).filter(|&at| time(words[at].text).is_some());
        let at_time = times.clone().find(|&at| follows_field(at)).or(times.clone().next());
        let (mut before, mut after);
        if let Some(at) = at_time {
            header.time = time(words[at].text);
            (before, after) = (&words[..at], at + 1);
            if let Some(word) = words.get(after).filter(|word| !is_address(word)) {
                header.period = word.text.parse().inspect(|_| after += 1).unwrap_or(0);
            }
        } else {
            let ip = words.iter().position(|it| is_address(it) && it.end > COLUMN);
            let events = (0..ip.unwrap_or(words.len())).filter(|&at| is_event(words[at].text));
            let event = events.clone().find(|&at| follows_field(at)).or(events.clone().next());
            let record = words.iter().position(|word| word.text.starts_with("PERF_RECORD_"));
            let is_bare = words.first().is_some_and(is_address) && line.starts_with(' ');
            after = record.or(event).or(ip).unwrap_or(if is_bare { 0 } else { words.len() });
            before = &words[..after];
            header.period = pop(&mut before, |word, earlier| {
                let follows_task =
                    earlier.last().is_some_and(|it| is_field(it.text) && it.width >= TASK_WIDTH);
                let is_period = word.width >= PERIOD_WIDTH && word.end != COLUMN;
                word.text.parse().ok().filter(|_| is_period || (follows_task && word.width > 7))
            })
            .unwrap_or(0);
        }
        if let Some(word) = words.get(after).filter(|word| is_event(word.text)) {
            header.event = &word.text[..word.text.len() - 1];
            after += 1;
        }
        header.rest = &line[after.checked_sub(1).map_or(0, |last| words[last].end)..];
        header.origin(line, before);
        header.is_sure = header.time.is_some()
            || (!header.event.is_empty() && header.tid.or(header.cpu).is_some());
        header
    }

    /// Reads the fields before the time, from the right.
    fn origin(&mut self, line: &'a str, mut words: &[Word<'a>]) {
        while pop(&mut words, |word, _| is_time_of_day(word.text).then_some(())).is_some() {}
        pop(&mut words, |word, earlier| {
            (is_misc(word.text) && is_field(earlier.last()?.text)).then_some(())
        });
        self.cpu = pop(&mut words, |word, _| cpu(word.text)).flatten();
        let is_anchored = self.time.is_some() || !self.event.is_empty();
        let ids = pop(&mut words, |word, earlier| {
            let ends_padded_comm = word.end == COLUMN && line.starts_with(' ');
            let is_narrow = word.width < TASK_WIDTH && !is_anchored;
            let is_comm =
                (ends_padded_comm && (word.width < TASK_WIDTH || earlier.is_empty())) || is_narrow;
            task(word.text).filter(|(pid, _)| pid.is_some() || !is_comm)
        });
        (self.pid, self.tid) = ids.map_or((None, None), |(pid, tid)| (pid, Some(tid)));
        let is_guest = |word: &&Word<'_>| word.text.starts_with("VCPU:");
        let start = words.iter().find(is_guest).map_or(0, |word| word.end);
        self.comm = words.last().map_or("", |word| line[start..word.end].trim_ascii());
    }

    /// Where a sample with no call chain was taken.
    pub fn place(&self) -> Option<FrameText<'a>> {
        let rest = without_extras(self.rest);
        // `-F addr` and the weights come before the IP, and physical addresses and branches after.
        let is_named = |word: &Word<'_>| {
            words(&rest[word.end..]).next().is_some_and(|next| !is_address(&next))
        };
        let wide = || words(rest).take(256).filter(is_address);
        let first = words(rest).next().filter(|it| hex(it.text).is_some() && rest.ends_with(')'));
        let word = wide().filter(is_named).last().or(wide().last()).or(first)?;
        let text = &rest[word.end - word.text.len()..];
        let is_extra = |it: &Word<'_>| is_address(it) || it.text.matches("/0x").count() > 0;
        let extra = words(text).skip(1).find(is_extra);
        FrameText::parse(&text[..extra.map_or(text.len(), |it| it.end - it.text.len())])
    }
}

/// Takes the last word off, if `read` makes something of it and those before it.
fn pop<'a, T>(
    words: &mut &[Word<'a>],
    read: impl Fn(&Word<'a>, &[Word<'a>]) -> Option<T>,
) -> Option<T> {
    let (last, earlier) = words.split_last()?;
    read(last, earlier).inspect(|_| *words = earlier)
}

fn is_field(word: &str) -> bool {
    task(word).is_some() || cpu(word).is_some() || is_time_of_day(word)
}

fn is_address(word: &Word<'_>) -> bool {
    word.width >= COLUMN && hex(word.text).is_some()
}

fn is_event(word: &str) -> bool {
    word.len() > 1 && word.ends_with(':') && !word.starts_with("PERF_RECORD_")
}

fn is_misc(word: &str) -> bool {
    word.len() <= 3 && word.bytes().all(|letter| b"KUHGgMESp".contains(&letter))
}

/// Either half of `2026-01-31 12:00:00.000001`.
fn is_time_of_day(word: &str) -> bool {
    matches!(word.as_bytes(), [b'1' | b'2', _, _, _, b'-', _, _, b'-', _, _])
        || matches!(word.as_bytes(), [b'0'..=b'2', _, b':', _, _, b':', _, _, b'.', ..])
}

fn task(word: &str) -> Option<(Option<u32>, u32)> {
    let id = |text: &str| if text == "-1" { Some(u32::MAX) } else { text.parse().ok() };
    match word.split_once('/') {
        Some((pid, tid)) => Some((Some(id(pid)?), id(tid)?)),
        None => Some((None, id(word)?)),
    }
}

/// An unknown CPU is `[-01]`.
fn cpu(word: &str) -> Option<Option<u32>> {
    let digits = word.strip_prefix('[')?.strip_suffix(']').filter(|digits| digits.len() >= 3)?;
    Some(digits.parse::<i32>().ok()?.try_into().ok())
}

fn time(word: &str) -> Option<u64> {
    let (seconds, fraction) = word.strip_suffix(':')?.split_once('.')?;
    let scale = 10u64.pow(9u32.checked_sub(fraction.len() as u32)?);
    let nanoseconds = fraction.parse::<u64>().ok()? * scale;
    seconds.parse::<u64>().ok()?.checked_mul(1_000_000_000)?.checked_add(nanoseconds)
}
