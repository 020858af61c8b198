//! Finds a runtime's thread-local variable by what it points to.
//!
//! The variables of a program and of the libraries that it starts with lie beside the thread pointer, at
//! the same distance in every thread. So this needs no symbol, and works with any C library.

use bytemuck::{Pod, Zeroable};

use super::Thread;
use crate::arch::NATIVE;
use crate::frame::mix;

/// A preloaded allocator's variables come first, and take a few kilobytes.
const WORD_BITS: u32 = 10;
const DISTANCE: u64 = (1 << WORD_BITS) - 1;
const REMEMBERED: usize = 256;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct ThreadLocal {
    /// For each process, part of its salt and then the distance in words.
    places: [u64; REMEMBERED],
    value: u64,
}

/// A process's slot, and what that starts with.
#[inline(always)]
fn key_of(salt: u64) -> (usize, u64) {
    ((mix(0, salt) >> (64 - REMEMBERED.ilog2())) as usize, (salt | 1 << 63) & !DISTANCE)
}

impl ThreadLocal {
    /// Whether a value of 0 is the variable's own.
    #[inline(always)]
    pub fn is_found(&self, salt: u64) -> bool {
        let (slot, key) = key_of(salt);
        self.places[slot] & !DISTANCE == key
    }

    /// The variable's value, or 0. Until its place is known, it is the nearest word that `is_it`.
    #[inline(always)]
    pub fn read<T: Thread>(
        &mut self,
        salt: u64,
        thread_pointer: u64,
        memory: &mut T,
        mut is_it: impl FnMut(u64, &mut T) -> bool,
    ) -> u64 {
        let ((slot, key), Self { places, value }) = (key_of(salt), self);
        let place = &mut places[slot];
        if *place & !DISTANCE == key {
            return memory.peek(NATIVE.thread_local(thread_pointer, *place & DISTANCE));
        }
        *value = 0;
        T::repeat(1 << WORD_BITS, |distance| {
            let word = memory.peek(NATIVE.thread_local(thread_pointer, distance.into()));
            let is_found = word != 0 && word.is_multiple_of(8) && is_it(word, memory);
            if is_found {
                (*place, *value) = (key | u64::from(distance), word);
            }
            !is_found
        });
        *value
    }
}
