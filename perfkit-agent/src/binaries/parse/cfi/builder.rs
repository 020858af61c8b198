//! Gathers the rules of one chunk, within a bound on the work.

use std::ops::Range;

use gimli::{BaseAddresses, FrameDescriptionEntry, UnwindContext, UnwindSection};
use perfkit_common::unwind::Rule;

use super::ranges::RuleRanges;
use super::rules_x86_64::{self, Bytes};

const RANGE_WORK: u64 = 32;

/// Takes the rules for a range of virtual addresses.
pub struct TableBuilder<'a> {
    pub range: Range<u64>,
    /// Where the range starts in the chunk.
    pub in_chunk: u64,
    pub ranges: &'a mut RuleRanges,
    pub context: &'a mut UnwindContext<usize>,
    pub work: &'a mut u64,
}

impl TableBuilder<'_> {
    pub fn insert(&mut self, range: Range<u64>, rule: Rule) {
        let (start, end) = (range.start.max(self.range.start), range.end.min(self.range.end));
        if start < end && self.spend(RANGE_WORK) {
            let in_chunk = |address| address - self.range.start + self.in_chunk;
            self.ranges.add(in_chunk(start)..in_chunk(end), rule);
        }
    }

    /// The addresses that have no rule yet, in order.
    pub fn gaps(&mut self) -> Vec<Range<u64>> {
        let address = |in_chunk| in_chunk - self.in_chunk + self.range.start;
        let gaps =
            self.ranges.gaps(self.in_chunk..self.range.end - self.range.start + self.in_chunk);
        gaps.into_iter().map(|gap| address(gap.start)..address(gap.end)).collect()
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        range.start < self.range.end && self.range.start < range.end
    }

    /// False once a hostile file has had its share of work.
    pub fn spend(&mut self, work: u64) -> bool {
        *self.work = self.work.saturating_sub(work);
        *self.work > 0
    }

    /// Inserts the rows of one function.
    pub fn describe<'a>(
        &mut self,
        section: &impl UnwindSection<Bytes<'a>>,
        bases: &BaseAddresses,
        entry: &FrameDescriptionEntry<Bytes<'a>>,
    ) {
        let function = entry.initial_address()..entry.end_address();
        let length = entry.entry_len() + entry.cie().entry_len();
        if !self.spend(length as u64) || !self.overlaps(&function) {
            return;
        }
        if entry.is_signal_trampoline() {
            return self.insert(function, Rule::SIGNAL);
        }
        let mut rows = Vec::with_capacity(32);
        if let Ok(mut table) = entry.rows(section, bases, self.context) {
            while let Ok(Some(row)) = table.next_row()
                && row.start_address() < self.range.end
            {
                if row.end_address() > self.range.start {
                    let range = row.start_address()..row.end_address().min(function.end);
                    rows.push((range, rules_x86_64::convert(row, section)));
                }
            }
        }
        // What a damaged entry leaves out is not for guessing.
        let described = rows.last().map_or(function.start, |row| row.0.end);
        self.insert(described..function.end, Rule::UNSUPPORTED);
        rows.into_iter().for_each(|(range, rule)| self.insert(range, rule));
    }
}
