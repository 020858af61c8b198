//! The part of the stack that was read last. One read serves several frames.

use perfkit_common::message::PAGE_BYTES;

use crate::kernel::{global, read_user_words};

pub const PAGE: u64 = PAGE_BYTES as u64;
const WORDS: usize = 256;
/// Most stacks are short, and memory that is not in a CPU's cache is slow to copy.
const FIRST_BYTES: u64 = 512;
/// A frame's saved registers may lie just below its return address, and are read after it.
const MARGIN: u64 = 48;

#[repr(C)]
pub struct Block {
    start: u64,
    /// In bytes. A block never crosses a page, so it can be read whole or not at all.
    len: u64,
    /// The most bytes of the next read.
    next: u64,
    /// The word that was asked for last.
    word: u64,
    words: [u64; WORDS],
}

impl Block {
    #[inline(always)]
    pub fn clear(&mut self) {
        (self.len, self.next) = (0, FIRST_BYTES);
    }

    /// An aligned word.
    #[inline(always)]
    pub fn word(&mut self, address: u64) -> Option<u64> {
        (fetch_word(self, address) != 0).then_some(self.word)
    }

    /// The same, with 0 for what cannot be read. That is one path less for the verifier.
    #[inline(always)]
    pub fn slot(&mut self, address: u64) -> u64 {
        fetch_word(self, address);
        self.word
    }

    #[inline(always)]
    fn read(&mut self, address: u64) {
        let within = ((address % PAGE) & !7).saturating_sub(MARGIN);
        let len = self.next.min(PAGE - within);
        (self.start, self.next) = (address & !(PAGE - 1) | within, WORDS as u64 * 8);
        self.len = if read_user_words(&mut self.words, len, self.start) { len } else { 0 };
    }
}

global! {
    fn fetch_word(block: &mut Block; address) -> u32 {
        if address.wrapping_sub(block.start) >= block.len {
            block.read(address);
        }
        let is_read = block.len != 0 && address.is_multiple_of(8);
        let index = address.wrapping_sub(block.start) as usize / 8 % WORDS;
        block.word = if is_read { block.words[index] } else { 0 };
        is_read.into()
    }
}
