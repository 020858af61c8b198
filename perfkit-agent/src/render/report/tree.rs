//! Stacks as a call tree. Only a branch indents, so a deep stack stays narrow.

use std::cmp::Reverse;
use std::io::Write;

use anyhow::Result;

use super::rows::{Cell, Rows, Style};
use crate::analysis::{Group, percent};
use crate::profile::{Amount, Map};

type Stack<'a> = &'a (Vec<&'a str>, Amount);

/// The lines that lead to a node's name, each three columns wide.
type Guides = Vec<&'static str>;

pub struct Line {
    guides: Guides,
    name: String,
    amount: Amount,
}

/// A line, and the stacks that pass through it with `depth` of their names used up.
struct Node<'a> {
    line: Line,
    stacks: Vec<Stack<'a>>,
    depth: usize,
}

/// Each group under its label, which stands for the first `skip` names of its stacks.
pub fn lines<'a>(
    roots: impl Iterator<Item = (String, &'a Group<'a>)>,
    skip: usize,
    min_percent: f64,
) -> Vec<Line> {
    let mut all = Amount::default();
    let root = |(name, group): (String, &'a Group<'a>)| {
        all += group.amount;
        let line = Line { guides: Guides::new(), name, amount: group.amount };
        Node { line, stacks: group.stacks.iter().collect(), depth: skip }
    };
    let mut pending = Vec::from_iter(roots.map(root));
    pending.reverse();
    let is_small = |it: Amount| all.weight > 0 && percent(it.weight, all.weight) < min_percent;
    let mut lines = Vec::new();
    while let Some(Node { line, stacks, depth }) = pending.pop() {
        let mut children = callees(stacks, depth);
        let small = children.split_off(
            children.iter().rposition(|it| !is_small(it.line.amount)).map_or(0, |it| it + 1),
        );
        if !small.is_empty() {
            let mut amount = Amount::default();
            small.iter().for_each(|node| amount += node.line.amount);
            let line =
                Line { guides: Guides::new(), name: format!("… {} more", small.len()), amount };
            children.push(Node { line, stacks: Vec::new(), depth });
        }
        let below =
            |&guide: &&str| if matches!(guide, "├─ " | "│  ") { "│  " } else { "   " };
        let is_chain = matches!(&children[..], [only] if only.line.amount == line.amount)
            && !line.guides.is_empty();
        for (index, mut child) in children.into_iter().rev().enumerate() {
            child.line.guides = line.guides.iter().map(below).collect();
            child.line.guides.extend((!is_chain).then_some(if index == 0 {
                "└─ "
            } else {
                "├─ "
            }));
            pending.push(child);
        }
        lines.push(line);
    }
    lines
}

/// The heaviest first.
fn callees(stacks: Vec<Stack<'_>>, depth: usize) -> Vec<Node<'_>> {
    let mut nodes = Map::default();
    for stack in stacks {
        let Some(&name) = stack.0.get(depth) else { continue };
        let node = nodes.entry(name).or_insert_with(|| {
            let line = Line { guides: Guides::new(), name: name.into(), amount: Amount::default() };
            Node { line, stacks: Vec::new(), depth: depth + 1 }
        });
        node.line.amount += stack.1;
        node.stacks.push(stack);
    }
    let mut nodes = Vec::from_iter(nodes);
    nodes.sort_unstable_by_key(|(name, node)| (Reverse(node.line.amount), *name));
    nodes.into_iter().map(|(_, node)| node).collect()
}

pub fn write(
    out: &mut dyn Write,
    width: usize,
    fields: &[&str],
    lines: Vec<Line>,
    figures: impl Fn(Amount) -> Vec<Cell<'static>>,
) -> Result<()> {
    // Guides leave room for the figures and a name. Past that, a number tells the level.
    let room = (width.saturating_sub(55) / 3).clamp(3, 60);
    let mut rows = Rows::new(out, Style::Table { width, min_percent: 0.0 }, fields)?;
    for Line { guides, name, amount } in lines {
        let guides = match guides.len() {
            level if level > room => format!("{level:<3}{}", guides[level - room + 1..].concat()),
            _ => guides.concat(),
        };
        let mut row = figures(amount);
        row.push(Cell::text(guides + &name));
        rows.push(&row)?;
    }
    rows.finish()
}
