//! The names in an ELF file's symbol tables.
//!
//! Only addresses are indexed. A name is read from the file, and demangled, when a frame first needs
//! it: a profile touches few of the functions of a large library.

mod index;
mod plt;
mod tables;

use std::cmp::Reverse;

use super::demangle::demangle;
use super::{ElfFile, SourceLine, Span};
use index::Index;
use plt::{Stubs, Target};
use tables::Tables;

/// Every method must be given the files that this was loaded from.
pub struct Symbols {
    tables: Tables,
    index: Index,
    /// Loaded at the first frame in one.
    stubs: Option<Stubs>,
}

impl Symbols {
    /// `full` is the file whose `.symtab` is used, which may be the binary.
    pub fn load(binary: &ElfFile, full: &ElfFile) -> Self {
        let tables = Tables::find([full, binary]);
        let index = Index::new(tables.code_symbols([full, binary]));
        Self { tables, index, stubs: None }
    }

    /// The memory that this holds.
    pub fn bytes(&self) -> usize {
        self.index.bytes() + self.stubs.as_ref().map_or(0, Stubs::bytes)
    }

    /// The function at a virtual address.
    pub fn find(&mut self, binary: &ElfFile, full: &ElfFile, address: u64, deep: bool) -> Span {
        let aliases = |address| {
            let symbols = self.index.find(address).iter();
            symbols.filter_map(|symbol| self.tables.name([full, binary], symbol)).collect()
        };
        let named = |symbols: Vec<String>, ending: &str| {
            let name = best_name(symbols.iter().map(|symbol| demangle(symbol, deep)));
            let line =
                |name: String| SourceLine { function: name + ending, ..SourceLine::default() };
            Vec::from_iter(name.map(line))
        };
        let mut addresses = self.index.alike(address);
        if !Stubs::exclude(binary.elf(), address, &mut addresses) {
            let stubs = self.stubs.get_or_insert_with(|| Stubs::load(binary));
            addresses = Span::unnamed(address).addresses;
            if let Some(stub) = stubs.find(address) {
                let symbols = match stub.target {
                    Target::Resolver(resolver) => aliases(resolver),
                    Target::Symbol(number) => {
                        Vec::from_iter(self.tables.dynamic_name(binary, number))
                    }
                };
                let lines = named(symbols, "@plt");
                return Span { addresses, function_start: stub.start, lines, has_source: false };
            }
        }
        let function_start = self.index.find(address).first().map_or(0, |symbol| symbol.start);
        Span { addresses, function_start, lines: named(aliases(address), ""), has_source: false }
    }
}

/// Of aliases with the same binding, perf takes the one with the fewest leading underscores, then
/// the longest, then the first.
fn best_name(names: impl Iterator<Item = String>) -> Option<String> {
    names.min_by_key(|name| (name.bytes().take_while(|&b| b == b'_').count(), Reverse(name.len())))
}
