//! The layout of an unwind table in the kernel.
//!
//! A file's code is cut into chunks, each compiled when a sample first needs it. A chunk's table is
//! a run of words: its key, a "used" flag, its rows, two to a word, and each distinct [`Rule`](super::Rule).
//! A row's low half is the offset in the chunk at which it starts, ascending from 0, and its high half
//! the number of its rule.

use crate::frame::Frame;

pub const CHUNK_BYTES: u64 = 1 << 16;
/// The word that holds [`key`] while the table is valid. A search checks it when it is done, since
/// the agent may have given the space to another chunk meanwhile.
pub const KEY: u32 = 0;
/// The word that the kernel sets when it searches the table, and the agent clears.
pub const USED: u32 = 1;
const ROWS: u32 = 2;

/// The first frame of the chunk that holds a frame.
#[inline(always)]
pub const fn key(frame: Frame) -> u64 {
    frame.0 & !(CHUNK_BYTES - 1)
}

/// The word that holds a row, and the shift that brings it down.
#[inline(always)]
pub const fn row_at(row: u32) -> (u32, u32) {
    (ROWS + row / 2, row % 2 * 32)
}

/// One row of a table.
#[derive(Clone, Copy)]
pub struct PackedRow(pub u32);

impl PackedRow {
    pub const fn new(start: u16, rule: u16) -> Self {
        Self((rule as u32) << 16 | start as u32)
    }

    /// Whether it starts at or before an offset in its chunk's file.
    #[inline(always)]
    pub const fn starts_by(self, offset: u64) -> bool {
        self.0 as u16 <= offset as u16
    }

    /// The number of its rule.
    #[inline(always)]
    pub const fn rule(self) -> u16 {
        (self.0 >> 16) as u16
    }
}

/// The word that holds the rule with this number.
#[inline(always)]
pub const fn rule_at(rows: u32, number: u16) -> u32 {
    ROWS + rows.wrapping_add(1) / 2 + number as u32
}
