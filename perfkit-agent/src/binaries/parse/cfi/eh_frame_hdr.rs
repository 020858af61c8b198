//! Finds a chunk's functions through the sorted index in `.eh_frame_hdr`, reading only what they need.

use std::ops::Range;

use gimli::{BaseAddresses, EhFrame, EhFrameOffset, LittleEndian, UnwindSection};

use super::TableBuilder;
use crate::binaries::parse::ElfFile;

/// Version 1; a `pcrel|sdata4` pointer; a `udata4` count; `datarel|sdata4` entries. Every linker
/// writes this. With any other, `.eh_frame` is read whole.
const FORMAT: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const HEADER_BYTES: u64 = 12;
const ENTRIES_A_READ: u64 = 512;
const WINDOW_BYTES: u64 = 8192;
const MAX_ENTRY_BYTES: u64 = 1 << 20;

pub struct Index<'a> {
    binary: &'a ElfFile,
    address: u64,
    count: u64,
}

impl<'a> Index<'a> {
    pub fn of(binary: &'a ElfFile) -> Option<Self> {
        let address = binary.elf().eh_frame_hdr?;
        let header = binary.read_mapped(address, HEADER_BYTES)?;
        let count = u32::from_le_bytes(*header.strip_prefix(&FORMAT)?.get(4..)?.first_chunk()?);
        Some(Self { binary, address, count: count.into() })
    }

    /// The addresses of up to `most` functions from `first` on, and of their descriptions.
    fn entries(&self, first: u64, most: u64) -> Option<Vec<[u64; 2]>> {
        let start = self.address.checked_add(HEADER_BYTES + first * 8)?;
        let bytes = read(self.binary, start, most.min(self.count - first) * 8)?;
        let absolute = |offset: i32| self.address.wrapping_add_signed(offset.into());
        let entry = |&bytes: &[u8; 8]| bytemuck::cast::<_, [i32; 2]>(bytes).map(absolute);
        Some(bytes.as_chunks().0.iter().map(entry).collect())
    }

    /// The last entry that starts at or before `address`, or else the first.
    fn find(&self, address: u64) -> Option<u64> {
        let (mut low, mut high) = (0, self.count);
        while high - low > 1 {
            let middle = low.midpoint(high);
            if self.entries(middle, 1)?.first()?[0] <= address {
                low = middle;
            } else {
                high = middle;
            }
        }
        Some(low)
    }
}

fn read(binary: &ElfFile, address: u64, len: u64) -> Option<Vec<u8>> {
    let (offset, rest) = binary.elf().locate(address)?;
    binary.read(offset, len.min(rest))
}

/// The addresses of the function that starts at one.
pub fn function_at(binary: &ElfFile, start: u64) -> Option<Range<u64>> {
    let entry = read(binary, description(binary, start)?, 16)?;
    let [.., size] = bytemuck::cast::<[u8; 16], [u32; 4]>(*entry.first_chunk()?);
    Some(start..start.checked_add(size.into())?)
}

fn description(binary: &ElfFile, function: u64) -> Option<u64> {
    let index = Index::of(binary)?;
    index.entries(index.find(function)?, 1)?.first().filter(|it| it[0] == function).map(|it| it[1])
}

/// GCC describes the part that it has split off a function right after the function itself. Unlike
/// a function, that part starts with a frame. So no symbol is needed.
pub fn cold_part(binary: &ElfFile, function: u64) -> Option<Range<u64>> {
    let own = description(binary, function)?;
    let length = u32::from_le_bytes(*read(binary, own, 4)?.first_chunk()?);
    let next = own.checked_add(4 + u64::from(length))?;
    // Its length, its common entry, its start and size, no augmentation, and the first instruction.
    let entry = read(binary, next, 18)?;
    let [_, _, start, size] = bytemuck::cast::<[u8; 16], [i32; 4]>(*entry.first_chunk()?);
    let start = next.wrapping_add(8).wrapping_add_signed(start.into());
    let sets_frame = [gimli::DW_CFA_def_cfa, gimli::DW_CFA_def_cfa_offset].map(|it| [0, it.0]);
    sets_frame
        .contains(entry.last_chunk()?)
        .then_some(start..start.checked_add(size.try_into().ok()?)?)
}

pub fn insert(binary: &ElfFile, builder: &mut TableBuilder<'_>) -> Option<()> {
    let index = Index::of(binary)?;
    let (mut functions, mut common) = (Window::default(), Window::default());
    let mut joined = Vec::new();
    for first in (index.find(builder.range.start)?..index.count).step_by(ENTRIES_A_READ as usize) {
        for [start, address] in index.entries(first, ENTRIES_A_READ)? {
            if start >= builder.range.end || !builder.spend(64) {
                return None;
            }
            // An entry points back at the common entry that it builds on. The two are put side by
            // side, and parsed as a section that lies where the first really is.
            let Some(entry) = functions.entry(binary, address, builder) else { continue };
            let back = u32::from_le_bytes(*entry.get(4..)?.first_chunk()?);
            let shared = address.wrapping_add(4).wrapping_sub(back.into());
            let Some(shared) = common.entry(binary, shared, builder) else { continue };
            joined.clear();
            joined.extend_from_slice(shared);
            joined.extend_from_slice(entry);
            let at = shared.len();
            joined[at + 4..at + 8].copy_from_slice(&(at as u32 + 4).to_le_bytes());
            let mut section = EhFrame::new(&joined, LittleEndian);
            section.set_vendor(builder.definition.dwarf_vendor);
            let bases = BaseAddresses::default().set_eh_frame(address.wrapping_sub(at as u64));
            let parsed =
                section.fde_from_offset(&bases, EhFrameOffset(at), EhFrame::cie_from_offset);
            if let Ok(entry) = parsed {
                builder.describe(&section, &bases, &entry);
            }
        }
    }
    None
}

/// The part of `.eh_frame` that was read last. Neighbouring functions have neighbouring entries.
#[derive(Default)]
struct Window {
    address: u64,
    bytes: Vec<u8>,
}

impl Window {
    /// The entry at an address, with the length that it starts with.
    fn entry(
        &mut self,
        binary: &ElfFile,
        address: u64,
        builder: &mut TableBuilder<'_>,
    ) -> Option<&[u8]> {
        let length = u32::from_le_bytes(*self.get(binary, address, 4, builder)?.first_chunk()?);
        let length = Some(4 + u64::from(length)).filter(|&length| length <= MAX_ENTRY_BYTES)?;
        self.get(binary, address, length, builder)
    }

    fn get(
        &mut self,
        binary: &ElfFile,
        at: u64,
        len: u64,
        builder: &mut TableBuilder<'_>,
    ) -> Option<&[u8]> {
        if at < self.address || (at - self.address).saturating_add(len) > self.bytes.len() as u64 {
            // A linker that reorders functions leaves their entries scattered.
            let is_next = at.wrapping_sub(self.address) <= self.bytes.len() as u64;
            let size = len.max(if is_next { WINDOW_BYTES } else { WINDOW_BYTES / 16 });
            builder.spend(size / 8);
            *self = Self { address: at, bytes: read(binary, at, size)? };
        }
        self.bytes[(at - self.address) as usize..].get(..len as usize)
    }
}
