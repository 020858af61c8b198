//! Unwinds the whole stack of a thread of Node.js, since native and V8's frames take turns there.

use perfkit_common::message::flag;
use perfkit_common::reason::End;
use perfkit_common::runtimes::{Layouts, Workspace, v8};

use crate::kernel::read_volatile;
use crate::scratch::Scratch;
use crate::unwind::CurrentTask;

super::stage!(unwind: v8_event, v8_trace, v8_wait);

#[inline(always)]
fn unwind(layouts: &Layouts, workspace: &mut Workspace, scratch: &mut Scratch) {
    let Scratch { unwinder, state, stack, .. } = scratch;
    stack.head.flags |= flag::V8_STEPPED;
    workspace.v8.begin();
    unwinder.run(
        state,
        stack,
        #[inline(always)]
        |walk, task| v8::step(walk, layouts, &mut workspace.v8, task),
    );
    if read_volatile(&stack.head.end) == End::DEFERRED {
        note_functions(layouts, workspace, scratch);
    }
}

/// A function of its own, so that its stack is not in use during the walk.
#[inline(never)]
fn note_functions(layouts: &Layouts, workspace: &mut Workspace, scratch: &mut Scratch) {
    let Scratch { unwinder, state, stack, .. } = scratch;
    if let Some(mut task) = CurrentTask::new(&mut unwinder.task, &mut state.mapping, stack) {
        let notes = &mut unwinder.interpreted;
        v8::note_functions(&state.walk, &layouts.v8, &mut workspace.v8, notes, &mut task);
    }
}
