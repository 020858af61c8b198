//! Adds a goroutine's labels to its stack.

use perfkit_common::runtimes::{Layouts, Workspace, go};

use crate::kernel::{self, field, read};
use crate::scratch::Scratch;
use crate::unwind::CurrentTask;

super::stage!(label: go_event, go_trace, go_wait);

#[inline(always)]
fn label(layouts: &Layouts, workspace: &mut Workspace, scratch: &mut Scratch) {
    let Scratch { unwinder, state, stack, .. } = scratch;
    let thread_pointer = read(field!(kernel::current_task(), task_thread_pointer));
    let sampled = go::Sampled::new(&state.walk, thread_pointer);
    if let Some(mut task) = CurrentTask::new(&mut unwinder.task, &mut state.mapping, stack) {
        go::labels(&layouts.go, &mut workspace.go, sampled, &mut task, CurrentTask::push_label);
    }
}
