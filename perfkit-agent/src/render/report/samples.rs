//! One row for each sample.

use std::io::Write;

use anyhow::Result;

use super::rows::{Cell, Rows, Style};
use crate::analysis::{Window, percent};
use crate::profile::{FrameKind, Profile};

const FIELDS: &str = "sample,time,start,cpu,process,pid,tid,event,period,ip,symbol,symbol_type,\
    module,depth,count,weight_ms,clipped_start,clipped_end,clipped_weight_ms,weight_pct,stack";

/// Lists the samples in the order of their times, numbered from 1.
pub fn samples(
    out: &mut dyn Write,
    style: Style,
    profile: &Profile,
    weights: &[u64],
    window: Window,
) -> Result<()> {
    let fields = Vec::from_iter(FIELDS.split(','));
    let mut rows = Rows::new(out, style, &fields)?.on_terminal(&[1, 3, 4, 6, 18, 10]);
    let mut order = Vec::from_iter(profile.samples.iter().zip(weights));
    order.sort_by_key(|(sample, _)| sample.time);
    for (number, (sample, &weight)) in (1..).zip(order) {
        let (thread, stack) = (&profile.threads[sample.thread], &profile.stacks[sample.stack]);
        let names = Vec::from_iter(stack.iter().map(|&frame| profile.frame_name(frame)));
        let leaf = stack.last().map(|&frame| &profile.frames[frame]);
        let cover = sample.time.map(|time| Window::of(time, weight));
        let inside = cover.and_then(|cover| window.clip(cover));
        let clipped = inside.map_or(0, Window::length);
        let start = |it: Option<Window>| it.map_or(Cell::Missing, |it| Cell::Seconds(it.start));
        let end = |it: Option<Window>| it.map_or(Cell::Missing, |it| Cell::Seconds(it.end));
        let process = if thread.process.is_empty() { thread.name } else { thread.process };
        let tid = thread.tid.map(|tid| tid.0);
        rows.push(&[
            Cell::Id(number),
            end(cover),
            start(cover),
            Cell::id(sample.cpu),
            Cell::text(&*profile.texts[process]),
            Cell::id(thread.pid.map(|pid| pid.0).or(tid)),
            Cell::id(tid),
            Cell::text(&*profile.texts[profile.events[sample.event].name]),
            if sample.period == 0 { Cell::Missing } else { Cell::Count(sample.period) },
            leaf.map_or(Cell::Missing, |leaf| {
                Cell::text(format!("{:#x}", profile.public_address(leaf)))
            }),
            Cell::text(names.last().map_or("[unknown]", |name| name)),
            Cell::text(match leaf.map(|leaf| leaf.kind) {
                Some(FrameKind::Native) => "user",
                Some(FrameKind::Kernel) => "kernel",
                Some(FrameKind::Jit) => "jit",
                Some(FrameKind::Marker) | None => "unknown",
            }),
            Cell::text(leaf.map_or("", |leaf| profile.module_name(leaf.module))),
            Cell::Count(stack.len() as u64),
            Cell::Count(sample.count),
            Cell::Milliseconds(weight),
            start(inside),
            end(inside),
            Cell::Milliseconds(clipped),
            Cell::Percent(percent(clipped, window.length())),
            Cell::stack(&names),
        ])?;
    }
    rows.finish()
}
