//! Runs the unwinder against the current task.

use perfkit_common::frame::{Frame, mix};
use perfkit_common::maps::Mapping;
use perfkit_common::message::{MAX_FRAMES, MAX_USER_FRAMES, Stack, Unfinished};
use perfkit_common::reason::{End, Truncation};
use perfkit_common::unwind::{Machine, Rule, Step};

use crate::kernel::{fresh, read_user, repeat};
use crate::mapping::AddressSpace;
use crate::rules::{RuleCache, Search};

/// One read of the stack serves several frames. A block never crosses a page.
const BLOCK_BYTES: u64 = 512;

pub struct Unwinder {
    pub space: AddressSpace,
    search: Search,
    block_address: u64,
    block: [u64; BLOCK_BYTES as usize / 8],
}

struct CurrentTask<'a> {
    unwinder: &'a mut Unwinder,
    rules: &'a mut RuleCache,
    mapping: &'a mut Mapping,
}

impl Machine for CurrentTask<'_> {
    #[inline(always)]
    fn code(&mut self, address: u64) -> Result<(Frame, Rule), End> {
        let frame = self.unwinder.space.frame(address, self.mapping)?;
        if !frame.in_file() {
            return Ok((frame, Rule::GUESS));
        }
        let rule = self.rules.get(frame, &mut self.unwinder.search);
        Ok((frame, rule.ok_or(End::DEFERRED)?))
    }

    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        let Unwinder { block_address, block, .. } = self.unwinder;
        let start = address & !(BLOCK_BYTES - 8);
        if start != *block_address {
            if !start.is_multiple_of(8) || !read_user(block, start) {
                *block_address = u64::MAX;
                return None;
            }
            *block_address = start;
        }
        Some(block[(address % BLOCK_BYTES / 8) as usize])
    }

    #[inline(always)]
    fn code_before(&mut self, address: u64) -> Option<u64> {
        let mut code = 0;
        read_user(&mut code, address.wrapping_sub(8)).then_some(code)
    }
}

/// Adds a frame to a stack and, unless it is the leaf, to its hash.
#[inline(always)]
pub fn push(stack: &mut Stack, frame: Frame) {
    let len = fresh(&stack.head.len) as usize;
    if len < MAX_FRAMES {
        stack.frames[len] = frame;
        stack.head.len = len as u32 + 1;
        if len != 0 {
            stack.head.hash = mix(stack.head.hash, frame.0);
        }
    }
}

impl Unwinder {
    /// Adds the user frames to `stack`, and sets how it ends.
    #[inline(always)]
    pub fn run(&mut self, state: &mut Unfinished, rules: &mut RuleCache, stack: &mut Stack) {
        self.block_address = u64::MAX;
        stack.head.end = End::truncated(Truncation::TooDeep);
        repeat(MAX_USER_FRAMES as u32, |_| {
            let mut task = CurrentTask { unwinder: self, rules, mapping: &mut state.mapping };
            match state.walk.step(&mut task) {
                Step::Frame(frame) => {
                    push(stack, frame);
                    return true;
                }
                Step::Last(frame, end) => {
                    push(stack, frame);
                    stack.head.end = end;
                }
                Step::Stop(end) => stack.head.end = end,
            }
            false
        });
    }
}
