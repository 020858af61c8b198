//! From an address to the method that holds it, as the contract `ExecutionManager` describes.

use bytemuck::{Pod, Zeroable};

use super::layout::{FUNCTION_BYTES, Function, IMAGE_FUNCTIONS, Layout};
use crate::runtimes::{Extent, Thread};

/// Each level of the map of sections is indexed by one byte of the address.
const LEVELS: u32 = 5;
const TOP_SHIFT: u32 = 49;
const MAX_FRAGMENTS: u32 = 32;
/// In `RangeSection`, which starts with its first address.
const SECTION_FLAGS: u32 = 16;
const SECTION_MODULE: u32 = 32;
const SECTION_HEAP: u32 = 40;
const IS_COLLECTIBLE: u64 = 1;
const IS_CODE_HEAP: u64 = 2;
/// In `HeapList`.
const HEAP_BASE: u32 = 32;
const HEAP_MAP: u32 = 40;
/// Each step goes back by 32 or 256 bytes of code.
const MAX_STEPS: u32 = 2048;
/// A smaller number in the place of a header tells a kind of stub.
const FIRST_HEADER: u64 = 16;
const HEADER_FUNCTIONS: u32 = 32;
/// In `ReadyToRunInfo`: the directory entry of the thunks that bind a call.
const IMAGE_THUNKS: u32 = 112;

pub enum Found {
    Method,
    /// Native code, or a stub.
    Other,
    /// What would tell is in a page that cannot be read.
    Unreadable,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Search {
    /// The start of the compiled method, or of the precompiled function.
    pub start: u64,
    /// The `ReadyToRunInfo` of the latter, and its entry in the table of functions. Else 0.
    pub image: u64,
    pub entry: u64,
    /// Not 0 if the collector can free the method.
    pub is_collectible: u64,
    pub function: Function,
    node: u64,
    low: u64,
    high: u64,
}

impl Search {
    #[inline(always)]
    pub fn find<T: Thread>(&mut self, at: &Layout, address: u64, memory: &mut T) -> Found {
        self.find_section(at, address, memory);
        let section = self.node;
        if section == 0 {
            return Found::Other;
        }
        let base = memory.peek(section);
        let relative = address.wrapping_sub(base);
        let flags = memory.field(section, SECTION_FLAGS);
        self.is_collectible = flags & IS_COLLECTIBLE;
        if flags & IS_CODE_HEAP != 0 {
            let heap = memory.field(section, SECTION_HEAP);
            self.find_start(heap, address, memory);
            let header = memory.peek(self.start.wrapping_sub(8));
            if header < FIRST_HEADER {
                return if header == 0 && self.start != 0 {
                    Found::Unreadable
                } else {
                    Found::Other
                };
            }
            (self.image, self.high) = (0, memory.field(header, HEADER_FUNCTIONS));
            self.node = header.wrapping_add(u64::from(HEADER_FUNCTIONS) + 4);
        } else {
            let module = memory.field(section, SECTION_MODULE);
            self.image = memory.field(module, at.module_image);
            if module == 0 || memory.peek(self.image) != module {
                return Found::Other;
            }
            let thunks = memory.field(self.image, IMAGE_THUNKS);
            let thunks = memory.peek(thunks);
            if relative.wrapping_sub(thunks & 0xffff_ffff) < thunks >> 32 {
                return Found::Other;
            }
            self.node = memory.field(self.image, IMAGE_FUNCTIONS);
            self.high = memory.field(self.image, IMAGE_FUNCTIONS + 8);
        }
        self.find_entry(relative, memory);
        let (bounds, info) = (memory.peek(self.entry), memory.field(self.entry, 8) & 0xffff_ffff);
        let (begin, end) = (bounds & 0xffff_ffff, bounds >> 32);
        self.function.code =
            Extent { start: base.wrapping_add(begin), len: end.wrapping_sub(begin) };
        self.function.unwind_info = base.wrapping_add(info);
        if self.image != 0 {
            self.start = self.function.code.start;
        }
        match self.function.code.contains(address) {
            _ if bounds == 0 || info == 0 => Found::Unreadable,
            true => Found::Method,
            false => Found::Other,
        }
    }

    /// The lowest level lists fragments: each has the next, its start, its end and its section.
    #[inline(always)]
    fn find_section<T: Thread>(&mut self, at: &Layout, address: u64, memory: &mut T) {
        self.node = at.sections;
        T::repeat(LEVELS, |level| {
            let index = address.wrapping_shr(TOP_SHIFT.wrapping_sub(level.wrapping_mul(8))) & 0xff;
            self.node = memory.peek(self.node.wrapping_add(index * 8)) & !1;
            self.node != 0
        });
        self.low = core::mem::take(&mut self.node);
        T::repeat(MAX_FRAGMENTS, |_| {
            if (memory.field(self.low, 8)..memory.field(self.low, 16)).contains(&address) {
                self.node = memory.field(self.low, 24);
            }
            self.low = memory.peek(self.low) & !1;
            self.node == 0 && self.low != 0
        });
    }

    /// A heap has four bits for each 32 bytes, which tell where in them a method starts. Since .NET 10,
    /// a word of these that a method covers wholly points to its start.
    #[inline(always)]
    fn find_start<T: Thread>(&mut self, heap: u64, address: u64, memory: &mut T) {
        let (base, map) = (memory.field(heap, HEAP_BASE), memory.field(heap, HEAP_MAP));
        (self.start, self.low) = (0, address.wrapping_sub(base) / 32);
        T::repeat(MAX_STEPS, |_| {
            let word = memory.peek(map.wrapping_add(self.low / 8 * 4)) & 0xffff_ffff;
            let earlier = word >> (28 - self.low % 8 * 4);
            let start = match (word & 15, earlier & 15) {
                (last @ 9.., _) => (word & !15) + (last - 9) * 4,
                (_, 0) => u64::MAX >> 1,
                (_, own) => self.low.wrapping_mul(32).wrapping_add((own - 1) * 4),
            };
            if start <= address.wrapping_sub(base) {
                self.start = base.wrapping_add(start);
            }
            self.low = (if earlier == 0 { self.low & !7 } else { self.low }).wrapping_sub(1);
            self.start == 0 && self.low != u64::MAX
        });
    }

    /// The last of `high` entries at `node` that starts at or before an offset. 0 if one cannot be read.
    #[inline(always)]
    fn find_entry<T: Thread>(&mut self, relative: u64, memory: &mut T) {
        (self.low, self.high, self.entry) = (0, self.high & 0xffff_ffff, self.node);
        T::repeat(32, |_| {
            self.high.wrapping_sub(self.low) > 1 && {
                let middle = self.low.wrapping_add(self.high) / 2;
                let entry = self.node.wrapping_add(middle.wrapping_mul(FUNCTION_BYTES));
                match memory.peek(entry) & 0xffff_ffff {
                    0 => (self.high, self.entry) = (self.low, 0),
                    begin if begin <= relative => (self.low, self.entry) = (middle, entry),
                    _ => self.high = middle,
                }
                true
            }
        });
    }
}
