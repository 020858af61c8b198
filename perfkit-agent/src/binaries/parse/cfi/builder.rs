//! Gathers the rules of one chunk, within a bound on the work.

use std::ops::Range;

use gimli::{
    BaseAddresses, Encoding, Format, FrameDescriptionEntry, Operation, UnwindContext,
    UnwindExpression, UnwindSection,
};
use perfkit_common::unwind::Rule;

use super::ranges::RuleRanges;
use crate::arch::{Bytes, Code, Definition, Description, Excerpt};
use crate::binaries::parse::ElfFile;

const RANGE_WORK: u64 = 32;
const ENCODING: Encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };
/// No expression that has a rule is longer.
const MAX_OPERATIONS: usize = 10;

/// Takes the rules for a range of virtual addresses.
pub struct TableBuilder<'a> {
    pub binary: &'a ElfFile,
    pub definition: &'static Definition,
    pub range: Range<u64>,
    /// Where the range starts in the chunk.
    pub in_chunk: u64,
    pub ranges: &'a mut RuleRanges,
    pub context: &'a mut UnwindContext<usize>,
    pub work: &'a mut u64,
}

impl TableBuilder<'_> {
    /// The instructions of the range, and those within reach of it.
    pub fn excerpt(&self) -> Excerpt {
        let read = |base: u64| {
            let bytes = self.binary.read_mapped(base, self.range.end - base + Excerpt::REACH)?;
            (base + bytes.len() as u64 >= self.range.end).then_some(Excerpt { base, bytes })
        };
        let start = self.range.start;
        read(start.saturating_sub(Excerpt::REACH)).or_else(|| read(start)).unwrap_or_default()
    }

    /// The addresses that have no rule yet, in order.
    pub fn gaps(&mut self) -> Vec<Range<u64>> {
        let address = |in_chunk| in_chunk - self.in_chunk + self.range.start;
        let gaps =
            self.ranges.gaps(self.in_chunk..self.range.end - self.range.start + self.in_chunk);
        gaps.into_iter().map(|gap| address(gap.start)..address(gap.end)).collect()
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
        let return_column = entry.cie().return_address_register();
        let operations = &|expression: &_| operations(expression, section);
        if let Ok(mut table) = entry.rows(section, bases, self.context) {
            while let Ok(Some(row)) = table.next_row()
                && row.start_address() < self.range.end
            {
                if row.end_address() > self.range.start {
                    let range = row.start_address()..row.end_address().min(function.end);
                    let description = Description { row, return_column, operations };
                    rows.push((range, (self.definition.described_rule)(&description)));
                }
            }
        }
        // What a damaged entry leaves out is not for guessing.
        let described = rows.last().map_or(function.start, |row| row.0.end);
        self.insert(described..function.end, Rule::UNSUPPORTED);
        rows.into_iter().for_each(|(range, rule)| self.insert(range, rule));
    }
}

impl Code for TableBuilder<'_> {
    fn overlaps(&self, range: &Range<u64>) -> bool {
        range.start < self.range.end && self.range.start < range.end
    }

    fn entry(&self) -> u64 {
        self.binary.elf().entry
    }

    fn section(&self, name: &str) -> Option<Range<u64>> {
        let section = self.binary.elf().section(name)?;
        Some(section.address..section.address.saturating_add(section.size))
    }

    fn read(&self, address: u64, len: u64) -> Vec<u8> {
        self.binary.read_mapped(address, len).unwrap_or_default()
    }

    fn insert(&mut self, range: Range<u64>, rule: Rule) {
        let (start, end) = (range.start.max(self.range.start), range.end.min(self.range.end));
        if start < end && self.spend(RANGE_WORK) {
            let in_chunk = |address| address - self.range.start + self.in_chunk;
            self.ranges.add(in_chunk(start)..in_chunk(end), rule);
        }
    }
}

fn operations<'a>(
    expression: &UnwindExpression<usize>,
    section: &impl UnwindSection<Bytes<'a>>,
) -> Vec<Operation<Bytes<'a>>> {
    let Ok(expression) = expression.get(section) else { return Vec::new() };
    let all: Result<Vec<_>, _> = expression.operations(ENCODING).take(MAX_OPERATIONS + 1).collect();
    all.ok().filter(|all| all.len() <= MAX_OPERATIONS).unwrap_or_default()
}
