//! The part of each language runtime that runs at a sample, in the kernel or in the agent.
//!
//! A runtime either has frames of its own on the native stack, and supplies the step through them,
//! or keeps them elsewhere, and lists them as [`InterpreterFrames`], to go among the native ones. Either
//! way a frame is the id of some code and an offset in it. The agent is told once of each id, and
//! reads the names from the process.
//!
//! In the kernel each runtime is a program of its own, called a stage.

mod code;
mod dispatch;
pub mod dotnet;
mod extent;
pub mod go;
pub mod hotspot;
mod interpreted;
mod layouts;
pub mod php;
pub mod python;
pub mod ruby;
mod runtime;
mod scan;
mod thread;
mod thread_local;
pub mod v8;

pub use code::{CodeRef, MAX_TEXT, kind};
pub use dispatch::Workspace;
pub use extent::Extent;
pub use interpreted::{Evaluator, InterpreterFrames};
pub use layouts::{Layouts, STAGES};
pub use runtime::{Runtime, Sampled};
pub use thread::{Memory, Thread};

use crate::arch::Architecture;
use crate::frame::Frame;
use crate::message::MAX_USER_FRAMES;
use crate::reason::{End, Truncation};
use crate::unwind::{Step, UnwindState};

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
    let step = layouts.and_then(|layouts| layouts.step(walk, workspace, thread));
    let step = step.unwrap_or_else(|| walk.step(architecture, thread));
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
    let is_early = end == End::COMPLETE && interpreted.has_early_run();
    let unplaced = interpreted.remaining();
    T::repeat(unplaced, |_| {
        interpreted.take().is_none_or(|interpreter_frame| thread.push(interpreter_frame))
    });
    match end {
        _ if is_early && !thread.push(Frame::EARLY_RUN) => End::truncated(Truncation::TooDeep),
        End::COMPLETE if unplaced == 0 || is_early => interpreted.end,
        End::COMPLETE => End::truncated(Truncation::BadRuntimeFrame),
        _ => end,
    }
}

#[cfg(test)]
mod tests;
