//! An ELF file, as the parsers read it.

use super::blocks::Blocks;
use super::headers;
use crate::binaries::Elf;

pub struct ElfFile {
    pub blocks: Blocks,
    elf: Elf,
}

impl ElfFile {
    pub fn new(blocks: Blocks) -> Self {
        Self { elf: headers::parse(&blocks).unwrap_or_default(), blocks }
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self::new(Blocks::in_memory(bytes))
    }

    /// The headers, which are empty unless it is a sound file.
    pub fn elf(&self) -> &Elf {
        &self.elf
    }

    pub fn size(&self) -> u64 {
        self.blocks.size
    }

    /// Exactly `len` bytes, or `None`. The caller bounds `len` by what it can afford.
    pub fn read(&self, offset: u64, len: u64) -> Option<Vec<u8>> {
        self.blocks.read(offset, len)
    }

    /// Up to `len` bytes at a virtual address, as far as its segment goes.
    pub fn read_mapped(&self, address: u64, len: u64) -> Option<Vec<u8>> {
        let (offset, rest) = self.elf.locate(address)?;
        self.read(offset, len.min(rest))
    }
}
