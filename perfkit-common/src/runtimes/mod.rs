//! The part of each language runtime that runs at a sample, in the kernel or in the agent.
//!
//! A runtime either has frames of its own on the native stack, and supplies the step through them,
//! or keeps them elsewhere, and lists them as [`InterpreterFrames`], to go among the native ones. Either
//! way a frame is the id of some code and an offset in it. The agent is told once of each id, and
//! reads the names from the process.
//!
//! In the kernel each runtime is a program of its own, called a stage.

pub mod hotspot;
mod interpreted;
pub mod python;

use bytemuck::{Pod, Zeroable};
pub use interpreted::InterpreterFrames;

use crate::frame::{CodeId, Frame, mix};
use crate::message::MAX_USER_FRAMES;
use crate::reason::{End, Truncation};
use crate::unwind::{Step, UnwindSource, UnwindState};

/// The stages, in the order in which they run. Those that list frames come before those that unwind.
pub const STAGES: [&str; 2] = ["python", "hotspot"];

/// Where the runtimes of one process keep things. One that it does not have is all zero.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Layouts {
    /// Random, so that the ids of its code are no other process's, but for those that it forks.
    pub salt: u64,
    pub python: python::Layout,
    pub hotspot: hotspot::Layout,
}

impl Layouts {
    /// Which of the [`STAGES`] a sample of the process needs.
    #[inline(always)]
    pub fn stages(&self) -> [bool; STAGES.len()] {
        [self.python.interpreters != 0, self.hotspot.len != 0]
    }

    /// Whether its native stack has frames that only a runtime can step through.
    #[inline(always)]
    pub fn has_generated_code(&self) -> bool {
        self.hotspot.len != 0
    }

    /// Whether [`list_interpreter_frames`] has an interpreter to look in.
    #[inline(always)]
    pub fn has_interpreter(&self) -> bool {
        self.python.interpreters != 0
    }
}

/// What the runtimes remember between samples, and work in.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Workspace {
    pub python: python::Cursor,
}

/// Values of [`CodeRef::kind`].
pub mod kind {
    pub const PYTHON: u64 = 1;
    pub const JAVA_METHOD: u64 = 2;
    pub const JAVA_BLOB: u64 = 3;
}

/// An object that describes some code, in the memory of a process.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct CodeRef {
    pub kind: u64,
    pub address: u64,
    /// Differs from that of any other object that was or will be at the address.
    pub hash: u64,
}

impl CodeRef {
    #[inline(always)]
    fn new(layouts: &Layouts, kind: u64, address: u64, stamp: u64) -> Self {
        Self { kind, address, hash: mix(mix(mix(layouts.salt, address), stamp), kind) }
    }

    #[inline(always)]
    pub fn id(&self) -> CodeId {
        CodeId::of(self.hash)
    }
}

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
    /// Calls `body` with 0, 1, … until it returns false or has run `limit` times.
    fn repeat(limit: u32, body: impl FnMut(u32) -> bool);

    /// A word of the stack, or 0 if it cannot be read.
    fn slot(&mut self, address: u64) -> u64 {
        self.word(address).unwrap_or(0)
    }

    /// Makes sure that the agent knows of some code.
    fn announce(&mut self, code: CodeRef);

    /// Adds the next frame towards the root. Returns false if the stack is full.
    fn push(&mut self, frame: Frame) -> bool;
}

/// Lists the frames that are not on the native stack. `thread_pointer` is that of the C library.
#[inline(always)]
pub fn list_interpreter_frames(
    layouts: &Layouts,
    workspace: &mut Workspace,
    thread_pointer: u64,
    interpreted: &mut InterpreterFrames,
    thread: &mut impl Thread,
) {
    python::list(layouts, &mut workspace.python, thread_pointer, interpreted, thread);
}

/// A number that changes before code that is running now can be replaced. Whoever finishes a stack
/// later can trust what is at an address only if it has not.
#[inline(always)]
pub fn epoch(layouts: &Layouts, memory: &mut impl Memory) -> u64 {
    layouts.hotspot.collections(memory)
}

/// Pushes the next native frame and those that it interprets. Returns how the stack ends, once it does.
#[inline(always)]
pub fn advance<T: Thread>(
    walk: &mut UnwindState,
    layouts: Option<&Layouts>,
    interpreted: &mut InterpreterFrames,
    thread: &mut T,
) -> Option<End> {
    let step = match layouts {
        Some(layouts) if layouts.hotspot.has_code_at(walk.address()) => {
            hotspot::step(walk, layouts, thread)
        }
        _ => walk.step(thread),
    };
    push_step(step, walk, interpreted, thread)
}

/// The rest of [`advance`], once the step is taken.
#[inline(always)]
pub fn push_step<T: Thread>(
    step: Step,
    walk: &UnwindState,
    interpreted: &mut InterpreterFrames,
    thread: &mut T,
) -> Option<End> {
    let (frame, end) = match step {
        Step::Frame(frame) => (frame, None),
        Step::Last(frame, end) => (frame, Some(end)),
        Step::Stop(end) => return Some(end),
    };
    if interpreted.is_next_below(walk.sp) {
        T::repeat(MAX_USER_FRAMES as u32, |_| {
            interpreted.take().is_none_or(|interpreter_frame| thread.push(interpreter_frame))
                && interpreted.is_next_below(walk.sp)
        });
    }
    if thread.push(frame) { end } else { Some(End::truncated(Truncation::TooDeep)) }
}

/// Given how the native frames end, returns how the stack does. An interpreter's frames are kept
/// even if the native ones break off.
#[inline(always)]
pub fn conclude<T: Thread>(end: End, interpreted: &mut InterpreterFrames, thread: &mut T) -> End {
    if end == End::DEFERRED {
        return end;
    }
    let unplaced = interpreted.remaining();
    T::repeat(unplaced, |_| {
        interpreted.take().is_none_or(|interpreter_frame| thread.push(interpreter_frame))
    });
    match end {
        End::COMPLETE if unplaced == 0 => interpreted.end,
        End::COMPLETE => End::truncated(Truncation::BadRuntimeFrame),
        _ => end,
    }
}

#[cfg(test)]
mod tests;
