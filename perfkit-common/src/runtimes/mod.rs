//! The part of each language runtime that runs at a sample, in the kernel or in the agent.
//!
//! A runtime either has frames of its own on the native stack, and supplies the step through them,
//! or keeps them elsewhere, and lists them as [`InterpreterFrames`], to go among the native ones. Either
//! way a frame is the id of some code and an offset in it. The agent is told once of each id, and
//! reads the names from the process.
//!
//! In the kernel each runtime is a program of its own, called a stage.

mod code;
pub mod go;
pub mod hotspot;
mod interpreted;
mod layouts;
pub mod python;
mod thread;
pub mod v8;

use bytemuck::{Pod, Zeroable};
pub use code::{CodeRef, kind};
pub use interpreted::{Evaluator, InterpreterFrames};
pub use layouts::{Layouts, STAGES};
pub use thread::{Memory, Thread};

use crate::arch::Architecture;
use crate::frame::Frame;
use crate::message::MAX_USER_FRAMES;
use crate::reason::{End, Truncation};
use crate::unwind::{Step, UnwindState};

/// What the runtimes remember between samples, and work in.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Workspace {
    pub python: python::Cursor,
    pub hotspot: hotspot::Cursor,
    pub v8: v8::Cursor,
    pub go: go::Cursor,
}

/// Lists the frames that are not on the native stack, for a thread that is not running.
#[inline(always)]
pub fn list_interpreter_frames(
    layouts: &Layouts,
    workspace: &mut Workspace,
    thread_pointer: u64,
    interpreted: &mut InterpreterFrames,
    thread: &mut impl Thread,
) {
    let sampled = python::Sampled { thread_pointer, main_sp: 0 };
    python::list(layouts, &mut workspace.python, sampled, interpreted, thread);
}

/// A number that changes before code that is running now can be replaced. Whoever finishes a stack
/// later can trust what is at an address only if it has not.
#[inline(always)]
pub fn epoch(layouts: &Layouts, memory: &mut impl Memory) -> u64 {
    if layouts.hotspot.len == 0 { 0 } else { layouts.hotspot.collections(memory) }
}

/// Pushes the next native frame and those that it interprets. Returns how the stack ends, once it does.
#[inline(always)]
pub fn advance<T: Thread>(
    architecture: Architecture,
    walk: &mut UnwindState,
    layouts: Option<&Layouts>,
    workspace: &mut Workspace,
    interpreted: &mut InterpreterFrames,
    thread: &mut T,
) -> Option<End> {
    interpreted.meet(walk.address());
    let step = match layouts {
        Some(layouts) if layouts.hotspot.has_code_at(walk.address()) => {
            hotspot::step(walk, layouts, &mut workspace.hotspot, thread)
        }
        Some(layouts) if layouts.has_v8() => v8::step(walk, layouts, &mut workspace.v8, thread),
        _ => walk.step(architecture, thread),
    };
    let (frame, end) = match step {
        Step::Frame(frame) => (frame, None),
        Step::Last(frame, end) => (frame, Some(end)),
        Step::Stop(end) => return Some(end),
        Step::Skip => return None,
    };
    if push_frame(frame, walk, interpreted, thread) {
        end
    } else {
        Some(End::truncated(Truncation::TooDeep))
    }
}

/// Pushes the frame that a step has left, after those that it interprets. Returns false if the stack is full.
#[inline(always)]
pub fn push_frame<T: Thread>(
    frame: Frame,
    walk: &UnwindState,
    interpreted: &mut InterpreterFrames,
    thread: &mut T,
) -> bool {
    if interpreted.starts_run(walk.sp) {
        T::repeat(MAX_USER_FRAMES as u32, |_| {
            interpreted.take().is_none_or(|interpreter_frame| thread.push(interpreter_frame))
                && interpreted.is_next_below(walk.sp)
        });
    }
    thread.push(frame)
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
