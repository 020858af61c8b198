//! An assembly in a process's memory: its PE headers, which lead to its metadata and its debug file.

use std::io::Read;

use perfkit_common::runtimes::Memory;

use super::metadata::Metadata;
use super::offsets::Offsets;
use super::pdb::{Pdb, Points};
use crate::runtimes::LiveMemory;

const MAX_SECTIONS: u64 = 16;
const MAX_DEBUG_ENTRIES: u64 = 8;
const MAX_PATH: usize = 4096;
/// The data directories, and the kinds of entries in the first.
const DEBUG_DIRECTORY: u32 = 6;
const CLR_DIRECTORY: u32 = 14;
const CODE_VIEW: u32 = 2;
const EMBEDDED_PDB: u32 = 17;

#[derive(Clone, Copy, PartialEq)]
pub struct Image {
    /// Its `PEImage`.
    file: u64,
    base: u64,
    /// Whether its sections lie at their own addresses, and not as in the file.
    is_mapped: bool,
    /// The address of the PE header, and its time stamp, which is a hash in most builds.
    header: u64,
    stamp: u32,
}

pub struct Assembly {
    pub image: Image,
    /// That of its file.
    pub name: String,
    metadata: Metadata,
    pdb: Option<Pdb>,
}

fn file_of(module: u64, at: &Offsets, memory: &mut LiveMemory) -> Option<u64> {
    let assembly = Some(memory.field(module, at.module_assembly)).filter(|&it| it != 0)?;
    memory.word(assembly.wrapping_add(8))
}

pub fn is_emitted(module: u64, at: &Offsets, memory: &mut LiveMemory) -> bool {
    file_of(module, at, memory) == Some(0)
}

impl Image {
    pub fn of(module: u64, at: &Offsets, memory: &mut LiveMemory) -> Option<Self> {
        let file = file_of(module, at, memory)?;
        let layout = memory.field(file, at.file_layout);
        let (base, is_mapped) = (memory.field(layout, 8), memory.field(layout, 20) & 1 != 0);
        let header = base.wrapping_add(memory.field(base, 0x3c) & 0xffff_ffff);
        let stamp = memory.field(header, 8) as u32;
        (memory.peek(header) as u32 == u32::from_le_bytes(*b"PE\0\0")).then_some(Self {
            file,
            base,
            is_mapped,
            header,
            stamp,
        })
    }

    fn address(&self, relative: u32, memory: &mut LiveMemory) -> Option<u64> {
        if self.is_mapped {
            return Some(self.base.wrapping_add(relative.into()));
        }
        let [count, optional] = [6, 20].map(|it| memory.field(self.header, it) & 0xffff);
        (0..count.min(MAX_SECTIONS)).find_map(|index| {
            let section = self.header.wrapping_add(24 + optional + index * 40);
            let [start, size, offset] = [12, 16, 20].map(|it| memory.field(section, it) as u32);
            let within = relative.checked_sub(start).filter(|&it| it < size)?;
            Some(self.base.wrapping_add(u64::from(offset) + u64::from(within)))
        })
    }

    /// Its address and its size.
    fn directory(&self, index: u32, memory: &mut LiveMemory) -> Option<(u64, u64)> {
        let first = if memory.field(self.header, 24) as u16 == 0x10b { 120 } else { 136 };
        let entry = memory.field(self.header, first + index * 8);
        Some((self.address(entry as u32, memory)?, entry >> 32))
    }

    /// The size and the address of the data of an entry in the debug directory.
    fn debug_entry(&self, kind: u32, memory: &mut LiveMemory) -> Option<(usize, u64)> {
        let (entries, size) = self.directory(DEBUG_DIRECTORY, memory)?;
        let mut entries =
            (0..(size / 28).min(MAX_DEBUG_ENTRIES)).map(|index| entries.wrapping_add(index * 28));
        let entry = entries.rfind(|&it| memory.field(it, 12) as u32 == kind)?;
        let [size, place] = [16, 20].map(|it| memory.field(entry, it) as u32);
        Some((size as usize, self.address(place, memory)?))
    }

    /// It is embedded, or lies beside the assembly and has the id that the assembly names.
    fn pdb(&self, room: usize, memory: &mut LiveMemory) -> Option<Pdb> {
        if let Some((size, data)) = self.debug_entry(EMBEDDED_PDB, memory) {
            let (packed, mut bytes) = (memory.bytes(data, size.min(room))?, Vec::new());
            let len = Some(memory.field(data, 4) as u32).filter(|&len| len as usize <= room)?;
            flate2::read::DeflateDecoder::new(packed.get(8..)?)
                .take(len.into())
                .read_to_end(&mut bytes)
                .ok()?;
            return Pdb::parse(bytes);
        }
        let id = self.debug_entry(CODE_VIEW, memory)?.1;
        let id = memory.bytes(id.wrapping_add(4), 16)?;
        // The path is an `SString` in UTF-16: its bytes with the null, and at 16 their address.
        let (len, text) = (memory.peek(self.file) as u32 as usize, memory.field(self.file, 16));
        let path = memory.bytes(text, len.saturating_sub(2).min(MAX_PATH))?;
        let path = String::from_utf16_lossy(&Vec::from_iter(
            path.as_chunks().0.iter().map(|&it| u16::from_le_bytes(it)),
        ));
        let bytes = memory.file(&format!("{}.pdb", path.rsplit_once('.')?.0), room as u64)?;
        Pdb::parse(bytes).filter(|it| it.has_id(&id))
    }
}

impl Assembly {
    /// Its debug file may take up to `room` bytes.
    pub fn read(image: Image, room: usize, memory: &mut LiveMemory) -> Option<Self> {
        let (header, _) = image.directory(CLR_DIRECTORY, memory)?;
        let metadata =
            Metadata::read(image.address(memory.field(header, 8) as u32, memory)?, memory)?;
        Some(Self {
            image,
            name: metadata.module_name(memory),
            pdb: image.pdb(room.min(Pdb::room()), memory),
            metadata,
        })
    }

    pub fn pdb_bytes(&self) -> usize {
        self.pdb.as_ref().map_or(0, Pdb::bytes)
    }

    pub fn method_name(&self, row: u32, memory: &mut LiveMemory) -> Option<String> {
        self.metadata.method_name(row, memory)
    }

    pub fn source_of(&self, row: u32) -> Option<(String, Points)> {
        self.pdb.as_ref()?.source_of(row)
    }
}
