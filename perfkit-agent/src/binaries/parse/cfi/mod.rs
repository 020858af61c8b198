//! Compiles a binary's call frame information into unwind rules, one chunk of its code at a time.
//!
//! The work for a chunk does not depend on the size of its file, so a huge one holds nothing up.
//! Each source of rules covers the bytes that it knows, the most trusted last. The rules for
//! what is left are inferred.

mod builder;
mod eh_frame_hdr;
mod go;
mod inferred;
mod ranges;
mod section;
#[cfg(test)]
mod tests;

use gimli::UnwindContext;
use perfkit_common::unwind::table::CHUNK_BYTES;

use super::ElfFile;
use super::go::Module;
use crate::binaries::{Row, Unwinding};
use builder::TableBuilder;
pub use eh_frame_hdr::{cold_part, function_at};
use ranges::RuleRanges;
use section::Sections;

/// The work for one chunk, in bytes of instructions run. It bounds what a hostile file costs.
const MOST_WORK: u64 = 16 << 20;

/// What all chunks of a file need. Every method must be given the file that this was loaded from.
pub struct Compiler {
    sections: Sections,
    go: Option<Module>,
}

impl Compiler {
    pub fn load(binary: &ElfFile) -> Self {
        Self { sections: Sections::read(binary), go: Module::find(binary) }
    }

    /// The memory that this holds.
    pub fn bytes(&self) -> usize {
        self.sections.bytes() + self.go.as_ref().map_or(0, |go| size_of_val(&*go.starts))
    }

    /// The rows of the chunk at a file offset. The first starts at 0.
    pub fn compile(&self, binary: &ElfFile, chunk: u64, unwinding: Unwinding) -> Vec<Row> {
        let (mut ranges, mut work) = (RuleRanges::default(), MOST_WORK);
        let mut context = UnwindContext::new();
        let Some(definition) = binary.elf().definition() else {
            return ranges.rows(|rule| rule);
        };
        for (offset, address, size) in binary.elf().code() {
            let (first, end) =
                (offset.max(chunk), (offset + size).min(chunk.saturating_add(CHUNK_BYTES)));
            if first >= end || work == 0 {
                continue;
            }
            let start = address + (first - offset);
            let mut builder = TableBuilder {
                binary,
                definition,
                range: start..start + (end - first),
                in_chunk: first - chunk,
                ranges: &mut ranges,
                context: &mut context,
                work: &mut work,
            };
            builder.spend(CHUNK_BYTES);
            let excerpt = builder.excerpt();
            (definition.supply_rules)(&excerpt, &mut builder);
            self.sections.insert(&mut builder);
            eh_frame_hdr::insert(binary, &mut builder);
            if let Some(module) = &self.go {
                go::insert(module, &mut builder);
            }
            (definition.correct_rules)(&excerpt, &mut builder);
            if unwinding == Unwinding::Tables {
                inferred::insert(address..address + size, &mut builder);
            }
        }
        ranges.rows(|rule| unwinding.adapt(definition.architecture, rule))
    }
}
