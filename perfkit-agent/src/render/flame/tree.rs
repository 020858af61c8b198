//! Stacks merged into a call tree, and the place of each node in a flame graph.
//!
//! Weights are kept apart from the tree, so that two profiles can share one. Nothing here recurses.

use std::cmp::Reverse;

use crate::profile::{FrameId, FrameKind, Map, Profile, Sample, Table, TextId};

/// The narrowest node to place, as a share of the whole: about a tenth of a pixel.
const MIN_SHARE: f64 = 1e-4;

/// The most nodes to place. Browsers slow down beyond this.
pub const MAX_BLOCKS: usize = 20_000;

/// What a node stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// A thread, or the root that holds them all.
    Thread,
    Native,
    Inlined,
    Jit,
    Kernel,
    Marker,
}

/// A node's number. The root's is 0, and a parent's is lower than its children's.
pub type NodeId = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    parent: u32,
    name: TextId,
    kind: Kind,
}

pub struct Tree {
    names: Table<TextId, Box<str>>,
    nodes: Table<NodeId, Node>,
}

/// For each node, the weight of the stacks that pass through it.
#[derive(Default)]
pub struct Weights(Vec<u64>);

impl Weights {
    pub fn of(&self, node: NodeId) -> u64 {
        self.0.get(node).copied().unwrap_or(0)
    }

    pub fn total(&self) -> u64 {
        self.of(0)
    }

    fn add(&mut self, node: NodeId, weight: u64) {
        self.0.resize(self.0.len().max(node + 1), 0);
        self.0[node] = self.0[node].saturating_add(weight);
    }
}

/// A node in its place. `start` and `weight` are in the units of the weights.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub node: NodeId,
    pub depth: usize,
    pub start: u64,
    pub weight: u64,
}

pub struct Layout {
    /// The root first, and each block directly before those that stand on it.
    pub blocks: Vec<Block>,
    /// How many nodes were too narrow, or too many, to place. They still widen their callers.
    pub omitted: usize,
}

impl Default for Tree {
    fn default() -> Self {
        let mut tree = Self { names: Table::default(), nodes: Table::default() };
        let name = tree.names.intern_ref("all");
        tree.nodes.intern(Node { parent: u32::MAX, name, kind: Kind::Thread });
        tree
    }
}

impl Tree {
    /// Merges a batch's stacks into the tree, each under its comm, and adds them to `weights`.
    pub fn add(&mut self, batch: &Profile, weights: &mut Weights, weigh: impl Fn(&Sample) -> u64) {
        let mut sums = Map::<_, u64>::default();
        for sample in &batch.samples {
            let sum = sums.entry((sample.thread, sample.stack)).or_default();
            *sum = sum.saturating_add(weigh(sample));
        }
        // The nodes' numbers break ties in the layout, so they must not depend on the hasher.
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_unstable();
        let mut labels = vec![None; batch.frames.len()];
        for ((thread, stack), weight) in sums {
            let comm = batch.comm(thread).map(|comm| (self.names.intern_ref(comm), Kind::Thread));
            let frames = batch.stacks[stack].iter().map(|&frame| {
                *labels[usize::from(frame)].get_or_insert_with(|| {
                    (self.names.intern_ref(&*batch.frame_name(frame)), kind(batch, frame))
                })
            });
            let mut node = 0;
            weights.add(node, weight);
            for (name, kind) in comm.into_iter().chain(frames) {
                node = self.nodes.intern(Node { parent: node as u32, name, kind });
                weights.add(node, weight);
            }
        }
    }

    pub fn name(&self, node: NodeId) -> &str {
        &self.names[self.nodes[node].name]
    }

    pub fn kind(&self, node: NodeId) -> Kind {
        self.nodes[node].kind
    }

    /// Places the widest nodes, each one's children from its left edge in the order of their names.
    pub fn layout(&self, weights: &Weights) -> Layout {
        let mut nodes: Vec<_> = (0..self.nodes.len()).filter(|&it| weights.of(it) > 0).collect();
        let count = nodes.len();
        nodes.retain(|&node| weights.of(node) as f64 >= weights.total() as f64 * MIN_SHARE);
        // A parent sorts before its children, so whatever stays has its parent.
        nodes.sort_unstable_by_key(|&node| (Reverse(weights.of(node)), node));
        nodes.truncate(MAX_BLOCKS);
        nodes.sort_unstable_by_key(|&node| (self.name(node), self.kind(node)));
        let mut children = Map::<NodeId, Vec<NodeId>>::default();
        for &node in &nodes {
            children.entry(self.nodes[node].parent as usize).or_default().push(node);
        }

        let root = Block { node: 0, depth: 0, start: 0, weight: weights.total() };
        let mut pending = Vec::from_iter((root.weight > 0).then_some(root));
        let mut blocks = Vec::with_capacity(nodes.len());
        while let Some(block) = pending.pop() {
            blocks.push(block);
            let (first, mut start) = (pending.len(), block.start);
            for node in children.remove(&block.node).unwrap_or_default() {
                let weight = weights.of(node);
                pending.push(Block { node, depth: block.depth + 1, start, weight });
                start = start.saturating_add(weight);
            }
            pending[first..].reverse();
        }
        Layout { omitted: count - blocks.len(), blocks }
    }
}

fn kind(batch: &Profile, frame: FrameId) -> Kind {
    let frame = &batch.frames[frame];
    match frame.kind {
        FrameKind::Kernel => Kind::Kernel,
        FrameKind::Marker => Kind::Marker,
        _ if frame.inlined => Kind::Inlined,
        FrameKind::Native => Kind::Native,
        FrameKind::Jit => Kind::Jit,
    }
}
