//! The contents of a section, which may be compressed.

use std::io::{self, Read};

use object::LittleEndian as LE;
use object::elf::{self, CompressionHeader64};

use super::ElfFile;
use crate::binaries::Section;

impl ElfFile {
    /// The size that a section claims for its contents.
    pub fn unpacked_size(&self, section: &Section) -> u64 {
        let claimed = || {
            let bytes = self.read(section.offset, size_of::<CompressionHeader64<LE>>() as u64)?;
            Some(object::pod::from_bytes::<CompressionHeader64<LE>>(&bytes).ok()?.0.ch_size.get(LE))
        };
        section.is_compressed.then(claimed).flatten().unwrap_or(section.size)
    }

    /// The bytes of a section, unless it is damaged or would take more than `limit`.
    pub fn contents(&self, section: &Section, limit: u64) -> Option<Vec<u8>> {
        let stored =
            self.read(section.offset, Some(section.size).filter(|&size| size <= limit)?)?;
        if !section.is_compressed {
            return Some(stored);
        }
        let (header, packed) = object::pod::from_bytes::<CompressionHeader64<LE>>(&stored).ok()?;
        let mut bytes =
            vec![0; Some(header.ch_size.get(LE)).filter(|&size| size <= limit)? as usize];
        let outcome = match header.ch_type.get(LE) {
            elf::ELFCOMPRESS_ZLIB => {
                flate2::bufread::ZlibDecoder::new(packed).read_exact(&mut bytes)
            }
            elf::ELFCOMPRESS_ZSTD => {
                zstd::Decoder::with_buffer(packed).ok()?.read_exact(&mut bytes)
            }
            _ => return None,
        };
        unless_damaged(outcome).map(|()| bytes)
    }
}

/// A lack of memory says nothing of the file, so it ends the worker rather than enter the cache.
pub(super) fn unless_damaged<T>(outcome: io::Result<T>) -> Option<T> {
    // zstd gives only its text.
    let is_of_memory = |error: &io::Error| {
        error.kind() == io::ErrorKind::OutOfMemory
            || error.to_string().contains("not enough memory")
    };
    assert!(cfg!(feature = "fuzz") || !outcome.as_ref().is_err_and(is_of_memory), "out of memory");
    outcome.ok()
}
