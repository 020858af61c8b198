//! The ranked rows of each owner and phase, and their order.

use crate::profile::{Amount, Namesakes};

/// Parts the name of a runtime's function from its source file, until the rows are ranked.
pub const BEFORE_FILE: char = '\0';

/// Whose samples they are. What is unknown or merged is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    pub host: String,
    pub task: String,
    pub thread_id: Option<u32>,
    pub thread_name: String,
}

/// One owner's samples in one phase.
#[derive(Debug, PartialEq, Eq)]
pub struct PhaseGroup {
    pub owner: Owner,
    pub phase_name: String,
    pub phase_stack: String,
    pub amount: Amount,
    /// The heaviest `total` first, then the greatest `func`.
    pub hotspots: Vec<Hotspot>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Hotspot {
    /// A function, a pattern or a whole stack.
    pub func: String,
    /// The samples that hold it.
    pub total: Amount,
    /// Those where it is the leaf.
    pub own: Amount,
}

impl PhaseGroup {
    /// What groups are sorted by. A missing thread id comes first.
    fn order(&self) -> impl Ord + '_ {
        let Owner { host, task, thread_id, thread_name } = &self.owner;
        (host, task, &self.phase_name, thread_id, thread_name)
    }
}

/// Puts the groups in order, and keeps a function's file only where a row has a namesake of it.
pub fn finish(mut groups: Vec<PhaseGroup>) -> Vec<PhaseGroup> {
    groups.sort_unstable_by(|a, b| a.order().cmp(&b.order()));
    let rows = groups.iter().flat_map(|group| &group.hotspots);
    let funcs = Vec::from_iter(rows.map(|it| it.func.split_once(BEFORE_FILE)));
    let namesakes = Namesakes::of(funcs.iter().flatten().copied());
    let label = |(name, file)| namesakes.label(name, file).into_owned();
    let labels = Vec::from_iter(funcs.iter().map(|func| func.map(label)));
    for (row, label) in groups.iter_mut().flat_map(|group| &mut group.hotspots).zip(labels) {
        if let Some(label) = label {
            row.func = label;
        }
    }
    groups
}
