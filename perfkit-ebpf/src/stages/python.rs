//! Lists a CPython thread's frames, which the walk then puts among the native ones.

use perfkit_common::message::flag;
use perfkit_common::runtimes::{Layouts, python};

use crate::kernel::{self, Lookup, field, read};
use crate::maps::WORKSPACE;
use crate::scratch::Scratch;
use crate::unwind::{CurrentTask, Unwinder};

super::stage!(list: python_event, python_trace, python_wait);

#[inline(always)]
fn list(layouts: &Layouts, Scratch { unwinder, state, stack, .. }: &mut Scratch) {
    let Unwinder { task, interpreted, .. } = unwinder;
    stack.head.flags |= flag::INTERPRETER_LISTED;
    if let Some(workspace) = WORKSPACE.find(&0)
        && let Some(mut task) = CurrentTask::new(task, &mut state.mapping, stack)
    {
        let thread_pointer = read(field!(kernel::current_task(), task_thread_pointer));
        python::list(layouts, &mut workspace.python, thread_pointer, interpreted, &mut task);
    }
}
