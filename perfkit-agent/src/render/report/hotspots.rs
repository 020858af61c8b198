//! Hotspots: flat rows for programs, and for people a table under each task, phase and thread.

use std::io::Write;

use anyhow::Result;

use super::rows::{Cell, Rows, Style};
use super::terminal::fitted;
use crate::analysis::hotspots::{Hotspot, Owner, PhaseGroup};
use crate::analysis::percent;
use crate::profile::Weighing;
use crate::render::text::{printable, sample_count};

const FIELDS: [&str; 11] = [
    "attempt_id",
    "phase_name",
    "thread_name",
    "thread_id",
    "callee_num",
    "last_level_callee_num",
    "host",
    "phase_stack",
    "func",
    "phase_count",
    "weight_pct",
];

pub fn hotspots(
    out: &mut dyn Write,
    style: Style,
    groups: &[PhaseGroup],
    weighing: &Weighing,
) -> Result<()> {
    if let Style::Table { width, .. } = style {
        return tables(out, style, width, groups, weighing);
    }
    let mut rows = Rows::new(out, style, &FIELDS)?;
    for PhaseGroup { owner, phase_name, phase_stack, amount, hotspots } in groups {
        for Hotspot { func, total, own } in hotspots {
            rows.push(&[
                Cell::text(&owner.task),
                Cell::text(phase_name),
                Cell::text(&owner.thread_name),
                Cell::id(owner.thread_id),
                Cell::samples(total.count, weighing),
                Cell::samples(own.count, weighing),
                Cell::text(&owner.host),
                Cell::text(phase_stack),
                Cell::text(func),
                Cell::samples(amount.count, weighing),
                Cell::Percent(percent(total.weight, amount.weight)),
            ])?;
        }
    }
    rows.finish()
}

fn tables(
    out: &mut dyn Write,
    style: Style,
    width: usize,
    groups: &[PhaseGroup],
    weighing: &Weighing,
) -> Result<()> {
    for (index, group) in groups.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        writeln!(out, "{}", fitted(&printable(&title(group, weighing)), width))?;
        let mut rows = Rows::new(out, style, &["total_pct", "self_pct", "total", "self", "func"])?;
        for &Hotspot { ref func, total, own } in &group.hotspots {
            let [share, own_share] =
                [total, own].map(|it| Cell::Percent(percent(it.weight, group.amount.weight)));
            let [total, own] = [total, own].map(|it| Cell::samples(it.count, weighing));
            rows.push(&[share, own_share, total, own, Cell::text(func)])?;
        }
        rows.finish()?;
    }
    Ok(())
}

fn title(group: &PhaseGroup, weighing: &Weighing) -> String {
    let Owner { host, task, thread_id, thread_name } = &group.owner;
    let thread =
        thread_id.map_or_else(|| thread_name.clone(), |id| format!("{thread_name} ({id})"));
    let parts = [("host", host), ("task", task), ("phase", &group.phase_name), ("thread", &thread)];
    let known = parts.iter().filter(|it| !it.1.is_empty());
    let parts = Vec::from_iter(known.map(|(label, value)| format!("{label} {value}")));
    format!("{}: {}", parts.join(", "), sample_count(group.amount.count, weighing))
}
