//! A program or library that some process mapped: its bytes, its ELF headers and its build id.
//!
//! The file belongs to an untrusted process. It is read with `pread` and never mapped, since a
//! mapping would fault when its owner cut it short. Every size in it is checked before it is used,
//! and a file that is damaged, or rewritten after it was opened, simply has no contents.

pub mod access;
pub mod cfi;
mod compressed;
mod elf;
pub mod go;
pub mod mappings;
mod root;
pub mod symbols;
mod variables;

use std::fs::{File, Metadata};
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use access::{ForeignFile, Stat};
pub use access::{NAME_ONLY, Version};
pub use elf::{Elf, Section, build_id_in_notes};
pub use root::{Root, regular};

/// No single read is larger, whatever a header claims.
const MAX_READ: u64 = 1 << 30;

enum Source {
    File(ForeignFile),
    Memory(Box<[u8]>),
    Missing,
}

/// An open file of code. Its headers are parsed when they are first needed.
pub struct Binary {
    /// No two have the same, so it can key a cache without holding the file open.
    pub id: u64,
    /// As the process that mapped it spells it.
    pub path: String,
    pub version: Version,
    /// That of the first process to map it, where its debug file may be.
    pub root: Option<Root>,
    source: Source,
    is_unresponsive: AtomicBool,
    elf: OnceLock<Elf>,
    go: OnceLock<Option<go::Module>>,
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

    /// A file that could not be opened in time.
    pub fn unresponsive(path: String) -> Self {
        Self { is_unresponsive: true.into(), ..Self::missing(path) }
    }

    fn new(path: String, version: Version, source: Source) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let (is_unresponsive, elf, go) = Default::default();
        Self { id, path, version, root: None, source, is_unresponsive, elf, go }
    }

    /// Whether it has ever failed to answer in time. What is known of it may have gaps from then on.
    pub fn is_unresponsive(&self) -> bool {
        self.is_unresponsive.load(Ordering::Relaxed)
    }

    /// Whether it has failed to answer, and is now worth opening again.
    pub fn has_recovered(&self) -> bool {
        self.is_unresponsive() && matches!(&self.source, Source::File(file) if !file.is_stalled())
    }

    fn answered<T>(&self, outcome: io::Result<T>) -> Option<T> {
        if outcome.as_ref().is_err_and(access::is_timeout) {
            self.is_unresponsive.store(true, Ordering::Relaxed);
        }
        outcome.ok()
    }

    pub fn is_missing(&self) -> bool {
        matches!(self.source, Source::Missing)
    }

    /// Whether it is shared memory into which a JIT compiler writes, as .NET's does, and no program.
    pub fn is_jit_memory(&self) -> bool {
        let path = self.path.as_bytes();
        mappings::is_shared_memory(path)
            && (!self.is_missing() || mappings::is_anonymous(path))
            && self.elf().code().next().is_none()
    }

    /// Whether it is there, and as it was when it was opened.
    pub fn is_unchanged(&self) -> bool {
        match &self.source {
            Source::File(file) => {
                self.answered(file.stat()).is_some_and(|now| now.version == self.version)
            }
            Source::Memory(_) => true,
            Source::Missing => false,
        }
    }

    /// The headers, which are empty unless this is a sound 64-bit little-endian ELF file.
    pub fn elf(&self) -> &Elf {
        self.elf.get_or_init(|| Elf::parse(self).unwrap_or_default())
    }

    /// The table of functions, if this has Go code in it.
    pub fn go(&self) -> Option<go::Table<'_>> {
        let module = self.go.get_or_init(|| go::Module::find(self)).as_ref()?;
        Some(go::Table::new(self, module))
    }

    /// Exactly `len` bytes, or `None`. The caller bounds `len` by what it can afford.
    pub fn read(&self, offset: u64, len: u64) -> Option<Vec<u8>> {
        self.read_by(offset, len, |file, bytes| file.read_version(bytes, offset, self.version))
    }

    /// For many small reads, after which the caller asks [`Self::is_unchanged`] once.
    pub fn read_unchecked(&self, offset: u64, len: u64) -> Option<Vec<u8>> {
        self.read_by(offset, len, |file, bytes| file.read_exact_at(bytes, offset).map(|()| true))
    }

    fn read_by(
        &self,
        offset: u64,
        len: u64,
        fill: impl FnOnce(&ForeignFile, &mut [u8]) -> io::Result<bool>,
    ) -> Option<Vec<u8>> {
        let end = offset.checked_add(len).filter(|&end| end <= self.version.size)?;
        match &self.source {
            Source::File(file) if len <= MAX_READ => {
                let mut bytes = vec![0; len as usize];
                self.answered(fill(file, &mut bytes))?.then_some(bytes)
            }
            Source::Memory(bytes) => Some(bytes[offset as usize..end as usize].to_vec()),
            _ => None,
        }
    }

    /// Up to `len` bytes at a virtual address, as far as its segment goes.
    pub fn read_mapped(&self, address: u64, len: u64) -> Option<Vec<u8>> {
        let (offset, rest) = self.elf().locate(address)?;
        self.read(offset, len.min(rest))
    }
}

#[cfg(test)]
pub mod tests {
    use std::io::Write;
    use std::path::Path;

    use super::*;

    pub fn open(path: impl AsRef<Path>) -> Binary {
        let file = File::open(&path).unwrap();
        let metadata = file.metadata().unwrap();
        Binary::open(path.as_ref().display().to_string(), file, &metadata)
    }

    #[test]
    fn a_program_has_its_entry_point_in_its_text() {
        let binary = open("/proc/self/exe");
        let elf = binary.elf();
        let text = elf.section(".text").unwrap();
        let (offset, _) = elf.locate(elf.entry).unwrap();
        assert!((text.offset..text.offset + text.size).contains(&offset));
        assert_eq!(elf.address_of(offset), Some(elf.entry));
    }

    #[test]
    fn a_file_that_is_rewritten_has_no_contents() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(b"before").unwrap();
        let binary = open(file.path());
        assert_eq!(binary.read(0, 6).unwrap(), b"before");
        assert_eq!(binary.read(1, u64::MAX), None);
        file.write_all(b"after").unwrap();
        assert_eq!(binary.read(0, 6), None);
    }
}
