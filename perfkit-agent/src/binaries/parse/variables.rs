//! Finding a few symbols by their names.

use object::LittleEndian as LE;
use object::elf::{self, Sym64};
use object::pod::slice_from_all_bytes;

use super::ElfFile;

/// For each table. An interpreter's take a few megabytes.
const MAX_TABLE: u64 = 32 << 20;

/// The virtual addresses of symbols that a file exports or, if it exports none, that it has.
pub fn addresses(binary: &ElfFile, names: &[String]) -> Vec<Option<u64>> {
    let mut found = vec![None; names.len()];
    let Some((symbols, strings)) = symbol_table(binary) else { return found };
    let symbols: &[Sym64<LE>] = slice_from_all_bytes(&symbols).unwrap_or_default();
    for symbol in symbols.iter().filter(|symbol| symbol.st_shndx.get(LE) != elf::SHN_UNDEF) {
        let text = strings.get(symbol.st_name.get(LE) as usize..).unwrap_or_default();
        let is_it = |name: &String| {
            text.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(&[0]))
        };
        if let Some(index) = names.iter().position(is_it) {
            found[index] = Some(symbol.st_value.get(LE));
        }
    }
    found
}

fn symbol_table(binary: &ElfFile) -> Option<(Vec<u8>, Vec<u8>)> {
    let file = binary.elf();
    let symbols = file.section(".dynsym").or(file.section(".symtab"))?;
    let strings = file.sections.get(symbols.link as usize)?;
    let [symbols, strings] =
        [symbols, strings].map(|it| binary.read(it.offset, it.size.min(MAX_TABLE)));
    symbols.zip(strings)
}
