//! A binary's code, as an architecture's rules see it.

use std::ops::Range;

use gimli::{Operation, Register, UnwindExpression, UnwindTableRow};
use perfkit_common::unwind::Rule;

pub type Bytes<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;

/// The part of a binary that is being given rules. All addresses are virtual.
pub trait Code {
    fn overlaps(&self, range: &Range<u64>) -> bool;

    fn entry(&self) -> u64;

    fn section(&self, name: &str) -> Option<Range<u64>>;

    /// Up to `len` bytes, as far as the segment goes.
    fn read(&self, address: u64, len: u64) -> Vec<u8>;

    /// Replaces any earlier rule.
    fn insert(&mut self, range: Range<u64>, rule: Rule);
}

/// The instructions of that part, and those within [`Self::REACH`] of it.
#[derive(Default)]
pub struct Excerpt {
    pub base: u64,
    pub bytes: Vec<u8>,
}

impl Excerpt {
    /// No routine reaches further than this from the instructions that it is found by.
    pub const REACH: u64 = 256;

    /// Inserts a rule from one index of the bytes to another.
    pub(super) fn inserter(&self, code: &mut dyn Code) -> impl FnMut(usize, usize, Rule) {
        let address = |index: usize| self.base.saturating_add(index as u64);
        move |from, to, rule| code.insert(address(from)..address(to), rule)
    }
}

/// A row of DWARF call frame information.
pub struct Description<'a, 'b> {
    pub row: &'a UnwindTableRow<usize>,
    /// The register whose rule gives the return address.
    pub return_column: Register,
    /// Parses an expression of the row. The result is empty if it is damaged or long.
    pub operations: &'a dyn Fn(&UnwindExpression<usize>) -> Vec<Operation<Bytes<'b>>>,
}

/// What Go's runtime knows of one of its functions.
pub struct GoFunction {
    pub name: String,
    pub code: Range<u64>,
    /// How far the stack pointer is below where it was at the entry, in adjacent ranges.
    pub sizes: Vec<(Range<u64>, i32)>,
    pub is_top_frame: bool,
    pub writes_stack_pointer: bool,
}
