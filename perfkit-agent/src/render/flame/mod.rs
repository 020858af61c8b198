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
use tree::{Block, Kind, Layout, NodeId, Tree, Weights};

use super::text::{counted, grouped};
use crate::profile::{Event, Profile, Sample, State};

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
    /// The part of `weights` in each state but the first, which is running.
    waits: [Weights; 3],
    samples: u64,
    events: BTreeSet<String>,
    losses: BTreeMap<String, u64>,
}

impl FlameGraph {
    /// `weigh` gives a sample's width: its count or its period.
    pub fn add(&mut self, batch: &Profile, weigh: impl Fn(&Sample) -> u64) {
        self.tree.add(batch, &mut self.weights, &weigh);
        for (&state, weights) in State::ALL[1..].iter().zip(&mut self.waits) {
            if batch.samples.iter().any(|sample| sample.state == state) {
                self.tree.add(batch, weights, |it| if it.state == state { weigh(it) } else { 0 });
            }
        }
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
        let legend = if self.has_waits() {
            self.states(0).map(|(state, _)| (state.name(), Colour::of_state(state))).collect()
        } else {
            legend.map(|(kind, name)| (name, Colour::typical(kind))).collect()
        };
        let picture = Picture {
            title: if title.is_empty() { "Flame graph" } else { title },
            notes: vec![self.summary(&layout)],
            warnings: Vec::from_iter(self.loss_warning()),
            legend,
            frames: layout.blocks.iter().map(|&block| self.paint(block)).collect(),
        };
        picture.draw(out)
    }

    fn paint(&self, block: Block) -> Painted<'_> {
        let name = self.tree.name(block.node);
        let percent = 100.0 * block.weight as f64 / self.weights.total() as f64;
        let mut detail = format!("{}, {percent:.2}%", self.amount(block.weight));
        let mut fill = Colour::of(self.tree.kind(block.node), name);
        if self.has_waits() {
            for (state, weight) in self.states(block.node) {
                let percent = 100.0 * weight as f64 / block.weight as f64;
                detail += &format!("; {percent:.0}% {}", state.name());
            }
            let most = self.states(block.node).max_by_key(|&(_, weight)| weight);
            fill = most.map_or(fill, |(state, _)| Colour::of_state(state));
        }
        Painted { block, name, detail, fill }
    }

    fn has_waits(&self) -> bool {
        self.waits.iter().any(|weights| weights.total() > 0)
    }

    /// The states that a node was seen in, with its weight in each.
    fn states(&self, node: NodeId) -> impl Iterator<Item = (State, u64)> {
        let waits = self.waits.each_ref().map(|weights| weights.of(node));
        let running = waits.into_iter().fold(self.weights.of(node), u64::saturating_sub);
        State::ALL.into_iter().zip([running].into_iter().chain(waits)).filter(|it| it.1 > 0)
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
