//! One row for each sample.

use std::io::Write;

use anyhow::Result;

use super::rows::{Cell, Rows, Style};
use crate::analysis::{Listed, Listing, Scale, Window};
use crate::profile::FrameKind;

const FIELDS: &str = "sample,time,start,cpu,process,pid,tid,event,period,ip,symbol,symbol_type,\
    module,depth,count,weight_ms,clipped_start,clipped_end,clipped_weight_ms,weight_pct,stack";

/// Lists the samples in the order of their times, numbered from 1.
pub fn samples(
    out: &mut dyn Write,
    style: Style,
    listing: &Listing,
    scale: &Scale,
    window: Window,
) -> Result<()> {
    let (profile, fields) = (&listing.profile, Vec::from_iter(FIELDS.split(',')));
    let shown = [1, 3, 4, 6, if scale.is_time { 18 } else { 8 }, 10];
    let mut rows = Rows::new(out, style, &fields)?.on_terminal(&shown);
    let time = |weight| if scale.is_time { Cell::Milliseconds(weight) } else { Cell::Missing };
    for (number, Listed { sample, cover, whole, inside }) in
        (1..).zip(listing.rows(&scale.weighing))
    {
        let (thread, stack) = (&profile.threads[sample.thread], &profile.stacks[sample.stack]);
        let names = Vec::from_iter(stack.iter().map(|&frame| profile.frame_name(frame)));
        let leaf = stack.last().map(|&frame| &profile.frames[frame]);
        let part = cover.and_then(|cover| window.clip(cover));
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
            Cell::samples(inside.count, &scale.weighing),
            time(whole.weight),
            start(part),
            end(part),
            time(inside.weight),
            Cell::Percent(scale.share(inside)),
            Cell::stack(&names),
        ])?;
    }
    rows.finish()
}
