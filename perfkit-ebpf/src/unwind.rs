//! Runs the unwinder against the current task.

use perfkit_common::frame::{Frame, mix};
use perfkit_common::maps::Mapping;
use perfkit_common::message::{MAX_FRAMES, MAX_USER_FRAMES, Notification, Stack, Unfinished};
use perfkit_common::reason::{End, Truncation};
use perfkit_common::runtimes::{self, CodeRef, InterpreterFrames, Memory, STAGES, Thread};
use perfkit_common::unwind::{Rule, Step, UnwindSource, UnwindState};

use crate::block::Block;
use crate::kernel::{self, Lookup, config, read_user, read_volatile, repeat};
use crate::mapping::AddressSpace;
use crate::maps::RUNTIMES;
use crate::notification;
use crate::rules::{RULES, RuleCache, Search};

#[repr(C)]
pub struct Unwinder {
    pub interpreted: InterpreterFrames,
    /// Those of [`STAGES`] that this sample needs.
    pub stages: [bool; STAGES.len()],
    /// One of them then unwinds the stack, in place of the sampling program.
    pub has_generated_code: bool,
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

pub struct CurrentTask<'a> {
    state: &'a mut TaskState,
    rules: &'a mut RuleCache,
    mapping: &'a mut Mapping,
    stack: &'a mut Stack,
}

impl<'a> CurrentTask<'a> {
    #[inline(always)]
    pub fn new(
        state: &'a mut TaskState,
        mapping: &'a mut Mapping,
        stack: &'a mut Stack,
    ) -> Option<Self> {
        Some(Self { state, rules: RULES.find(&0)?, mapping, stack })
    }
}

struct CurrentMemory;

impl Memory for CurrentMemory {
    #[inline(always)]
    fn peek(&mut self, address: u64) -> u64 {
        kernel::peek(address)
    }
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

    #[inline(always)]
    fn address_mask(&self) -> u64 {
        config!(address_mask)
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

impl Unwinder {
    /// Readies the walk, and finds the stages that it needs. Unless something then unwinds the
    /// stack, that is left to the agent.
    #[inline(always)]
    pub fn begin(&mut self, state: &mut Unfinished, stack: &mut Stack) {
        self.task.block.clear();
        self.task.room = MAX_USER_FRAMES as u64;
        self.interpreted.clear();
        stack.head.end = End::DEFERRED;
        (state.epoch, self.stages, self.has_generated_code) = (0, [false; _], false);
        if let Some(layouts) = RUNTIMES.find(&state.sample.key.pid) {
            (self.stages, self.has_generated_code) =
                (layouts.stages(), layouts.has_generated_code());
            state.epoch = runtimes::epoch(layouts, &mut CurrentMemory);
        }
    }

    /// Adds the user frames to `stack`, by calling `step` for each, and sets how it ends.
    #[inline(always)]
    pub fn run(
        &mut self,
        state: &mut Unfinished,
        stack: &mut Stack,
        step: impl Fn(&mut UnwindState, &mut CurrentTask) -> Step,
    ) {
        let Self { task, interpreted, .. } = self;
        let Unfinished { walk, mapping, .. } = state;
        if config!(always_copy) != 0 {
            return;
        }
        let Some(mut task) = CurrentTask::new(task, mapping, stack) else { return };
        task.stack.head.end = End::truncated(Truncation::TooDeep);
        repeat(MAX_USER_FRAMES as u32, |_| {
            let step = step(walk, &mut task);
            let Some(end) = runtimes::push_step(step, walk, interpreted, &mut task) else {
                return true;
            };
            task.stack.head.end = end;
            false
        });
        task.stack.head.end =
            runtimes::conclude(read_volatile(&task.stack.head.end), interpreted, &mut task);
    }
}
