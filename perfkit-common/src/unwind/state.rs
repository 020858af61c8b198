//! The state of an unwind between two steps, and the moves that all architectures share.

use bytemuck::{Pod, Zeroable};

use super::{Kind, UnwindSource};
use crate::reason::{End, Truncation};
use crate::runtimes::Thread;

pub const UNREADABLE: End = End::truncated(Truncation::StackUnreadable);
pub const UNSUPPORTED: End = End::truncated(Truncation::UnsupportedRule);
pub const NO_INFO: End = End::truncated(Truncation::NoUnwindInfo);
/// A frame pointer further than this above the stack pointer is taken for some other value.
pub const MAX_GUESSED_FRAME: u64 = 8 << 20;

/// A register that is followed. Few frames need one, so it is read from the stack only on demand.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Lazy {
    pub word: u64,
    holds: u64,
}

impl Lazy {
    pub const UNKNOWN: Self = Self { word: 0, holds: 2 };

    #[inline(always)]
    pub const fn value(word: u64) -> Self {
        Self { word, holds: 0 }
    }

    #[inline(always)]
    pub const fn at(address: u64) -> Self {
        Self { word: address, holds: 1 }
    }

    #[inline(always)]
    pub fn read(self, word: impl FnOnce(u64) -> Option<u64>) -> Result<u64, End> {
        match self.holds {
            0 => Ok(self.word),
            1 => word(self.word).ok_or(UNREADABLE),
            _ => Err(UNSUPPORTED),
        }
    }

    /// For a runtime's step, which takes what cannot be read for 0.
    #[inline(always)]
    pub(crate) fn on_stack(self, thread: &mut impl Thread) -> u64 {
        self.read(|address| Some(thread.slot(address))).unwrap_or(0)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct UnwindState {
    /// The registers at the sample, by DWARF number.
    pub registers: [u64; 32],
    pub ip: u64,
    pub sp: u64,
    pub(crate) frame_pointer: Lazy,
    /// The second register that the architecture follows.
    pub(crate) other: Lazy,
    /// The address of the last signal's frame, whose registers replace `registers`, or 0.
    pub(crate) context: u64,
    /// What a runtime's step has left for its next one, or 0.
    pub(crate) runtime: u64,
    /// Steps since the sample or that signal. At 0, `ip` is no return address.
    pub(crate) calls: u32,
    /// The [`Kind`] of the last rule.
    pub(crate) last: u32,
}

impl UnwindState {
    /// The address that the next step looks up. A call can be the last instruction of its function,
    /// so a caller is looked up inside the call and not at its return address.
    #[inline(always)]
    pub fn address(&self) -> u64 {
        if self.calls == 0 { self.ip } else { self.ip.wrapping_sub(1) }
    }

    /// The current frame's, if it is known.
    pub fn frame_pointer(&self, source: &mut impl UnwindSource) -> Option<u64> {
        self.frame_pointer.read(|address| source.word(address)).ok()
    }

    /// Whether the current frame was stopped at any instruction, rather than at a call.
    #[inline(always)]
    pub(crate) fn is_interrupted(&self) -> bool {
        self.calls == 0
    }

    #[inline(always)]
    pub(crate) fn came_by(&self, kind: Kind) -> bool {
        self.last == kind as u32
    }

    /// Moves to a caller that no rule describes. Its frame pointer is at `saved_at`, unless that is 0.
    #[inline(always)]
    pub(crate) fn return_to(&mut self, ip: u64, sp: u64, saved_at: u64, kind: Kind) {
        if saved_at != 0 {
            self.frame_pointer = Lazy::at(saved_at);
        }
        self.other = Lazy::UNKNOWN;
        self.arrive(ip, sp, kind);
    }

    /// Follows the frame record at `record`: the caller's frame pointer, and then the return address.
    #[inline(always)]
    pub(crate) fn leave_by_record(
        &mut self,
        record: u64,
        kind: Kind,
        source: &mut impl UnwindSource,
    ) -> Result<(), End> {
        // The ABI ends a chain of frame pointers with 0. Without such a chain, a 0 is only what
        // the entry code left in a register that nothing has used since.
        if record == 0 && kind == Kind::Guess && self.came_by(Kind::Guess) {
            return Err(End::COMPLETE);
        }
        if record.wrapping_sub(self.sp) > MAX_GUESSED_FRAME {
            return Err(NO_INFO);
        }
        let ip = source.word(record.wrapping_add(8)).ok_or(NO_INFO)?;
        self.return_to(ip, record.wrapping_add(16), record, kind);
        Ok(())
    }

    /// Moves to the code that a signal interrupted, given where its registers were saved.
    #[inline(always)]
    pub(crate) fn leave_signal(
        &mut self,
        [ip, sp, frame_pointer, other]: [u64; 4],
        source: &mut impl UnwindSource,
    ) -> Result<(), End> {
        self.context = self.sp;
        self.ip = source.word(ip).ok_or(UNREADABLE)?;
        self.sp = source.word(sp).ok_or(UNREADABLE)?;
        (self.frame_pointer, self.other) = (Lazy::at(frame_pointer), Lazy::at(other));
        (self.calls, self.last) = (0, Kind::Signal as u32);
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn arrive(&mut self, ip: u64, sp: u64, kind: Kind) {
        self.ip = ip;
        self.sp = sp;
        self.calls = self.calls.wrapping_add(1);
        self.last = kind as u32;
    }
}
