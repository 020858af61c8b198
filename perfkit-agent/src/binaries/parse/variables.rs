//! Finding a few symbols by their names.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, Rela64, Sym64};
use object::pod::slice_from_all_bytes;

use super::ElfFile;
use crate::binaries::Section;

/// For each table. An interpreter's take a few megabytes.
const MAX_TABLE: u64 = 32 << 20;

/// The virtual addresses of symbols that a file exports or, if it exports none or `hidden` asks
/// for them, that it has.
pub fn find(binary: &ElfFile, names: &[String], hidden: bool) -> Vec<Option<Range<u64>>> {
    let mut found = vec![None; names.len()];
    let tables = [".dynsym", ".symtab"].into_iter().filter_map(|name| binary.elf().section(name));
    for table in tables.take(1 + usize::from(hidden)) {
        if found.contains(&None) {
            search(binary, table, names, &mut found);
        }
    }
    found
}

/// The address of the slot that the loader fills with that of another file's function.
pub fn import(binary: &ElfFile, name: &str) -> Option<u64> {
    let (elf, read) = (binary.elf(), |it: &Section| binary.read(it.offset, it.size.min(MAX_TABLE)));
    let symbols = elf.section(".dynsym")?;
    let (symbols, strings) = (read(symbols)?, read(elf.sections.get(symbols.link as usize)?)?);
    let index = slice_from_all_bytes::<Sym64<LE>>(&symbols).ok()?.iter().position(|symbol| {
        strings.get(symbol.st_name.get(LE) as usize..).is_some_and(|text| starts_with(text, name))
    })?;
    [".rela.plt", ".rela.dyn"].into_iter().find_map(|table| {
        let table = read(elf.section(table)?)?;
        let mut relocations = slice_from_all_bytes::<Rela64<LE>>(&table).ok()?.iter();
        Some(relocations.find(|it| it.r_sym(LE, false) as usize == index)?.r_offset.get(LE))
    })
}

fn starts_with(strings: &[u8], name: &str) -> bool {
    strings.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(&[0]))
}

fn search(
    binary: &ElfFile,
    symbols: &Section,
    names: &[String],
    found: &mut [Option<Range<u64>>],
) -> Option<()> {
    let strings = binary.elf().sections.get(symbols.link as usize)?;
    let [symbols, strings] =
        [symbols, strings].map(|it| binary.read(it.offset, it.size.min(MAX_TABLE)));
    let (symbols, strings) = symbols.zip(strings)?;
    let symbols: &[Sym64<LE>] = slice_from_all_bytes(&symbols).ok()?;
    let mut first_bytes = [false; 256];
    names
        .iter()
        .filter_map(|name| name.bytes().next())
        .for_each(|it| first_bytes[usize::from(it)] = true);
    for symbol in symbols.iter().filter(|symbol| symbol.st_shndx.get(LE) != elf::SHN_UNDEF) {
        let text = strings.get(symbol.st_name.get(LE) as usize..).unwrap_or_default();
        if text.first().is_some_and(|&byte| first_bytes[usize::from(byte)])
            && let Some(index) = names.iter().position(|name| starts_with(text, name))
        {
            let start = symbol.st_value.get(LE);
            found[index] = Some(start..start.saturating_add(symbol.st_size.get(LE)));
        }
    }
    Some(())
}
