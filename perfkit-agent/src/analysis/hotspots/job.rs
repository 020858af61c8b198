//! What to rank, and how to group it.

use super::Phase;
use crate::profile::Weight;

/// What the user asked for.
#[derive(Clone, Debug)]
pub struct Job {
    /// No two have the same name.
    pub phases: Vec<Phase>,
    pub group_by: GroupBy,
    /// The most rows that a group keeps.
    pub limit: usize,
    /// Rank whole stacks, not functions.
    pub stacks: bool,
    /// Keep kernel frames.
    pub kernel: bool,
    pub weight: Weight,
}

/// What keeps groups apart, besides their phase.
#[derive(Clone, Copy, Debug, Default)]
pub struct GroupBy {
    pub host: bool,
    pub task: bool,
    pub thread: bool,
}
