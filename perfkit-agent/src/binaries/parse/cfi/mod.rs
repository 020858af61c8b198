//! Compiles a binary's call frame information into unwind rules, one chunk of its code at a time.
//!
//! The work for a chunk does not depend on the size of its file, so a huge one holds nothing up.
//! Each source of rules covers the bytes that it knows, the most trusted last. The rules for
//! what is left are inferred.

mod builder;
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

use gimli::UnwindContext;
use perfkit_common::unwind::table::CHUNK_BYTES;

use super::{ElfFile, go};
use crate::binaries::{Row, Unwinding};
use builder::TableBuilder;
use idioms_x86_64::Idioms;
use ranges::RuleRanges;
use section::Sections;

/// The work for one chunk, in bytes of instructions run. It bounds what a hostile file costs.
const MOST_WORK: u64 = 16 << 20;

/// What all chunks of a file need. Every method must be given the file that this was loaded from.
pub struct Compiler {
    sections: Sections,
    go: Option<go::Module>,
}

impl Compiler {
    pub fn load(binary: &ElfFile) -> Self {
        Self { sections: Sections::read(binary), go: go::Module::find(binary) }
    }

    /// The memory that this holds.
    pub fn bytes(&self) -> usize {
        self.sections.bytes() + self.go.as_ref().map_or(0, |go| size_of_val(&*go.starts))
    }

    /// The rows of the chunk at a file offset. The first starts at 0.
    pub fn compile(&self, binary: &ElfFile, chunk: u64, unwinding: Unwinding) -> Vec<Row> {
        let (mut ranges, mut work) = (RuleRanges::default(), MOST_WORK);
        let mut context = UnwindContext::new();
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
                context: &mut context,
                work: &mut work,
            };
            builder.spend(CHUNK_BYTES);
            stubs_x86_64::insert(binary, &mut builder);
            let idioms = Idioms::read(binary, &builder);
            idioms.supply(&mut builder);
            self.sections.insert(&mut builder);
            eh_frame_hdr::insert(binary, &mut builder);
            if let Some(module) = &self.go {
                go_x86_64::insert(binary, module, &mut builder);
            }
            idioms.correct(&mut builder);
            if unwinding == Unwinding::Tables {
                inferred_x86_64::insert(binary, address..address + size, &mut builder);
            }
        }
        ranges.rows(|rule| unwinding.adapt(rule))
    }
}
