//! The names in an ELF file's symbol tables.
//!
//! Only addresses are indexed. A name is read from the file, and demangled, when a frame first needs
//! it: a profile touches few of the functions of a large library.

mod index;
mod plt_x86_64;
mod tables;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::sync::Arc;

use super::Function;
use super::demangle::Demangler;
use crate::binaries::Binary;
use crate::profile::Map;
use index::Index;
use plt_x86_64::{Stubs, Target};
use tables::Tables;

/// Past this, the names of one file are forgotten, to be read again as they are needed.
const MAX_NAME_BYTES: usize = 16 << 20;
/// What the map and the allocator add to a name.
const NAME_OVERHEAD: usize = 64;

/// Every method must be given the file that this was loaded from.
pub struct Names {
    tables: Tables,
    index: Index,
    /// Loaded at the first frame in one.
    stubs: Option<Stubs>,
    /// By the start and the size of the code. Empty where the name cannot be read.
    known: Map<(u64, u32), Box<str>>,
    known_bytes: usize,
    /// See [`Demangler::demangle`].
    pub distrusted: bool,
}

impl Names {
    /// `debug` is a file whose `.symtab` stands in for the binary's.
    pub fn load(binary: &Binary, debug: Option<Arc<Binary>>) -> Self {
        let tables = Tables::find(binary, debug);
        let index = Index::new(tables.code_symbols(binary));
        Self {
            tables,
            index,
            stubs: None,
            known: Map::default(),
            known_bytes: 0,
            distrusted: false,
        }
    }

    /// The memory that this holds.
    pub fn bytes(&self) -> usize {
        self.index.bytes() + self.stubs.as_ref().map_or(0, Stubs::bytes) + self.known_bytes
    }

    /// The function at a virtual address.
    pub fn find(
        &mut self,
        binary: &Binary,
        address: u64,
        demangler: &mut Demangler,
    ) -> Option<Function<'_>> {
        if self.known_bytes > MAX_NAME_BYTES {
            (self.known, self.known_bytes) = Default::default();
        }
        let stub = Stubs::may_hold(binary.elf(), address)
            .then(|| self.stubs.get_or_insert_with(|| Stubs::load(binary)).find(address))
            .flatten();
        let (start, size) = match stub {
            Some(stub) => (stub.start, stub.size),
            None => self.index.find(address).first().map(|symbol| (symbol.start, symbol.size))?,
        };
        let name = self.known.entry((start, size)).or_insert_with(|| {
            let aliases = |address| {
                let symbols = self.index.find(address).iter();
                symbols.filter_map(|symbol| self.tables.name(binary, symbol)).collect()
            };
            let (symbols, ending) = match stub.map(|stub| stub.target) {
                None => (aliases(address), ""),
                Some(Target::Resolver(resolver)) => (aliases(resolver), "@plt"),
                Some(Target::Symbol(number)) => {
                    (Vec::from_iter(self.tables.dynamic_name(binary, number)), "@plt")
                }
            };
            let names = symbols.iter().map(|s| demangler.demangle(s, &mut self.distrusted));
            let name = best_name(names).map(|name| name + ending);
            let name = name.unwrap_or_default();
            self.known_bytes += name.len() + NAME_OVERHEAD;
            name.into()
        });
        (!name.is_empty()).then(|| Function { name, offset: (address - start) as u32 })
    }
}

/// Of aliases with the same binding, perf takes the one with the fewest leading underscores, then
/// the longest, then the first.
fn best_name(names: impl Iterator<Item = String>) -> Option<String> {
    names.min_by_key(|name| (name.bytes().take_while(|&b| b == b'_').count(), Reverse(name.len())))
}
