//! What each runtime provides at a sample.

use super::{InterpreterFrames, Layouts, Memory, Thread};
use crate::arch::NATIVE;
use crate::unwind::{Step, UnwindState};

/// Which thread is sampled.
#[derive(Clone, Copy)]
pub struct Sampled {
    /// That of the C library, as the kernel last saw it.
    pub thread_pointer: u64,
    /// The stack pointer of a main thread whose thread pointer may be out of date, and else 0.
    pub main_sp: u64,
}

/// What a runtime does at a sample. Its layout implements this, and is all zero where it is absent.
pub trait Runtime {
    /// What it remembers between samples, and works in.
    type Cursor;

    /// Whether it has a [`Self::list`], and a [`Self::step`]. In a process only one runtime can do each.
    const LISTS: bool = false;
    const STEPS: bool = false;

    fn is_present(&self) -> bool;

    /// Moves its addresses along with its file.
    #[inline(always)]
    fn relocate(&mut self, _shift: u64) {}

    /// Fills in what a process has set up by itself. Returns false if it has not yet.
    #[inline(always)]
    fn complete(&mut self, _: &mut impl Memory) -> bool {
        true
    }

    /// A number that changes before code that is running now can be replaced.
    #[inline(always)]
    fn epoch(&self, _: &mut impl Memory) -> u64 {
        0
    }

    /// Lists the frames that are not on the native stack. Returns false if it cannot tell the thread.
    #[inline(always)]
    fn list(
        _: &Layouts,
        _: &mut Self::Cursor,
        _: Sampled,
        _: &UnwindState,
        _: &mut InterpreterFrames,
        _: &mut impl Thread,
    ) -> bool {
        false
    }

    /// Comes before the first step of a stack.
    #[inline(always)]
    fn begin(_: &mut Self::Cursor) {}

    /// Takes the place of the native step, for every frame.
    #[inline(always)]
    fn step(
        walk: &mut UnwindState,
        _: &Layouts,
        _: &mut Self::Cursor,
        thread: &mut impl Thread,
    ) -> Step {
        walk.step(NATIVE, thread)
    }

    /// Calls `emit` with each word of the thread's labels.
    #[inline(always)]
    fn labels<T: Thread>(
        _: &Layouts,
        _: &mut Self::Cursor,
        _: Sampled,
        _: &UnwindState,
        _: &mut T,
        _emit: impl FnMut(&mut T, u64),
    ) {
    }
}
