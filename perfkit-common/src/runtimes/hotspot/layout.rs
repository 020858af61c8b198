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
}

/// One part of the code cache.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Heap {
    pub start: u64,
    pub len: u64,
    pub segment_map: u64,
}

/// The code cache, and byte offsets in HotSpot's structures.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Layout {
    /// The whole code cache.
    pub start: u64,
    pub len: u64,
    pub heaps: [Heap; MAX_HEAPS],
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
