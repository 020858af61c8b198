//! Flame graphs. `tree` places the frames, `svg` draws them, and this file says what they mean.

mod colour;
mod diff;
mod svg;
#[cfg(test)]
mod tests;
mod tree;

pub use diff::DiffGraph;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use colour::Colour;
use svg::{Painted, Picture};
use tree::{Block, Kind, Layout, Tree, Weights};

use super::text::{counted, grouped};
use crate::profile::{Event, Profile, Sample};

const LEGEND: [(Kind, &str); 6] = [
    (Kind::Thread, "thread"),
    (Kind::Native, "native"),
    (Kind::Inlined, "inlined"),
    (Kind::Jit, "JIT or interpreted"),
    (Kind::Kernel, "kernel"),
    (Kind::Marker, "marker"),
];

/// The flame graph of one profile, gathered batch by batch.
#[derive(Default)]
pub struct FlameGraph {
    tree: Tree,
    weights: Weights,
    samples: u64,
    events: BTreeSet<String>,
    losses: BTreeMap<String, u64>,
}

impl FlameGraph {
    /// `weigh` gives a sample's width: its count or its period.
    pub fn add(&mut self, batch: &Profile, weigh: impl Fn(&Sample) -> u64) {
        self.tree.add(batch, &mut self.weights, weigh);
        self.samples =
            batch.samples.iter().map(|it| it.count).fold(self.samples, u64::saturating_add);
        let events: BTreeSet<_> = batch.samples.iter().map(|sample| sample.event).collect();
        let names = events.into_iter().map(|id| batch.events[id].name).filter(|it| !it.is_empty());
        self.events.extend(names.map(|name| batch.texts[name].to_string()));
        for loss in batch.losses.iter().filter(|loss| loss.count > 0) {
            let count = self.losses.entry(batch.texts[loss.reason].to_string()).or_default();
            *count = count.saturating_add(loss.count);
        }
    }

    pub fn draw(&self, out: &mut impl Write, title: &str) -> io::Result<()> {
        let layout = self.tree.layout(&self.weights);
        let is_drawn = |kind| layout.blocks.iter().any(|block| self.tree.kind(block.node) == kind);
        let legend = LEGEND.into_iter().filter(|&(kind, _)| is_drawn(kind));
        let picture = Picture {
            title: if title.is_empty() { "Flame graph" } else { title },
            notes: vec![self.summary(&layout)],
            warnings: Vec::from_iter(self.loss_warning()),
            legend: legend.map(|(kind, name)| (name, Colour::typical(kind))).collect(),
            frames: layout.blocks.iter().map(|&block| self.paint(block)).collect(),
        };
        picture.draw(out)
    }

    fn paint(&self, block: Block) -> Painted<'_> {
        let name = self.tree.name(block.node);
        let percent = 100.0 * block.weight as f64 / self.weights.total() as f64;
        let detail = format!("{}, {percent:.2}%", self.amount(block.weight));
        Painted { block, name, detail, fill: Colour::of(self.tree.kind(block.node), name) }
    }

    /// A weight with its unit.
    fn amount(&self, weight: u64) -> String {
        if self.weights.total() == self.samples {
            counted(weight, "sample")
        } else if !self.events.is_empty() && self.events.iter().all(|name| Event::is_clock(name)) {
            format!("{} ns", grouped(weight))
        } else {
            counted(weight, "event")
        }
    }

    fn summary(&self, layout: &Layout) -> String {
        if layout.blocks.is_empty() {
            return "This profile has no samples, so there is nothing to draw.".into();
        }
        let mut text = counted(self.samples, "sample");
        if !self.events.is_empty() {
            text += &format!(" of {}", Vec::from_iter(self.events.iter().cloned()).join(", "));
        }
        if self.weights.total() != self.samples {
            text += &format!(" · widths add up to {}", self.amount(self.weights.total()));
        }
        if layout.omitted > 0 {
            let frames = counted(layout.omitted as u64, "narrow frame");
            text += &format!(" · {frames} not drawn or searched");
        }
        text
    }

    fn loss_warning(&self) -> Option<String> {
        let lost = self.losses.values().copied().reduce(u64::saturating_add)?;
        let percent = 100.0 * lost as f64 / (lost as f64 + self.samples as f64);
        let reasons = self.losses.iter().map(|(why, &count)| format!("{why} {}", grouped(count)));
        let (lost, reasons) = (counted(lost, "sample"), Vec::from_iter(reasons).join(", "));
        Some(format!("{lost} lost ({percent:.2}% of those due): {reasons}"))
    }
}
