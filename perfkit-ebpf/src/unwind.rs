//! Runs the unwinder against the current task.

use perfkit_common::frame::{Frame, mix};
use perfkit_common::maps::Mapping;
use perfkit_common::message::{MAX_FRAMES, MAX_USER_FRAMES, Notification, Stack, Unfinished, flag};
use perfkit_common::reason::{End, Truncation};
use perfkit_common::runtimes::{self, CodeRef, InterpreterFrames, Layouts, Memory, Thread};
use perfkit_common::unwind::{Rule, UnwindSource};

use crate::block::Block;
use crate::kernel::{self, Lookup, config, field, read, read_user, read_volatile, repeat};
use crate::mapping::AddressSpace;
use crate::maps::{RUNTIMES, WORKSPACE};
use crate::notification;
use crate::rules::{RuleCache, Search};

#[repr(C)]
pub struct Unwinder {
    pub interpreted: InterpreterFrames,
    pub task: TaskState,
}

#[repr(C)]
pub struct TaskState {
    pub space: AddressSpace,
    search: Search,
    pub notification: Notification,
    /// For user frames.
    room: u64,
    block: Block,
}

struct CurrentTask<'a> {
    state: &'a mut TaskState,
    rules: &'a mut RuleCache,
    mapping: &'a mut Mapping,
    stack: &'a mut Stack,
}

impl UnwindSource for CurrentTask<'_> {
    #[inline(always)]
    fn code(&mut self, address: u64) -> Result<(Frame, Rule), End> {
        let frame = self.state.space.frame(address, self.mapping)?;
        if !frame.in_file() {
            return Ok((frame, Rule::GUESS));
        }
        let rule = self.rules.get(frame, &mut self.state.search);
        Ok((frame, rule.ok_or(End::DEFERRED)?))
    }

    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        self.state.block.word(address)
    }

    #[inline(always)]
    fn code_before(&mut self, address: u64) -> Option<u64> {
        let mut code = 0;
        read_user(&mut code, address.wrapping_sub(8)).then_some(code)
    }
}

impl Memory for CurrentTask<'_> {
    #[inline(always)]
    fn peek(&mut self, address: u64) -> u64 {
        kernel::peek(address)
    }
}

impl Thread for CurrentTask<'_> {
    #[inline(always)]
    fn repeat(limit: u32, body: impl FnMut(u32) -> bool) {
        repeat(limit, body);
    }

    /// Without the block, there is much less for the verifier to follow.
    #[inline(always)]
    fn slot(&mut self, address: u64) -> u64 {
        kernel::peek(address)
    }

    #[inline(always)]
    fn announce(&mut self, code: CodeRef) {
        self.state.notification.code = code;
        notification::report_once(&self.state.notification);
    }

    #[inline(always)]
    fn push(&mut self, frame: Frame) -> bool {
        if self.state.room == 0 {
            return false;
        }
        self.state.room -= 1;
        push(self.stack, frame);
        true
    }
}

/// Adds a frame to a stack and, unless it is the leaf, to its hash.
#[inline(always)]
pub fn push(stack: &mut Stack, frame: Frame) {
    let len = read_volatile(&stack.head.len) as usize;
    if len < MAX_FRAMES {
        stack.frames[len] = frame;
        stack.head.len = len as u32 + 1;
        if len != 0 {
            stack.head.hash = mix(stack.head.hash, frame.0);
        }
    }
}

/// A function of its own, since the frames of a program's deepest call must fit in 512 bytes.
#[inline(never)]
fn list_interpreter_frames(
    layouts: &Layouts,
    interpreted: &mut InterpreterFrames,
    task: &mut CurrentTask,
) {
    if let Some(workspace) = WORKSPACE.find(&0) {
        let thread_pointer = read(field!(kernel::current_task(), task_thread_pointer));
        runtimes::list_interpreter_frames(layouts, workspace, thread_pointer, interpreted, task);
    }
}

impl Unwinder {
    /// Adds the user frames to `stack`, and sets how it ends.
    #[inline(always)]
    pub fn run(&mut self, state: &mut Unfinished, rules: &mut RuleCache, stack: &mut Stack) {
        let Self { task, interpreted } = self;
        let Unfinished { sample, walk, mapping, epoch, .. } = state;
        task.block.clear();
        task.room = MAX_USER_FRAMES as u64;
        interpreted.clear();
        let mut task = CurrentTask { state: task, rules, mapping, stack };
        let layouts = RUNTIMES.find(&sample.key.pid).map(|layouts| &*layouts);
        *epoch = 0;
        if let Some(layouts) = layouts {
            *epoch = runtimes::epoch(layouts, &mut task);
            task.stack.head.flags |=
                u64::from(layouts.has_interpreter()) * flag::INTERPRETER_LISTED;
            list_interpreter_frames(layouts, interpreted, &mut task);
        }
        if config!(always_copy) != 0 {
            task.stack.head.end = End::DEFERRED;
            return;
        }
        task.stack.head.end = End::truncated(Truncation::TooDeep);
        repeat(MAX_USER_FRAMES as u32, |_| {
            let Some(end) = runtimes::advance(walk, layouts, interpreted, &mut task) else {
                return true;
            };
            task.stack.head.end = end;
            false
        });
        task.stack.head.end =
            runtimes::conclude(read_volatile(&task.stack.head.end), interpreted, &mut task);
    }
}
