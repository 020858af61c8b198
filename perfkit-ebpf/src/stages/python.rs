//! Lists a CPython thread's frames, which the walk then puts among the native ones.

use perfkit_common::arch::NATIVE;
use perfkit_common::message::flag;
use perfkit_common::runtimes::{Layouts, Workspace, python};

use crate::kernel::{self, field, read};
use crate::scratch::Scratch;
use crate::unwind::{CurrentTask, Unwinder};

super::stage!(list: python_event, python_trace, python_wait);

#[inline(always)]
fn list(
    layouts: &Layouts,
    workspace: &mut Workspace,
    Scratch { unwinder, state, stack, .. }: &mut Scratch,
) {
    let Unwinder { task, interpreted, .. } = unwinder;
    let is_main = state.sample.key.pid == state.sample.key.tid;
    let main_sp = if NATIVE.sets_own_thread_pointer() && is_main { state.walk.sp } else { 0 };
    stack.head.flags |= flag::INTERPRETER_LISTED;
    if let Some(mut task) = CurrentTask::new(task, &mut state.mapping, stack) {
        let thread_pointer = read(field!(kernel::current_task(), task_thread_pointer));
        let sampled = python::Sampled { thread_pointer, main_sp };
        python::list(layouts, &mut workspace.python, sampled, interpreted, &mut task);
    }
}
