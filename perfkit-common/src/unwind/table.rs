//! The layout of an unwind table in the kernel.
//!
//! A file's code is cut into chunks, each compiled when a sample first needs it. A chunk's table is
//! a run of words: its key, a "used" flag, the offset in the chunk at which each row starts (four to
//! a word, ascending from 0), and each row's [`Rule`](super::Rule).

use crate::frame::Frame;

pub const CHUNK_BYTES: u64 = 1 << 16;
/// The word that holds [`key`] while the table is valid. A search checks it when it is done, since
/// the agent may have given the space to another chunk meanwhile.
pub const KEY: u32 = 0;
/// The word that the kernel sets when it searches the table, and the agent clears.
pub const USED: u32 = 1;
const STARTS: u32 = 2;

/// The first frame of the chunk that holds a frame.
#[inline(always)]
pub const fn key(frame: Frame) -> u64 {
    frame.0 & !(CHUNK_BYTES - 1)
}

/// The word that holds the start of a row, and the shift that brings it down.
#[inline(always)]
pub const fn start_at(row: u32) -> (u32, u32) {
    (STARTS + row / 4, row % 4 * 16)
}

/// The word that holds the rule of a row. With `row` equal to `rows`, it is the table's length.
#[inline(always)]
pub const fn rule_at(rows: u32, row: u32) -> u32 {
    STARTS + rows.wrapping_add(3) / 4 + row
}
