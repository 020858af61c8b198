//! Reads folded stacks. The first name of a line is the comm.

use anyhow::{Context, Result};

use crate::formats::batches::{check_depth, frame_kind, is_full};
use crate::formats::input::Each;
use crate::formats::lines::Lines;
use crate::profile::{Event, Frame, FrameId, FrameKind, Profile, Sample, Thread, Tid};

pub fn read(lines: &mut Lines<'_>, each: Each<'_>) -> Result<()> {
    let (mut batch, mut bytes) = (Profile::default(), 0);
    while lines.advance()? {
        let line = String::from_utf8_lossy(lines.line()).into_owned();
        if line.trim().is_empty() || is_comment(&line) {
            continue;
        }
        match split(&line) {
            Some((_, 0)) => {}
            Some((names, count)) => {
                add(&mut batch, names, count).with_context(|| format!("line {}", lines.number))?;
            }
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

/// A comm may start with `#` too.
pub fn is_comment(line: &str) -> bool {
    let is_stack = |(names, _): (&str, u64)| match names.split_once(';') {
        Some((comm, frames)) => !comm.contains(": ") && !frames.starts_with(' '),
        None => !names.contains([' ', ':', '=']) && names != "#",
    };
    line.starts_with('#') && !split(line).is_some_and(is_stack)
}

pub fn is_typical(line: &str) -> bool {
    split(line).is_some()
}

pub fn has_frames(line: &str) -> bool {
    split(line).is_some_and(|(names, _)| names.contains(';'))
}

fn split(line: &str) -> Option<(&str, u64)> {
    let (names, count) =
        line.trim_end().rsplit_once([' ', '\t']).filter(|it| !it.0.trim().is_empty())?;
    let whole = count.split_once('.').filter(|(_, rest)| rest.bytes().all(|digit| digit == b'0'));
    Some((names.trim_end(), whole.map_or(count, |(whole, _)| whole).parse().ok()?))
}

fn add(batch: &mut Profile, names: &str, count: u64) -> Result<()> {
    let mut names = names.split(';');
    let name = batch.text(names.next().unwrap_or_default());
    // An empty comm stays a comm only in a thread that has an id. This one is perf's -1.
    let tid = name.is_empty().then_some(Tid(u32::MAX));
    let thread = batch.threads.intern(Thread { name, process: name, tid, ..Thread::default() });
    check_depth(names.clone().count())?;
    let frames: Vec<_> = names.map(|name| frame(batch, name)).collect();
    let (stack, event) = (batch.stack(&frames), batch.events.intern(Event::default()));
    batch.samples.push(Sample { thread, event, stack, count, ..Sample::default() });
    Ok(())
}

fn frame(batch: &mut Profile, name: &str) -> FrameId {
    let (name, kind, inlined) = match name.rsplit_once("_[") {
        Some((name, "k]")) => (name, FrameKind::Kernel, false),
        Some((name, "j]")) => (name, FrameKind::Jit, false),
        Some((name, "i]")) => (name, FrameKind::Native, true),
        _ => (name, frame_kind(name, "", 0), false),
    };
    let function = batch.text(name);
    batch.frames.intern(Frame { function, kind, inlined, ..Frame::default() })
}
