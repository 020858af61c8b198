//! The lines of a process's memory that a stage has read for this sample.
//!
//! A read costs far more than its bytes, and the fields of a runtime's object are near each other.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::btf_map;
use perfkit_common::frame::mix;

use crate::kernel::{self, global, read_user};

const WORDS: usize = 16;
const BYTES: u64 = WORDS as u64 * 8;
const SLOTS: usize = 32;

#[btf_map]
pub static LINES: PerCpuArray<Lines, 1> = PerCpuArray::new();

#[repr(C)]
pub struct Lines {
    /// The address of each line, or 0.
    starts: [u64; SLOTS],
    words: [[u64; WORDS]; SLOTS],
}

impl Lines {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.starts.iter_mut().for_each(|start| kernel::write_volatile(start, 0));
    }

    /// See [`Memory::peek`](perfkit_common::runtimes::Memory::peek).
    #[inline(always)]
    pub fn peek(&mut self, address: u64) -> u64 {
        peek_in_line(self, address)
    }
}

global! {
    fn peek_in_line(lines: &mut Lines; address) -> u64 {
        let (start, within) = (address & !(BYTES - 1), address % BYTES);
        if start == 0 {
            return 0;
        }
        if within > BYTES - 8 {
            return kernel::peek(address);
        }
        let slot = (mix(0, start) >> (64 - SLOTS.ilog2())) as usize;
        let words = &mut lines.words[slot];
        if core::mem::replace(&mut lines.starts[slot], start) != start {
            read_user(words, start);
        }
        let (index, shift) = (within as usize / 8, within % 8 * 8);
        let next = words[(kernel::read_volatile(&index) + 1) % WORDS];
        words[kernel::read_volatile(&index) % WORDS] >> shift | next << 1 << (63 - shift)
    }
}
