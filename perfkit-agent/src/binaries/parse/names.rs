//! The name of the code at an address: from Go's own table, or else from the symbols.

use std::io::Read;

use super::compressed::unless_damaged;
use super::symtab::Symbols;
use super::{ElfFile, Span, go};

const MAX_MINI: u64 = 32 << 20;
/// Enough for `xz -9`, whose dictionary has 64 MB.
const MAX_XZ_KB: u32 = 66 << 10;

/// Every method must be given the files that this was loaded from: a binary, and any debug file.
pub struct Names {
    go: Option<go::Module>,
    mini: Option<ElfFile>,
    /// Loaded at the first address that is not Go's.
    symbols: Option<Symbols>,
}

impl Names {
    pub fn load(files: &[ElfFile]) -> Self {
        let is_stripped = !files.iter().any(|file| file.elf().has_symbols());
        let mini = is_stripped.then(|| mini_debug_info(&files[0])).flatten();
        Self { go: go::Module::find(&files[0]), mini, symbols: None }
    }

    /// The memory that this holds.
    pub fn bytes(&self) -> usize {
        self.symbols.as_ref().map_or(0, Symbols::bytes)
            + self.mini.as_ref().map_or(0, |mini| mini.size() as usize)
    }

    pub fn find(&mut self, files: &[ElfFile], address: u64, deep: bool) -> Span {
        let binary = &files[0];
        if let Some(span) = self.go.as_ref().and_then(|module| in_go(binary, module, address)) {
            return span;
        }
        let full = files.get(1).or(self.mini.as_ref()).unwrap_or(binary);
        let symbols = self.symbols.get_or_insert_with(|| Symbols::load(binary, full));
        let span = symbols.find(binary, full, address, deep);
        // The next address may be Go's, whatever the symbols say.
        let only = self.go.is_some().then(|| Span::unnamed(address).addresses);
        Span { addresses: only.unwrap_or(span.addresses), ..span }
    }
}

/// Even a stripped Go program has its inlined functions and its lines.
fn in_go(binary: &ElfFile, module: &go::Module, address: u64) -> Option<Span> {
    let addresses = Span::unnamed(address).addresses;
    let function = go::Table::new(binary, module).functions(addresses.clone()).next()?;
    let mut lines = Some(function.places(address)).filter(|lines| !lines.is_empty())?;
    lines.reverse();
    Some(Span { addresses, function_start: function.code.start, lines, has_source: true })
}

/// The small ELF file of symbols that Fedora and its kin pack into stripped binaries.
fn mini_debug_info(binary: &ElfFile) -> Option<ElfFile> {
    let packed = binary.contents(binary.elf().section(".gnu_debugdata")?, MAX_MINI)?;
    let mut bytes = Vec::new();
    let unpacked = lzma_rust2::XzReader::new_mem_limit(&*packed, false, MAX_XZ_KB);
    unless_damaged(unpacked.take(MAX_MINI).read_to_end(&mut bytes))?;
    Some(ElfFile::from_bytes(bytes)).filter(|mini| mini.elf().has_symbols())
}
