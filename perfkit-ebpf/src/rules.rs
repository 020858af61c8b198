//! From a frame to its unwind rule: a per-CPU cache, then a binary search in the chunk's table.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::btf_map;
use perfkit_common::frame::{Frame, mix};
use perfkit_common::unwind::{Rule, table};

use crate::kernel::{Lookup, read_volatile, repeat};
use crate::maps::{CHUNKS, TABLES};

/// As many as fit in a per-CPU value.
const SLOTS: usize = 2048;
const MAX_SEARCH_STEPS: u32 = 17;

#[btf_map]
pub static RULES: PerCpuArray<RuleCache, 1> = PerCpuArray::new();

/// File ids are never used twice, so an entry never goes stale.
pub struct RuleCache([(Frame, Rule); SLOTS]);

/// The rows that may still hold the frame.
pub struct Search {
    low: u32,
    high: u32,
}

impl RuleCache {
    /// `None` if the frame's chunk has no table yet.
    #[inline(always)]
    pub fn get(&mut self, frame: Frame, search: &mut Search) -> Option<Rule> {
        let slot = &mut self.0[(mix(0, frame.0) >> 53) as usize % SLOTS];
        if slot.0 != frame && !fill(slot, frame, search) {
            return None;
        }
        Some(slot.1)
    }
}

#[inline(never)]
fn fill(slot: &mut (Frame, Rule), frame: Frame, search: &mut Search) -> bool {
    let key = table::key(frame);
    let Some(&mut chunk) = CHUNKS.find(&key) else { return false };
    let word = move |index: u32| TABLES.find(&chunk.position.wrapping_add(index));
    let row = move |row: u32| {
        let (index, shift) = table::row_at(row);
        word(index).map(|rows| table::PackedRow((read_volatile(rows) >> shift) as u32))
    };
    *search = Search { low: 0, high: chunk.rows };
    repeat(MAX_SEARCH_STEPS, |_| {
        let middle = search.low.wrapping_add(search.high) / 2;
        let Some(row) = row(middle) else { return false };
        if row.starts_by(frame.0) {
            search.low = middle;
        } else {
            search.high = middle;
        }
        search.high.wrapping_sub(search.low) > 1
    });
    let Some(row) = row(search.low) else { return false };
    let Some(rule) = word(table::rule_at(chunk.rows, row.rule())) else { return false };
    let rule = Rule(read_volatile(rule));
    if word(table::KEY).is_none_or(|found| read_volatile(found) != key) {
        return false;
    }
    if let Some(used) = word(table::USED) {
        *used = 1;
    }
    *slot = (frame, rule);
    true
}
