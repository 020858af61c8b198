//! Reads folded stacks.

use anyhow::{Context, Result};

use super::dialect::{self, Dialect, Location, Owner};
use super::line::{Number, is_comment, split};
use crate::formats::batches::{Each, check_depth, frame_kind, is_full};
use crate::formats::lines::Lines;
use crate::profile::{Event, Frame, FrameKind, Module, Pid, Profile, Sample, StackId, Thread, Tid};

/// The events of a file with two columns.
pub const BEFORE: &str = "before";
pub const AFTER: &str = "after";

pub fn read(lines: &mut Lines<'_>, each: Each<'_>) -> Result<()> {
    let dialect = Dialect::of(&String::from_utf8_lossy(lines.ahead()));
    let (mut batch, mut bytes) = (Profile::default(), 0);
    while lines.advance()? {
        let line = String::from_utf8_lossy(lines.line()).into_owned();
        if line.trim().is_empty() || is_comment(&line) {
            continue;
        }
        match columns(&line, dialect) {
            Some((names, numbers)) => add(&mut batch, names, numbers, dialect)
                .with_context(|| format!("line {}", lines.number))?,
            None => lines.skip(lines.number, &line),
        }
        bytes += line.len();
        if is_full(&batch, bytes) {
            bytes = 0;
            each(std::mem::take(&mut batch))?;
        }
    }
    lines.warn_of_skipped("a stack and its count");
    each(batch)
}

/// Each number comes with its event's name.
type Numbers = [(&'static str, Number); 2];

fn columns(line: &str, dialect: Dialect) -> Option<(&str, Numbers)> {
    // py-spy's empty stack is a space and a number, and editors trim the space.
    let bare = || Some(("", Number::parse(line.trim()).filter(|_| dialect.starts_with_frame)?));
    let (names, last) = split(line).or_else(bare)?;
    if dialect.has_two_columns {
        let (names, first) = split(names)?;
        return Some((names, [(AFTER, last), (BEFORE, first)]));
    }
    Some((names, [("", last), ("", Number::Whole(0))]))
}

fn add(batch: &mut Profile, names: &str, numbers: Numbers, dialect: Dialect) -> Result<()> {
    let (thread, stack) = stack(batch, names, dialect)?;
    let thread = batch.threads.intern(thread);
    for (rank, (name, number)) in (0..).zip(numbers) {
        let (count, period) = match number {
            Number::Whole(0) => continue,
            Number::Whole(count) if !dialect.has_fractions => (count, 0),
            Number::Whole(count) => (count, count.saturating_mul(1_000_000)),
            Number::Fraction(it) => (it.ceil() as u64, ((it * 1e6).round() as u64).max(1)),
        };
        let (name, unit) = (batch.text(name), if period > 0 { Event::MILLIONTHS } else { "" });
        let event = Event { name, rank, unit: batch.text(unit), ..Event::default() };
        let event = batch.events.intern(event);
        batch.samples.push(Sample { thread, event, stack, count, period, ..Sample::default() });
    }
    Ok(())
}

fn stack(batch: &mut Profile, line: &str, dialect: Dialect) -> Result<(Thread, StackId)> {
    let mut names = line.split(';').filter(|_| !line.is_empty()).peekable();
    let mut thread = Thread::default();
    if dialect.starts_with_frame {
        while let Some(owner) = names.peek().and_then(|name| dialect::owner(name)) {
            names.next();
            match owner {
                Owner::Process(pid, name) => {
                    (thread.pid, thread.process) = (Some(Pid(pid)), batch.text(name));
                    thread.name = thread.process;
                }
                Owner::Thread(tid, name) => {
                    (thread.tid, thread.name) = (tid.map(Tid), batch.text(name))
                }
            }
        }
    } else if let Some(comm) = names.next() {
        let name = batch.text(comm);
        // An empty comm stays a comm only in a thread that has an id. This one is perf's -1.
        let tid = name.is_empty().then_some(Tid(u32::MAX));
        thread = Thread { name, process: name, tid, ..thread };
    }
    check_depth(names.clone().count())?;
    let mut caller = FrameKind::Native;
    let frames = Vec::from_iter(names.map(|name| {
        let frame = frame(batch, name, caller, dialect);
        caller = frame.kind;
        batch.frames.intern(frame)
    }));
    Ok((thread, batch.stack(&frames)))
}

fn frame(batch: &mut Profile, mut name: &str, caller: FrameKind, dialect: Dialect) -> Frame {
    let (mut kind, mut frame) = (None, Frame::default());
    while let Some((rest, letter)) = dialect::mark(name) {
        name = rest;
        match letter {
            'k' => kind = Some(FrameKind::Kernel),
            // async-profiler's 0 is interpreted, and its 1 compiled by C1.
            'j' | '0' | '1' => kind = Some(FrameKind::Jit),
            'i' => frame.inlined = true,
            _ => {}
        }
    }
    let location = dialect.has_locations.then(|| dialect::location(name)).flatten();
    if let Some(Location { function, file, line }) = location {
        let path = batch.text(file);
        if dialect::is_script(file) {
            (kind, frame.file) = (Some(FrameKind::Jit), path);
        }
        frame.module = batch.modules.intern(Module { path, ..Module::default() });
        (name, frame.line) = (function, line);
    }
    let inherited = (frame.inlined && caller != FrameKind::Marker).then_some(caller);
    let kind = kind.or(inherited).unwrap_or_else(|| frame_kind(name, "", 0));
    Frame { function: batch.text(name), kind, ..frame }
}
