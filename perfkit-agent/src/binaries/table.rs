//! The unwind rules of one chunk of a binary's code, as the service hands them over.

use perfkit_common::arch::Architecture;
use perfkit_common::unwind::Rule;
use serde::{Deserialize, Serialize};

/// A rule, and the offset in the chunk from which it holds.
pub type Row = (u16, Rule);

/// Where the rules come from.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unwinding {
    /// Call frame information, or else the instructions.
    Tables,
    /// Every function is taken to keep a frame pointer, but for those that start a thread, and
    /// leaves that return by a link register.
    FramePointers,
}

impl Unwinding {
    pub fn adapt(self, architecture: Architecture, rule: Rule) -> Rule {
        let is_replaced = self == Self::FramePointers
            && rule != Rule::OUTERMOST
            && !architecture.returns_by_link(rule);
        if is_replaced { Rule::FRAME_POINTER } else { rule }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Table(Vec<(u16, u64)>);

impl Table {
    /// For code of which nothing is known.
    pub fn unknown(architecture: Architecture, unwinding: Unwinding) -> Self {
        vec![(0, unwinding.adapt(architecture, Rule::GUESS))].into()
    }

    pub fn is_sound(&self) -> bool {
        matches!(self.0[..], [(0, _), ..]) && self.0.is_sorted_by(|a, b| a.0 < b.0)
    }
}

impl From<Vec<Row>> for Table {
    fn from(rows: Vec<Row>) -> Self {
        Self(rows.into_iter().map(|(start, rule)| (start, rule.0)).collect())
    }
}

impl From<Table> for Vec<Row> {
    fn from(table: Table) -> Self {
        table.0.into_iter().map(|(start, rule)| (start, Rule(rule))).collect()
    }
}
