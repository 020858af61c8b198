//! Where HotSpot keeps things, and the way from an address to its blob.

use bytemuck::{Pod, Zeroable};

use crate::runtimes::{Memory, Thread};

pub const MAX_HEAPS: usize = 3;
/// Each hop goes back up to 254 segments, or fewer where freed blobs have been joined.
const MAX_HOPS: u32 = 1024;
const FREE_SEGMENT: u64 = 0xff;

/// The first eight bytes of the names of blobs.
pub mod name {
    pub const COMPILED: u64 = u64::from_le_bytes(*b"nmethod\0");
    pub const NATIVE_WRAPPER: u64 = u64::from_le_bytes(*b"native n");
    pub const INTERPRETER: u64 = u64::from_le_bytes(*b"Interpre");
    pub const ADAPTERS: u64 = u64::from_le_bytes(*b"I2C/C2I ");
    pub const STUBS: u64 = u64::from_le_bytes(*b"StubRout");
}

/// One part of the code cache.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Heap {
    pub start: u64,
    pub len: u64,
    pub segment_map: u64,
}

/// How one Java object points to another.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct References {
    /// A compressed reference has 32 bits, which are shifted and added to this.
    pub base: u64,
    pub shift: u32,
    pub is_compressed: u16,
    pub is_coloured: u16,
}

/// Byte offsets in Java's objects.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Continuations {
    pub references: References,
    /// `Continuation.tail`, or 0 where frozen frames cannot be read.
    pub tail: u32,
    pub chunk_parent: u32,
    pub chunk_sp: u32,
    /// The end of the frames is `bottom` or, before that field existed, `size - argsize`.
    pub chunk_bottom: u32,
    pub chunk_arguments: u32,
    pub chunk_stack: u32,
}

/// The way from libjvm's variables to the code cache.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CodeCache {
    /// The address of a variable that is set with the first stubs, which is after the cache is made.
    pub call_stub: u64,
    /// The address of the pointer to the list of heaps. Java 8 has one heap, and no `list_data`.
    pub heaps: u64,
    pub list_len: u32,
    pub list_data: u32,
    pub heap_start: u32,
    pub heap_end: u32,
    pub heap_segment_map: u32,
    pub heap_segment_bits: u32,
}

/// The code cache, and byte offsets in HotSpot's structures.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Layout {
    /// The whole code cache.
    pub start: u64,
    pub len: u64,
    pub heaps: [Heap; MAX_HEAPS],
    pub code_cache: CodeCache,
    pub continuations: Continuations,
    /// The bits of a symbol's first word that count its references.
    pub symbol_references: u64,
    /// The address of the pointer to the Java heap.
    pub java_heap: u64,
    pub heap_collections: u64,
    pub segment_bits: u32,
    /// The size of what precedes each blob.
    pub block_header: u32,
    pub blob_name: u32,
    pub blob_frame_words: u32,
    pub blob_frame_complete: u32,
    /// Where the instructions start: an address or, if `code_is_relative`, a distance from the blob.
    pub blob_code: u32,
    pub code_is_relative: u32,
    pub compile_id: u32,
    pub method_const: u32,
    pub const_pool: u32,
    /// The indices of the name and the signature, and the method's number, follow this.
    pub const_code_size: u32,
    /// The size of a `ConstMethod`, which its bytecodes follow.
    pub const_size: u32,
    pub pool_class: u32,
    pub class_name: u32,
    /// Java's major version.
    pub version: u64,
}

impl Layout {
    /// Finds the code cache. Returns false if it is not there yet.
    #[inline(always)]
    pub fn locate_code(&mut self, memory: &mut impl Memory) -> bool {
        let at = &self.code_cache;
        if memory.peek(at.call_stub) == 0 {
            return false;
        }
        let (mut list, mut count) = (at.heaps, 1);
        if at.list_data != 0 {
            list = memory.peek(at.heaps);
            count = memory.field(list, at.list_len) as u32;
            list = memory.field(list, at.list_data);
        }
        let (mut start, mut end) = (u64::MAX, 0);
        for (index, place) in (0..).zip(&mut self.heaps) {
            *place = Heap { start: 0, len: 0, segment_map: 0 };
            if index < count {
                let heap = memory.field(list, index * 8);
                let (low, high) =
                    (memory.field(heap, at.heap_start), memory.field(heap, at.heap_end));
                let segment_map = memory.field(heap, at.heap_segment_map);
                *place = Heap { start: low, len: high.saturating_sub(low), segment_map };
                self.segment_bits = memory.field(heap, at.heap_segment_bits) as u32;
                (start, end) = (start.min(low), end.max(high));
            }
        }
        (self.start, self.len) = (start, end.saturating_sub(start));
        self.len != 0
    }

    /// Also forgets what holds only for one process.
    #[inline(always)]
    pub(super) fn shift_by(&mut self, shift: u64) {
        let CodeCache { call_stub, heaps, .. } = &mut self.code_cache;
        for address in [call_stub, heaps, &mut self.java_heap] {
            *address = address.wrapping_add(shift);
        }
        // The layout of Java's objects depends on the flags of each process.
        self.continuations.tail = 0;
    }

    #[inline(always)]
    pub fn has_code_at(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.len
    }

    /// Classes and compiled code are freed only by a collection that starts after they last ran.
    #[inline(always)]
    pub(crate) fn collections(&self, memory: &mut impl Memory) -> u64 {
        let heap = memory.peek(self.java_heap);
        memory.peek(heap.wrapping_add(self.heap_collections)) & 0xffff_ffff
    }

    /// The distance from a blob to its first instruction.
    #[inline(always)]
    pub fn code_offset(&self, blob: u64, memory: &mut impl Memory) -> u64 {
        let base = if self.code_is_relative == 0 { blob } else { 0 };
        memory.field(blob, self.blob_code).wrapping_sub(base) & 0xffff_ffff
    }

    /// One of [`name`], for those that matter.
    #[inline(always)]
    pub fn name_of(&self, blob: u64, memory: &mut impl Memory) -> u64 {
        let name = memory.field(blob, self.blob_name);
        memory.peek(name)
    }

    #[inline(always)]
    pub(crate) fn blob_at<T: Thread>(&self, address: u64, memory: &mut T) -> Option<u64> {
        let heap = self.heaps.iter().find(|heap| address.wrapping_sub(heap.start) < heap.len)?;
        let bits = self.segment_bits % 64;
        let mut place = heap.segment_map.wrapping_add(address.wrapping_sub(heap.start) >> bits);
        let mut hop = 0;
        T::repeat(MAX_HOPS, |_| {
            hop = memory.peek(place) & 0xff;
            place = place.wrapping_sub(hop);
            hop != 0 && hop != FREE_SEGMENT
        });
        let block = heap.start.wrapping_add(place.wrapping_sub(heap.segment_map) << bits);
        (hop == 0).then_some(block.wrapping_add(self.block_header.into()))
    }
}
