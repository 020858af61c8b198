//! Frames that an interpreter keeps off the native stack, and their places among the native ones.

use bytemuck::{Pod, Zeroable};

use super::Extent;
use crate::frame::Frame;
use crate::message::Header;
use crate::reason::{End, Truncation};

const MAX_WORDS: usize = 512;
/// An anchor further than this below the end of a native frame is on another stack.
const MAX_NATIVE_FRAME: u64 = 1 << 20;

/// The anchor of a run that belongs to the next native frame of the [`Evaluator`].
const NEXT_EVALUATOR: u64 = 1;
/// In the place of an anchor, this makes one run of two.
const JOINED: Frame = Frame(Frame::UNKNOWN_CODE.0 | 3);

/// The code of the function that runs an interpreter's frames.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Evaluator {
    pub hot: Extent,
    /// What the compiler has split off, since it seldom runs.
    pub cold: Extent,
    /// A function that it may leave the work to, and whose frame then has the run.
    pub inner: Extent,
    /// Not 0 if the interpreter starts a run before it calls the function.
    pub is_called_late: u64,
}

impl Evaluator {
    pub const NONE: Self =
        Self { hot: Extent::NONE, cold: Extent::NONE, inner: Extent::NONE, is_called_late: 0 };

    #[inline(always)]
    pub fn is_known(&self) -> bool {
        self.hot.len != 0
    }

    #[inline(always)]
    pub fn relocate(&mut self, shift: u64) {
        self.hot.relocate(shift);
        self.cold.relocate(shift);
        self.inner.relocate(shift);
    }
}

/// Runs of frames, leaf first. Before each run stands its anchor: an address inside the native
/// frame that runs it. So the interpreter's functions need no names, and it may be stripped.
/// Where it keeps nothing on the stack, the runs go to the frames of its [`Evaluator`] in turn.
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
    /// How many of the words are [`Self::notes`].
    noted: u64,
    last_anchor: u64,
    evaluator: Evaluator,
    /// The runs that no frame of the evaluator has taken.
    runs: u32,
    /// Not 0 if the next frame of the evaluator has left its run to the inner function.
    is_served: u32,
    /// The address of the native frame that the walk is leaving.
    native: u64,
    words: [Frame; MAX_WORDS],
}

impl InterpreterFrames {
    #[inline(always)]
    pub fn clear(&mut self) {
        (self.end, self.next, self.len, self.open) = (End::COMPLETE, 0, 0, 0);
        (self.noted, self.last_anchor, self.evaluator) = (0, 0, Evaluator::NONE);
        (self.runs, self.is_served) = (0, 0);
    }

    #[inline(always)]
    pub fn meet(&mut self, native: u64) {
        self.native = native;
    }

    /// Whether whoever finishes the stack needs these.
    #[inline(always)]
    pub fn matter(&self) -> bool {
        self.remaining() != 0
            || self.noted != 0
            || self.end != End::COMPLETE
            || self.evaluator.is_known()
    }

    /// Keeps a word for whoever finishes the stack, where there are no runs. Returns whether there is room for more.
    #[inline(always)]
    pub(super) fn note(&mut self, word: u64) -> bool {
        self.len == 0 && {
            self.words[self.noted as usize % MAX_WORDS] = Frame(word);
            self.noted += 1;
            self.noted < MAX_WORDS as u64
        }
    }

    /// What a runtime has read at the sample, since it may not last.
    pub fn notes(&self) -> &[u64] {
        bytemuck::cast_slice(&self.words[..MAX_WORDS.min(self.noted as usize)])
    }

    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.len.wrapping_add(self.open) as usize >= MAX_WORDS - 1
    }

    #[inline(always)]
    pub(super) fn add(&mut self, frame: Frame) {
        self.open = self.open.wrapping_add(1);
        self.words[self.len.wrapping_add(self.open) as usize % MAX_WORDS] = frame;
    }

    /// Ends the run that is being listed. Returns false unless it is further up the stack than the last.
    #[inline(always)]
    pub(super) fn anchor(&mut self, stack_address: u64) -> bool {
        if core::mem::replace(&mut self.last_anchor, stack_address) >= stack_address {
            return false;
        }
        self.end_run(Frame::address(stack_address));
        true
    }

    /// Ends the run that is being listed, and gives it to the next frame of `evaluator`.
    #[inline(always)]
    pub(super) fn assign(&mut self, evaluator: &Evaluator) {
        self.evaluator = *evaluator;
        self.runs = self.runs.wrapping_add((self.open != 0).into());
        self.end_run(Frame::address(NEXT_EVALUATOR));
    }

    /// Adds the run that is being listed to the last one. Without any, it has no place.
    #[inline(always)]
    pub(super) fn join(&mut self) {
        if self.len == 0 {
            self.open = 0;
        }
        self.end_run(JOINED);
    }

    /// Whether, at the root, just one run is left over, since the evaluator is yet to be called for the innermost.
    #[inline(always)]
    pub(super) fn has_early_run(&self) -> bool {
        self.runs == 1 && self.evaluator.is_called_late != 0
    }

    #[inline(always)]
    fn end_run(&mut self, anchor: Frame) {
        if self.open != 0 {
            self.words[self.len as usize % MAX_WORDS] = anchor;
            (self.len, self.open) = (self.len.wrapping_add(self.open).wrapping_add(1), 0);
        }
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

    /// Whether the next run belongs to the native frame that has just been left, and ends at `sp`.
    #[inline(always)]
    pub(super) fn starts_run(&mut self, sp: u64) -> bool {
        if !self.evaluator.is_known() {
            return self.is_next_below(sp);
        }
        let Evaluator { hot, cold, inner, .. } = &self.evaluator;
        if inner.contains(self.native) {
            self.is_served = 1;
        } else if !(hot.contains(self.native) || cold.contains(self.native))
            || core::mem::take(&mut self.is_served) != 0
        {
            return false;
        }
        self.runs = self.runs.wrapping_sub(1);
        if self.remaining() == 0 {
            (self.next, self.len, self.words[0]) = (0, 1, Frame::NO_RUN);
        }
        true
    }

    /// Whether the next word belongs to the native frame that ends at `sp`.
    #[inline(always)]
    pub(super) fn is_next_below(&self, sp: u64) -> bool {
        self.next < self.len && {
            let word = self.words[self.next as usize % MAX_WORDS];
            word.in_runtime() || sp.wrapping_sub(word.0).wrapping_sub(1) < MAX_NATIVE_FRAME
        }
    }

    /// Takes the next word, and returns it unless it is an anchor.
    #[inline(always)]
    pub(super) fn take(&mut self) -> Option<Frame> {
        let word = self.words[self.next as usize % MAX_WORDS];
        self.next = self.next.wrapping_add(1);
        (word.in_runtime() && word != JOINED).then_some(word)
    }
}
