//! Reads those of a goroutine's pprof labels that the user has named.

mod layout;

use bytemuck::{Pod, Zeroable};
pub use layout::{Layout, MAX_KEY, MAX_KEYS, MAX_VALUE};

use super::{Layouts, Memory, Runtime, Sampled, Thread};
use crate::arch::NATIVE;
use crate::frame::mix;
use crate::unwind::UnwindState;

/// How many of a goroutine's labels are looked through.
const MAX_LABELS: u32 = 64;
/// How many words around the thread pointer may hold the goroutine, while C code runs.
const LOCAL_WORDS: u32 = 32;

/// In `runtime.g`, after the bounds of its stack.
const GOROUTINE_THREAD: u32 = 48;
/// In `runtime.hmap`, and in a bucket of a `map[string]string`.
const MAP_BUCKET_BITS: u32 = 9;
const MAP_BUCKETS: u32 = 16;
const BUCKET_BYTES: u64 = 272;
const BUCKET_KEYS: u64 = 8;
const BUCKET_VALUES: u64 = 136;
/// A slot whose byte of the hash is less than this is empty.
const MIN_TOP_HASH: u64 = 5;
const STRING_BYTES: u64 = 16;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Cursor {
    /// The `runtime.m` that was sampled.
    thread: u64,
    hash: u64,
}

impl Runtime for Layout {
    type Cursor = Cursor;

    #[inline(always)]
    fn is_present(&self) -> bool {
        self.goroutine_labels != 0
    }

    #[inline(always)]
    fn labels<T: Thread>(
        layouts: &Layouts,
        cursor: &mut Cursor,
        sampled: Sampled,
        UnwindState { registers, .. }: &UnwindState,
        thread: &mut T,
        emit: impl FnMut(&mut T, u64),
    ) {
        let sp = registers[NATIVE.stack_pointer()];
        cursor.thread = thread_of(registers[NATIVE.goroutine_register()], sp, thread);
        let first_local = sampled.thread_pointer.wrapping_sub(u64::from(LOCAL_WORDS) * 4);
        T::repeat(LOCAL_WORDS, |index| {
            cursor.thread == 0 && {
                let goroutine = thread.field(first_local, index.wrapping_mul(8));
                cursor.thread = thread_of(goroutine, sp, thread);
                true
            }
        });
        labels(&layouts.go, cursor, thread, emit);
    }
}

/// Of a key with at most [`MAX_KEY`] bytes.
pub fn key_hash(key: &[u8]) -> u64 {
    let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    key.chunks(8).map(word).fold(key.len() as u64, mix)
}

/// Calls `emit` for each label with a word that has the index of its key and, in the low half, the
/// length of its value; and then with the words of the value.
#[inline(always)]
fn labels<T: Thread>(
    at: &Layout,
    cursor: &mut Cursor,
    memory: &mut T,
    mut emit: impl FnMut(&mut T, u64),
) {
    let goroutine = memory.field(cursor.thread, at.thread_goroutine);
    let labels = memory.field(goroutine, at.goroutine_labels);
    let (mut first, mut count) = (memory.peek(labels), memory.field(labels, 8));
    if at.are_in_map != 0 {
        count = 8 << (memory.field(first, MAP_BUCKET_BITS) & 15);
        first = memory.field(first, MAP_BUCKETS);
    }
    if first == 0 {
        return;
    }
    T::repeat(count.min(MAX_LABELS.into()) as u32, |index| {
        let index = u64::from(index);
        let mut key = first.wrapping_add(index * 2 * STRING_BYTES);
        let mut value = key.wrapping_add(STRING_BYTES);
        if at.are_in_map != 0 {
            let (bucket, slot) = (first.wrapping_add(index / 8 * BUCKET_BYTES), index % 8);
            if memory.peek(bucket.wrapping_add(slot)) & 0xff < MIN_TOP_HASH {
                return true;
            }
            key = bucket.wrapping_add(BUCKET_KEYS + slot * STRING_BYTES);
            value = bucket.wrapping_add(BUCKET_VALUES + slot * STRING_BYTES);
        }
        let len = memory.field(key, 8);
        if len.wrapping_sub(1) >= MAX_KEY as u64 {
            return true;
        }
        cursor.hash = len;
        words_of(key, len, memory, |_, word| cursor.hash = mix(cursor.hash, word));
        if let Some(index) = at.keys.iter().position(|&hash| hash == cursor.hash) {
            let len = memory.field(value, 8).min(MAX_VALUE as u64);
            emit(memory, (index as u64) << 32 | len);
            words_of(value, len, memory, &mut emit);
        }
        true
    });
}

/// The thread of a goroutine, if `sp` is on the stack of either, and else 0.
#[inline(always)]
fn thread_of(goroutine: u64, sp: u64, memory: &mut impl Memory) -> u64 {
    let thread = memory.field(goroutine, GOROUTINE_THREAD);
    let system = memory.peek(thread);
    if thread == 0 || memory.field(system, GOROUTINE_THREAD) != thread {
        return 0;
    }
    let mut holds_sp = |it| memory.peek(it) <= sp && sp < memory.field(it, 8);
    if holds_sp(goroutine) || holds_sp(system) { thread } else { 0 }
}

/// The first `len` bytes of a string, padded with zeros.
#[inline(always)]
fn words_of<T: Thread>(string: u64, len: u64, memory: &mut T, mut each: impl FnMut(&mut T, u64)) {
    let bytes = memory.peek(string);
    T::repeat(len.div_ceil(8) as u32, |index| {
        let done = u64::from(index) * 8;
        let excess = done.wrapping_add(8).saturating_sub(len) % 8 * 8;
        let word = memory.peek(bytes.wrapping_add(done)) & (u64::MAX >> excess);
        each(memory, word);
        true
    });
}
