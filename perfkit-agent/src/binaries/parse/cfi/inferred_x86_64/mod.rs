//! Rules for code that has neither call frame information nor frame pointers, such as musl, BusyBox
//! and most assembly. They are worked out from what its instructions do to the stack pointer.

mod instruction;
mod layout;
mod search;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::TableBuilder;
use crate::binaries::parse::ElfFile;

/// A shorter gap between two descriptions is padding.
const LEAST_GAP: u64 = 16;
/// How far past the builder's range a function's start and end are looked for.
const REACH: u64 = 16 << 10;
const WORK_A_BYTE: u64 = 64;

/// Inserts rules where there are none. `segment` is the code that the builder's range is part of.
pub fn insert(binary: &ElfFile, segment: Range<u64>, builder: &mut TableBuilder<'_>) -> Option<()> {
    let mut gaps = builder.gaps();
    gaps.retain(|gap| gap.end - gap.start >= LEAST_GAP);
    for gap in &mut gaps {
        if gap.start == builder.range.start {
            gap.start = gap.start.saturating_sub(REACH).max(segment.start);
        }
        if gap.end == builder.range.end {
            gap.end = gap.end.saturating_add(REACH).min(segment.end);
        }
    }
    let first = gaps.first()?.start;
    let bytes = binary.read_mapped(first, gaps.last()?.end - first)?;
    let mut code = Vec::new();
    for Range { start, end } in gaps {
        builder.spend((end - start) * WORK_A_BYTE).then_some(())?;
        let bytes = bytes.get((start - first) as usize..(end - first) as usize)?;
        code.extend(instruction::decode(start, bytes));
    }
    let rules = code.iter().zip(search::layouts(&code));
    let rules = Vec::from_iter(rules.filter_map(|(it, layout)| Some((it, layout?.rule()?))));
    for run in rules.chunk_by(|a, b| a.0.end == b.0.start && a.1 == b.1) {
        builder.insert(run[0].0.start..run[run.len() - 1].0.end, run[0].1);
    }
    Some(())
}
