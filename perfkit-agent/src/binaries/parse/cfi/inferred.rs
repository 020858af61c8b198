//! Rules for code that has no call frame information, such as musl, BusyBox and most assembly.
//! They are worked out from what its instructions do to the stack pointer.

use std::ops::Range;

use super::TableBuilder;
use crate::arch::Code;

/// How far past the builder's range a function's start and end are looked for.
const REACH: u64 = 16 << 10;
const WORK_A_BYTE: u64 = 64;

/// Inserts rules where there are none. `segment` is the code that the builder's range is part of.
pub fn insert(segment: Range<u64>, builder: &mut TableBuilder<'_>) -> Option<()> {
    let mut gaps = builder.gaps();
    for gap in &mut gaps {
        if gap.start == builder.range.start {
            gap.start = gap.start.saturating_sub(REACH).max(segment.start);
        }
        if gap.end == builder.range.end {
            gap.end = gap.end.saturating_add(REACH).min(segment.end);
        }
    }
    // Headers and constants may share the segment, and would pass for instructions.
    let sections = builder.binary.elf().sections.iter().filter(|it| it.is_code);
    let ends = sections.map(|it| (it.address, it.address.saturating_add(it.loaded_size)));
    if let Some((start, end)) = ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) {
        gaps.iter_mut().for_each(|gap| *gap = gap.start.max(start)..gap.end.min(end));
    }
    gaps.retain(|gap| gap.end.saturating_sub(gap.start) >= builder.definition.shortest_function);
    // A rule for one byte of an instruction does not hide that instruction.
    let alignment = builder.definition.instruction_alignment;
    let whole = |gap: &Range<u64>| {
        Some(gap.start - gap.start % alignment..gap.end.checked_next_multiple_of(alignment)?)
    };
    let first = whole(gaps.first()?)?.start;
    let bytes = builder.binary.read_mapped(first, whole(gaps.last()?)?.end - first)?;
    let mut pieces = Vec::new();
    for gap in &gaps {
        let Range { start, end } = whole(gap)?;
        builder.spend((end - start) * WORK_A_BYTE).then_some(())?;
        pieces.push((
            start,
            bytes.get((start - first) as usize..bytes.len().min((end - first) as usize))?,
        ));
    }
    for (range, rule) in (builder.definition.infer_rules)(&pieces) {
        // The byte before a trampoline keeps its rule, since that is where it is looked up.
        let gap = gaps.get(gaps.partition_point(|gap| gap.end <= range.start))?;
        builder.insert(range.start..range.end.min(gap.end), rule);
    }
    Some(())
}
