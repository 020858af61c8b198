//! All that is known of one binary's names, from itself and from its debug files.

use std::time::Duration;

use super::debug::{Awaited, Search};
use super::spans::Spans;
use crate::binaries::Binary;
use crate::binaries::parse::Span;
use crate::binaries::parse::dwarf::MAX_SECTIONS;
use crate::binaries::raw_file::RawFile;
use crate::binaries::service::{Failure, Question};
use crate::time_budget::TimeBudget;

/// An open debug file is charged as this much memory, which bounds their number.
const OPEN_FILE: usize = 256 << 10;
/// For the answers about the DWARF of one file in a short time.
const DWARF_TIME: Duration = Duration::from_secs(5);
/// After that, waiting may take one part in this many of the time.
const TIME_SHARE: u32 = 5;

const NAME: fn(u64, bool) -> Question = |address, deep| Question::Name { address, deep };
const LINES: fn(u64, bool) -> Question = |address, deep| Question::Lines { address, deep };

/// Every method must be given the binary that this was loaded for.
pub struct FileNames {
    files: DebugFiles,
    symbols: Spans,
    /// Loaded when it is first needed.
    source: Option<Spans>,
    /// `None` if DWARF is not wanted, or has proved too much.
    dwarf_time: Option<TimeBudget>,
    /// `None` before the first search for debug files.
    awaited: Option<Awaited>,
}

struct DebugFiles {
    debug: Option<Binary>,
    shared: Option<Binary>,
}

impl DebugFiles {
    fn with_symbols<'a>(&'a self, binary: &'a Binary) -> Vec<&'a RawFile> {
        let debug = self.debug.iter().filter(|debug| debug.elf().has_symbols());
        [binary].into_iter().chain(debug).map(|file| &**file).collect()
    }

    fn dwarf<'a>(&'a self, binary: &'a Binary) -> &'a Binary {
        self.debug.as_ref().filter(|debug| debug.elf().has_dwarf()).unwrap_or(binary)
    }

    fn with_dwarf<'a>(&'a self, binary: &'a Binary) -> Vec<&'a RawFile> {
        [self.dwarf(binary)].into_iter().chain(&self.shared).map(|file| &**file).collect()
    }
}

impl FileNames {
    /// A Go program names its own code, so its debug file is looked for only when other code is met.
    pub fn load(binary: &Binary, search: &Search) -> Self {
        let is_go = binary.elf().section(".noptrdata").is_some();
        Self::with(binary, Some(search).filter(|_| !is_go))
    }

    fn with(binary: &Binary, search: Option<&Search>) -> Self {
        let (elf, mut awaited) = (binary.elf(), Awaited::default());
        let wanted = search.filter(|it| !elf.has_symbols() || it.source && !elf.has_dwarf());
        let debug = wanted.and_then(|search| search.debug_file(binary, &mut awaited));
        let mut files = DebugFiles { debug, shared: None };
        let dwarf = files.dwarf(binary);
        let wanted = search.filter(|search| search.source && dwarf.elf().has_dwarf());
        files.shared = wanted.and_then(|search| search.shared_file(binary, dwarf, &mut awaited));
        // A fuzzer has no worker that it could end.
        let symbols = Spans::new(&files.with_symbols(binary), NAME, !cfg!(feature = "fuzz"));
        let dwarf_time = wanted.map(|_| TimeBudget::new(DWARF_TIME, TIME_SHARE));
        Self { files, symbols, source: None, dwarf_time, awaited: search.map(|_| awaited) }
    }

    /// Starts anew if an address needs a debug file that may be there by now.
    pub fn search_if_due(&mut self, binary: &Binary, address: u64, search: &Search) {
        let is_due = match &mut self.awaited {
            Some(awaited) => awaited.is_due(),
            None => self.find(binary, address)[0].is_some_and(|span| !span.has_source),
        };
        if is_due {
            *self = Self::with(binary, Some(search));
        }
    }

    /// What the symbols say of a virtual address, and what DWARF does.
    pub fn find(&mut self, binary: &Binary, address: u64) -> [Option<&Span>; 2] {
        if self.symbols.get(address).is_none() {
            self.fetch_name(binary, address);
        }
        if !self.symbols.get(address).is_some_and(|span| span.has_source)
            && let Err(cause) = self.fetch_lines(binary, address)
        {
            log::warn!("{} gets no inlined frames or source lines: {cause}", binary.path);
            self.dwarf_time = None;
        }
        [self.symbols.get(address), self.source.as_ref().and_then(|source| source.get(address))]
    }

    fn fetch_name(&mut self, binary: &Binary, address: u64) {
        let files = self.files.with_symbols(binary);
        match self.symbols.fetch(&files, address) {
            // A crafted symbol can stall the demangler. The deep ones beside it then stay mangled.
            Err(Failure::Worker(_)) if self.symbols.deep => {
                self.symbols = Spans::new(&files, NAME, false);
                self.fetch_name(binary, address);
            }
            Err(Failure::Worker(cause)) => binary.give_up(&cause),
            Err(Failure::File) if files.iter().any(|file| file.is_unresponsive()) => {
                binary.time_out()
            }
            _ => {}
        }
    }

    fn fetch_lines(&mut self, binary: &Binary, address: u64) -> Result<(), String> {
        let Some(time) = &self.dwarf_time else { return Ok(()) };
        let (files, deep) = (self.files.with_dwarf(binary), self.symbols.deep);
        let source = self.source.get_or_insert_with(|| Spans::new(&files, LINES, deep));
        if source.get(address).is_some() {
            return Ok(());
        }
        if time.left().is_zero() {
            return Err("its debug information takes too long to read".into());
        }
        match time.spend(|| source.fetch(&files, address)) {
            Ok(false) => Err(format!("it has over {} MB of debug information", MAX_SECTIONS >> 20)),
            Err(Failure::Worker(cause)) => {
                log::debug!("{}: {cause}", binary.path);
                Err("its debug information needs too much memory or time".into())
            }
            _ => Ok(()),
        }
    }

    pub fn bytes(&self) -> usize {
        let open = self.files.debug.iter().chain(&self.files.shared).count();
        self.symbols.bytes() + self.source.as_ref().map_or(0, Spans::bytes) + open * OPEN_FILE
    }
}
