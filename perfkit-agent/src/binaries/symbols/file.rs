//! All that is known of one binary's names, from itself and from its debug files.

use std::sync::Arc;

use super::debug::{Download, Search, has_dwarf, has_symbols, mini_debug_info};
use super::demangle::Demangler;
use super::elf::Names;
use super::source::{Reader, Source, SourceLine};
use crate::binaries::Binary;

/// An open debug file is charged as this much memory, which bounds their number.
const OPEN_FILE: usize = 256 << 10;

pub struct FileNames {
    pub symbols: Names,
    source: Option<Source>,
    /// A debug file that has yet to arrive.
    download: Option<Download>,
    debug_bytes: usize,
}

impl FileNames {
    pub fn load(binary: &Binary, search: &Search) -> Self {
        let mut download = None;
        let wanted = !has_symbols(binary) || search.source && !has_dwarf(binary);
        let debug = wanted.then(|| search.debug_file(binary, &mut download)).flatten();
        let mut debug_bytes = debug.as_ref().map_or(0, |_| OPEN_FILE);
        let debug = debug.map(Arc::new);

        let table = debug.clone().filter(|debug| has_symbols(debug)).or_else(|| {
            let mini = (!has_symbols(binary)).then(|| mini_debug_info(binary))??;
            debug_bytes += mini.version.size as usize;
            Some(Arc::new(mini))
        });
        let debug = debug.filter(|debug| has_dwarf(debug));
        let dwarf = debug.as_deref().unwrap_or(binary);
        let wanted = search.source && has_dwarf(dwarf);
        let shared = wanted.then(|| search.shared_file(binary, dwarf, &mut download)).flatten();
        debug_bytes += shared.as_ref().map_or(0, |_| OPEN_FILE);
        let source = wanted.then(|| Source::new(debug, shared));
        Self { symbols: Names::load(binary, table), source, download, debug_bytes }
    }

    /// Starts anew if a debug file has arrived.
    pub fn take_download(&mut self, binary: &Binary, search: &Search) {
        match self.download.as_ref().and_then(Download::outcome) {
            Some(true) => *self = Self::load(binary, search),
            Some(false) => self.download = None,
            None => {}
        }
    }

    /// The function at a virtual address and those inlined into it, or nothing without DWARF.
    pub fn places(
        &mut self,
        binary: &Binary,
        address: u64,
        reader: &mut Reader,
        demangler: &mut Demangler,
    ) -> &[SourceLine] {
        let Some(source) = &mut self.source else { return &[] };
        let demangle = |symbol: &str| demangler.demangle(symbol, &mut self.symbols.distrusted);
        source.places(binary, address, reader, demangle)
    }

    pub fn bytes(&self) -> usize {
        self.symbols.bytes() + self.source.as_ref().map_or(0, Source::bytes) + self.debug_bytes
    }
}
