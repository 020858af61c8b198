//! Compiles a binary's call frame information into unwind rules, one chunk of its code at a time.
//!
//! The work for a chunk does not depend on the size of its file, so a huge one holds nothing up.
//! Each source of rules covers the bytes that it knows, the most trusted last. The rules for
//! what is left are inferred.

mod eh_frame_hdr;
mod go_x86_64;
mod idioms_x86_64;
mod inferred_x86_64;
mod ranges;
mod rules_x86_64;
mod section;
mod stubs_x86_64;
#[cfg(test)]
mod tests;

use std::ops::Range;

use gimli::{
    BaseAddresses, EndianSlice, FrameDescriptionEntry, LittleEndian, UnwindContext, UnwindSection,
};
use perfkit_common::unwind::Rule;
use perfkit_common::unwind::table::CHUNK_BYTES;

use crate::binaries::Binary;
use crate::profile::Map;
use idioms_x86_64::Idioms;
use ranges::RuleRanges;
use section::Sections;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// A rule, and the offset in the chunk from which it holds.
pub type Row = (u16, Rule);

/// The work for one chunk, in bytes of instructions run. It bounds what a hostile file costs.
const MOST_WORK: u64 = 16 << 20;
const RANGE_WORK: u64 = 32;
/// The memory for sections that have to be read whole.
const SECTIONS_BUDGET: usize = 48 << 20;

pub struct Compiler {
    frame_pointers_only: bool,
    context: UnwindContext<usize>,
    /// By the binary's id, with the number of the chunk that last needed them.
    sections: Map<u64, (Sections, u64)>,
    compiled: u64,
}

impl Compiler {
    pub fn new(frame_pointers_only: bool) -> Self {
        Self {
            frame_pointers_only,
            context: UnwindContext::new(),
            sections: Map::default(),
            compiled: 0,
        }
    }

    /// The rows of the chunk at a file offset. The first starts at 0.
    pub fn compile(&mut self, binary: &Binary, chunk: u64) -> Vec<Row> {
        self.compiled += 1;
        self.make_room();
        let (mut ranges, mut work) = (RuleRanges::default(), MOST_WORK);
        for (offset, address, size) in binary.elf().code().filter(|_| binary.elf().is_native) {
            let (first, end) =
                (offset.max(chunk), (offset + size).min(chunk.saturating_add(CHUNK_BYTES)));
            if first >= end || work == 0 {
                continue;
            }
            let start = address + (first - offset);
            let mut builder = TableBuilder {
                range: start..start + (end - first),
                in_chunk: first - chunk,
                ranges: &mut ranges,
                context: &mut self.context,
                work: &mut work,
            };
            builder.spend(CHUNK_BYTES);
            stubs_x86_64::insert(binary, &mut builder);
            let idioms = Idioms::read(binary, &builder);
            idioms.supply(&mut builder);
            let sections =
                self.sections.entry(binary.id).or_insert_with(|| (Sections::read(binary), 0));
            sections.1 = self.compiled;
            sections.0.insert(&mut builder);
            eh_frame_hdr::insert(binary, &mut builder);
            go_x86_64::insert(binary, &mut builder);
            idioms.correct(&mut builder);
            if !self.frame_pointers_only {
                inferred_x86_64::insert(binary, address..address + size, &mut builder);
            }
        }
        if !binary.is_unchanged() {
            ranges = RuleRanges::default();
        }
        ranges.rows(|rule| {
            let replaced = self.frame_pointers_only && rule != Rule::OUTERMOST;
            if replaced { Rule::FRAME_POINTER } else { rule }
        })
    }

    fn make_room(&mut self) {
        self.sections.retain(|_, (sections, _)| sections.bytes() > 0);
        while self.sections.values().map(|entry| entry.0.bytes()).sum::<usize>() > SECTIONS_BUDGET
            && let Some((&oldest, _)) = self.sections.iter().min_by_key(|(_, entry)| entry.1)
        {
            self.sections.remove(&oldest);
        }
    }
}

/// Takes the rules for a range of virtual addresses.
struct TableBuilder<'a> {
    range: Range<u64>,
    /// Where the range starts in the chunk.
    in_chunk: u64,
    ranges: &'a mut RuleRanges,
    context: &'a mut UnwindContext<usize>,
    work: &'a mut u64,
}

impl TableBuilder<'_> {
    fn insert(&mut self, range: Range<u64>, rule: Rule) {
        let (start, end) = (range.start.max(self.range.start), range.end.min(self.range.end));
        if start < end && self.spend(RANGE_WORK) {
            let in_chunk = |address| address - self.range.start + self.in_chunk;
            self.ranges.add(in_chunk(start)..in_chunk(end), rule);
        }
    }

    /// The addresses that have no rule yet, in order.
    fn gaps(&mut self) -> Vec<Range<u64>> {
        let address = |in_chunk| in_chunk - self.in_chunk + self.range.start;
        let gaps =
            self.ranges.gaps(self.in_chunk..self.range.end - self.range.start + self.in_chunk);
        gaps.into_iter().map(|gap| address(gap.start)..address(gap.end)).collect()
    }

    fn overlaps(&self, range: &Range<u64>) -> bool {
        range.start < self.range.end && self.range.start < range.end
    }

    /// False once a hostile file has had its share of work.
    fn spend(&mut self, work: u64) -> bool {
        *self.work = self.work.saturating_sub(work);
        *self.work > 0
    }

    /// Inserts the rows of one function.
    fn describe<'a>(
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
