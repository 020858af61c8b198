//! Frames that an interpreter keeps off the native stack, and their places among the native ones.

use bytemuck::{Pod, Zeroable};

use crate::frame::Frame;
use crate::message::{Header, MAX_USER_FRAMES};
use crate::reason::{End, Truncation};

/// An anchor further than this below the end of a native frame is on another stack.
const MAX_NATIVE_FRAME: u64 = 1 << 20;

/// Runs of frames, leaf first. Before each run stands its anchor: an address inside the native
/// frame that runs it. So the interpreter's functions need no names, and it may be stripped.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct InterpreterFrames {
    pub header: Header,
    /// Complete, unless the frames led nowhere.
    pub end: End,
    /// The first word that has not been taken.
    next: u32,
    /// The words of the runs that have their anchors.
    len: u32,
    /// The frames of the run that is being listed.
    open: u32,
    last_anchor: u64,
    words: [Frame; MAX_USER_FRAMES],
}

impl InterpreterFrames {
    #[inline(always)]
    pub fn clear(&mut self) {
        (self.end, self.next, self.len, self.open) = (End::COMPLETE, 0, 0, 0);
        self.last_anchor = 0;
    }

    /// Whether whoever finishes the stack needs these.
    #[inline(always)]
    pub fn matter(&self) -> bool {
        self.remaining() != 0 || self.end != End::COMPLETE
    }

    /// Each anchor stands for a native frame, so frames that do not fit here fit in no stack.
    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.len.wrapping_add(self.open) as usize >= MAX_USER_FRAMES - 1
    }

    #[inline(always)]
    pub(super) fn add(&mut self, frame: Frame) {
        self.open = self.open.wrapping_add(1);
        self.words[self.len.wrapping_add(self.open) as usize % MAX_USER_FRAMES] = frame;
    }

    /// Ends the run that is being listed. Returns false unless it is further up the stack than the last.
    #[inline(always)]
    pub(super) fn anchor(&mut self, stack_address: u64) -> bool {
        if core::mem::replace(&mut self.last_anchor, stack_address) >= stack_address {
            return false;
        }
        if self.open != 0 {
            self.words[self.len as usize % MAX_USER_FRAMES] = Frame::address(stack_address);
            (self.len, self.open) = (self.len.wrapping_add(self.open).wrapping_add(1), 0);
        }
        true
    }

    #[inline(always)]
    pub(super) fn last_anchor(&self) -> u64 {
        self.last_anchor
    }

    /// Ends the list. A run that has no anchor has no place, and is left out.
    #[inline(always)]
    pub(super) fn close(&mut self, is_sound: bool) {
        if !is_sound || self.open != 0 {
            let reason =
                if self.is_full() { Truncation::TooDeep } else { Truncation::BadRuntimeFrame };
            self.end = End::truncated(reason);
        }
    }

    #[inline(always)]
    pub(super) fn remaining(&self) -> u32 {
        self.len.wrapping_sub(self.next)
    }

    /// Whether the next word belongs to the native frame that ends at `sp`.
    #[inline(always)]
    pub(super) fn is_next_below(&self, sp: u64) -> bool {
        self.next < self.len && {
            let word = self.words[self.next as usize % MAX_USER_FRAMES];
            word.in_runtime() || sp.wrapping_sub(word.0).wrapping_sub(1) < MAX_NATIVE_FRAME
        }
    }

    /// Takes the next word, and returns it unless it is an anchor.
    #[inline(always)]
    pub(super) fn take(&mut self) -> Option<Frame> {
        let word = self.words[self.next as usize % MAX_USER_FRAMES];
        self.next = self.next.wrapping_add(1);
        word.in_runtime().then_some(word)
    }
}
