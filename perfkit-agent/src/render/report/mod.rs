//! Reports as text: tables and call trees for a terminal, CSV, and JSON.

mod hotspots;
mod notes;
mod rows;
mod samples;
mod terminal;
mod tree;

pub use hotspots::hotspots;
pub use notes::{gaps, heading};
pub use rows::Style;
pub use samples::samples;

use std::io::Write;

use anyhow::Result;

use self::rows::{Cell, Rows};
use crate::analysis::{Amount, Change, Function, Group, Grouping, percent};

/// A utilization view. `window` is its length in nanoseconds.
pub fn groups(
    out: &mut dyn Write,
    style: Style,
    groups: &[Group],
    by: Grouping,
    window: u64,
) -> Result<()> {
    let figures = |amount: Amount| {
        let share = Cell::Percent(percent(amount.weight, window));
        [Cell::Count(amount.count), Cell::Milliseconds(amount.weight), share]
    };
    if let (Style::Table { width, min_percent }, true) = (style, by.stack) {
        let label = |group: &Group| match (by.cpu, group.cpu, group.pid) {
            (true, Some(cpu), _) => format!("CPU {cpu}"),
            (true, None, _) => "unknown CPU".into(),
            (false, _, Some(pid)) => format!("{} ({pid})", group.process),
            (false, _, None) => group.process.into(),
        };
        let roots = groups.iter().map(|group| (label(group), group));
        let lines = tree::lines(roots, 0, min_percent);
        return tree::write(
            out,
            width,
            &["count", "weight_ms", "weight_pct", "call tree"],
            lines,
            figures,
        );
    }
    let mut fields = if by.cpu { vec!["cpu"] } else { vec!["process", "pid"] };
    fields.extend(by.stack.then_some("stack"));
    fields.extend(["count", "weight_ms", "weight_pct"]);
    let mut rows = Rows::new(out, style, &fields)?;
    for group in groups {
        for (names, amount) in &group.stacks {
            let mut row = if by.cpu {
                vec![Cell::id(group.cpu)]
            } else {
                vec![Cell::text(group.process), Cell::id(group.pid)]
            };
            row.extend(by.stack.then(|| Cell::stack(names)));
            row.extend(figures(*amount));
            rows.push(&row)?;
        }
    }
    rows.finish()
}

/// `all` is the number of samples.
pub fn functions(out: &mut dyn Write, style: Style, functions: &[Function]) -> Result<()> {
    let fields = ["function", "module", "self_count", "total_count", "self_pct", "total_pct"];
    let mut rows = Rows::new(out, style, &fields)?.on_terminal(&[4, 5, 2, 3, 1, 0]);
    for function @ &Function { name, module, own, total, .. } in functions {
        let [own_share, share] = [own, total].map(|part| Cell::Percent(function.share(part)));
        rows.push(&[
            Cell::text(name),
            Cell::text(module),
            Cell::Count(own.count),
            Cell::Count(total.count),
            own_share,
            share,
        ])?;
    }
    rows.finish()
}

/// The stacks of `callers` run from `function` outwards.
pub fn callers(
    out: &mut dyn Write,
    style: Style,
    function: &str,
    callers: &Group,
    all: u64,
) -> Result<()> {
    let figures = |it: Amount| [Cell::Count(it.count), Cell::Percent(percent(it.count, all))];
    if let Style::Table { width, min_percent } = style {
        let lines = tree::lines([(function.to_owned(), callers)].into_iter(), 1, min_percent);
        return tree::write(out, width, &["count", "total_pct", "called from"], lines, figures);
    }
    let mut rows = Rows::new(out, style, &["stack", "count", "total_pct"])?;
    for (names, amount) in &callers.stacks {
        let [count, share] = figures(*amount);
        rows.push(&[Cell::stack(&Vec::from_iter(names.iter().rev())), count, share])?;
    }
    rows.finish()
}

pub fn changes(out: &mut dyn Write, style: Style, changes: &[Change]) -> Result<()> {
    let fields = ["function", "before_pct", "after_pct", "delta_pct"];
    let mut rows = Rows::new(out, style, &fields)?.on_terminal(&[3, 1, 2, 0]);
    for &Change { name, before, after } in changes {
        rows.push(&[
            Cell::text(name),
            Cell::Percent(before),
            Cell::Percent(after),
            Cell::Points(after - before),
        ])?;
    }
    rows.finish()
}
