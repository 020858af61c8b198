//! An open program or library, and what the service tells of it.

use std::fs::{File, Metadata};
use std::ops::Deref;
use std::sync::OnceLock;

use super::access::{ForeignFile, Stat, Version};
use super::elf::Elf;
use super::raw_file::{RawFile, Source};
use super::root::Root;
use super::service::{self, Question};
use super::table::{Row, Table, Unwinding};
use crate::arch::Architecture;

/// Its headers are asked for when they are first needed.
pub struct Binary {
    raw: RawFile,
    /// That of the first process to map it, where its debug file may be.
    pub root: Option<Root>,
    elf: OnceLock<Elf>,
}

impl Deref for Binary {
    type Target = RawFile;

    fn deref(&self) -> &RawFile {
        &self.raw
    }
}

impl Binary {
    /// `file` must be a regular file, and `metadata` its own.
    pub fn open(path: String, file: File, metadata: &Metadata) -> Self {
        Self::foreign(path, file.into(), &metadata.into())
    }

    pub fn foreign(path: String, file: ForeignFile, stat: &Stat) -> Self {
        Self::new(path, stat.version, Source::File(file))
    }

    pub fn mapped_by(self, tid: u32) -> Self {
        Self { root: Root::of(tid).ok(), ..self }
    }

    pub fn from_bytes(path: String, bytes: Box<[u8]>) -> Self {
        let version = Version { size: bytes.len() as u64, ..Version::default() };
        Self::new(path, version, Source::Memory(bytes))
    }

    /// A file that could not be opened. It has a path and nothing else.
    pub fn missing(path: String) -> Self {
        Self::new(path, Version::default(), Source::Missing)
    }

    /// A missing file whose build id a recording gives.
    pub fn recorded(path: String, build_id: Vec<u8>) -> Self {
        Self { elf: Elf { build_id, ..Elf::default() }.into(), ..Self::missing(path) }
    }

    /// A file that could not be opened in time.
    pub fn unresponsive(path: String) -> Self {
        let binary = Self::missing(path);
        binary.time_out();
        binary
    }

    fn new(path: String, version: Version, source: Source) -> Self {
        Self { raw: RawFile::new(path, version, source), root: None, elf: OnceLock::new() }
    }

    /// The headers, which are empty unless this is a sound 64-bit little-endian ELF file.
    pub fn elf(&self) -> &Elf {
        if let Some(elf) = self.elf.get() {
            return elf;
        }
        // Outside the cell, so that one thread never waits out the deadline of another.
        let is_elf = self.read(0, 4).is_some_and(|magic| magic == b"\x7fELF");
        let elf = is_elf.then(|| service::about(self, &Question::Headers, Elf::is_sound));
        self.elf.get_or_init(|| elf.flatten().unwrap_or_default())
    }

    /// The unwind rules of the chunk at a file offset. The first starts at 0. Code for another
    /// architecture has none.
    pub fn unwind_table(
        &self,
        chunk: u64,
        architecture: Architecture,
        unwinding: Unwinding,
    ) -> Vec<Row> {
        let question = Question::Table { chunk, unwinding };
        let table = self
            .elf()
            .is_for(architecture)
            .then(|| service::about(self, &question, Table::is_sound));
        table.flatten().unwrap_or_else(|| Table::unknown(architecture, unwinding)).into()
    }

    /// The virtual addresses of symbols that it exports or, if it exports none, that it has.
    pub fn addresses<const N: usize>(&self, names: [&str; N]) -> [Option<u64>; N] {
        let question = Question::Variables(names.map(String::from).into());
        let found = service::about(self, &question, |found: &Vec<_>| found.len() == N);
        found.and_then(|found| found.try_into().ok()).unwrap_or([None; N])
    }

    /// Up to `len` bytes at a virtual address, as far as its segment goes.
    pub fn read_mapped(&self, address: u64, len: u64) -> Option<Vec<u8>> {
        let (offset, rest) = self.elf().locate(address)?;
        self.read(offset, len.min(rest))
    }
}
