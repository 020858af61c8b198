//! What the stages of runtimes are made of.

use perfkit_common::arch::NATIVE;
use perfkit_common::message::{Unfinished, flag};
use perfkit_common::runtimes::{Layouts, Runtime, Sampled};

use crate::kernel::{self, field, read};
use crate::scratch::Scratch;
use crate::unwind::{CurrentTask, Unwinder};

#[inline(always)]
pub fn sampled(Unfinished { sample, walk, .. }: &Unfinished) -> Sampled {
    let is_main = sample.key.pid == sample.key.tid;
    Sampled {
        thread_pointer: read(field!(kernel::current_task(), task_thread_pointer)),
        main_sp: if NATIVE.sets_own_thread_pointer() && is_main { walk.sp } else { 0 },
    }
}

/// Lists an interpreter's frames, which the walk then puts among the native ones. A function of its
/// own, so that its stack is not in use during the walk.
#[inline(never)]
pub fn list<R: Runtime>(layouts: &Layouts, cursor: &mut R::Cursor, scratch: &mut Scratch) {
    let Scratch { unwinder: Unwinder { task, interpreted, .. }, state, stack, .. } = scratch;
    let sampled = sampled(state);
    if let Some(mut task) = CurrentTask::new(task, &mut state.mapping, stack)
        && R::list(layouts, cursor, sampled, &state.walk, interpreted, &mut task)
    {
        stack.head.flags |= flag::INTERPRETER_LISTED;
    }
}

/// Unwinds the whole stack, since native and generated frames take turns there.
#[inline(always)]
pub fn unwind<R: Runtime>(layouts: &Layouts, cursor: &mut R::Cursor, scratch: &mut Scratch) {
    let Scratch { unwinder, state, stack, .. } = scratch;
    stack.head.flags |= flag::RUNTIME_STEPPED;
    R::begin(cursor);
    unwinder.run(
        state,
        stack,
        #[inline(always)]
        |walk, task| R::step(walk, layouts, cursor, task),
    );
}
