//! What a runtime needs of the sampled thread and its memory.

use super::CodeRef;
use crate::frame::Frame;
use crate::unwind::UnwindSource;

/// The memory of a process, which may hold anything.
pub trait Memory {
    /// The eight bytes at any address, or 0 if they cannot be read.
    fn peek(&mut self, address: u64) -> u64;

    /// The eight bytes at a field of an object.
    #[inline(always)]
    fn field(&mut self, object: u64, offset: u32) -> u64 {
        self.peek(object.wrapping_add(offset.into()))
    }
}

/// The thread being unwound, and the stack that is made of it.
pub trait Thread: UnwindSource + Memory {
    /// Whether a step may leave the rest to the agent, which can also read the pages that the process has not touched.
    const CAN_DEFER: bool = false;

    /// Whether its memory is as it was at the sample. Otherwise only its stack is.
    fn is_as_sampled(&self) -> bool;

    /// Calls `body` with 0, 1, … until it returns false or has run `limit` times.
    fn repeat(limit: u32, body: impl FnMut(u32) -> bool);

    /// A word of the stack, or 0 if it cannot be read.
    fn slot(&mut self, address: u64) -> u64 {
        self.word(address).unwrap_or(0)
    }

    /// See [`InterpreterFrames::notes`](super::InterpreterFrames::notes).
    #[inline(always)]
    fn notes(&self) -> &[u64] {
        &[]
    }

    /// Whether no earlier sample is known to have met some code.
    fn is_new(&mut self, code: &CodeRef) -> bool;

    /// Makes sure that the agent knows of some code.
    fn announce(&mut self, code: CodeRef);

    /// Whether some code that is there now, and may be freed at any time, was there at the sample.
    #[inline(always)]
    fn was_there(&mut self, _: CodeRef) -> bool {
        true
    }

    /// The same as [`Self::announce`], and copies its [`CodeRef::texts`], which may be freed at any moment.
    #[inline(always)]
    fn announce_with_texts(&mut self, code: CodeRef) {
        self.announce(code);
    }

    /// Whether the code that was looked up last, at this address, is in shared memory.
    fn is_shared_code(&mut self, address: u64) -> bool;

    /// Adds the next frame towards the root. Returns false if the stack is full.
    fn push(&mut self, frame: Frame) -> bool;
}
