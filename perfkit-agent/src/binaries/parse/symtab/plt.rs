//! The stubs through which a file calls the functions of others. They have no symbols.
//!
//! Linkers differ in how they lay stubs out, but each stub jumps through a slot that a relocation
//! fills, and that relocation names the function.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::Rela64;

use super::tables::Extent;
use crate::binaries::parse::ElfFile;
use crate::binaries::{Elf, Section};
use crate::profile::Map;

const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];
const MAX_SECTION: u64 = 2 << 20;
/// The size of any stub is a multiple of this.
const SHORT_STUB: usize = 8;

#[derive(Clone, Copy)]
pub enum Target {
    /// An entry of `.dynsym`.
    Symbol(u32),
    /// The address of an indirect function of the same file.
    Resolver(u64),
}

#[derive(Clone, Copy)]
pub struct Stub {
    pub start: u64,
    pub size: u32,
    pub target: Target,
}

/// Sorted by address.
pub struct Stubs(Vec<Stub>);

impl Stubs {
    /// Narrows a range around `address` until it has no stubs. False if the address may be in one.
    pub fn exclude(file: &Elf, address: u64, range: &mut Range<u64>) -> bool {
        sections(file).all(|section| {
            let end = section.address.saturating_add(section.size);
            if address < section.address {
                range.end = range.end.min(section.address);
            } else if end <= address {
                range.start = range.start.max(end);
            }
            !(section.address..end).contains(&address)
        })
    }

    pub fn load(binary: &ElfFile) -> Self {
        let Some(definition) = binary.elf().definition() else { return Self(Vec::new()) };
        let mut by_slot: Map<u64, (u64, u32)> = Map::default();
        for section in sections(binary.elf()) {
            let code = binary.read(section.offset, section.size.min(MAX_SECTION));
            let code = code.unwrap_or_default();
            let mut end = code.len();
            for at in (0..code.len()).step_by(SHORT_STUB).rev() {
                let start = section.address.wrapping_add(at as u64);
                if let Some(slot) = (definition.stub_slot)(start, &code[at..]) {
                    let size = (end - at).min(definition.longest_stub) as u32;
                    by_slot.insert(slot, (start, size));
                    end = at;
                }
            }
        }
        let mut stubs = Vec::new();
        let tables = [".rela.plt", ".rela.dyn"].into_iter().filter_map(|n| binary.elf().section(n));
        let relocations = tables.flat_map(|table| {
            Extent { offset: table.offset, size: table.size }.entries::<Rela64<LE>>(binary)
        });
        for relocation in relocations {
            // The second table is often huge, and seldom needed.
            if by_slot.is_empty() {
                break;
            }
            let target = match relocation.r_type(LE, false).0 {
                kind if definition.slot_relocations.contains(&kind) => {
                    Target::Symbol(relocation.r_sym(LE, false))
                }
                kind if kind == definition.resolver_relocation => {
                    Target::Resolver(relocation.r_addend.get(LE) as u64)
                }
                _ => continue,
            };
            if let Some((start, size)) = by_slot.remove(&relocation.r_offset.get(LE)) {
                stubs.push(Stub { start, size, target });
            }
        }
        stubs.sort_unstable_by_key(|stub| stub.start);
        stubs.shrink_to_fit();
        Self(stubs)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.0)
    }

    pub fn find(&self, address: u64) -> Option<Stub> {
        let stub = self.0[..self.0.partition_point(|stub| stub.start <= address)].last()?;
        (address - stub.start < stub.size.into()).then_some(*stub)
    }
}

fn sections(file: &Elf) -> impl Iterator<Item = &Section> {
    SECTIONS
        .into_iter()
        .filter(|_| file.definition().is_some())
        .filter_map(|name| file.section(name))
}
