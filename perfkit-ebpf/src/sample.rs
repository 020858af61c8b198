//! The program that runs at each overflow of the sampling event.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use aya_log_ebpf::debug;
use perfkit_common::frame::{Frame, mix};
use perfkit_common::maps::CpuCounters;
use perfkit_common::message::{MAX_KERNEL_FRAMES, Stack, Unfinished};
use perfkit_common::reason::{End, Loss, Truncation};

use crate::copy::Copier;
use crate::kernel::{self, Lookup, config, field, read, repeat};
use crate::maps::{COUNTERS, RULES, SCRATCH};
use crate::registers_x86_64::{self as registers, Registers};
use crate::task::{self, Ids};
use crate::unwind::{self, Unwinder};
use crate::{deliver, follow};

const PF_KTHREAD: u32 = 0x0020_0000;
/// An idle CPU has no scheduler ticks, so the kernel throttles its clock sooner or later. The first
/// tick after it wakes ends that, so a target loses no more than these nanoseconds (at `HZ=250`).
const SCHEDULER_TICK: u64 = 4_000_000;

/// One CPU's working memory. The kernel never nests two runs of this program on a CPU.
pub struct Scratch {
    state: Unfinished,
    registers: Registers,
    copier: Copier,
    unwinder: Unwinder,
    stack: Stack,
}

/// Returns 0, so that the kernel writes no sample of its own.
#[perf_event]
pub fn sample(context: PerfEventContext) -> u32 {
    let cpu = kernel::cpu();
    let (Some(scratch), Some(counters)) = (SCRATCH.find(&0), COUNTERS.find(&cpu)) else { return 0 };
    let time = kernel::now();
    let ids = task::current();
    let wanted = follow::is_target(ids) && (config!(keep_idle) != 0 || !is_idle(&context, ids));
    count_run(counters, time, wanted);
    if !wanted {
        return 0;
    }
    let Some(ids) = ids else {
        counters.lost[Loss::OtherNamespace as usize] += 1;
        return 0;
    };
    let sample = &mut scratch.state.sample;
    sample.header.cpu = cpu;
    sample.header.time = time;
    sample.period = registers::period(&context);
    sample.key.pid = ids.pid;
    sample.key.tid = ids.tid;
    if let Err(loss) = take(&context, scratch) {
        counters.lost[loss as usize] += 1;
    }
    if scratch.stack.head.end == End::DEFERRED && config!(always_copy) == 0 {
        let (tid, address) = (scratch.state.sample.key.tid, scratch.state.walk.ip);
        debug!(&context, "thread {}: no table yet for {:x}", tid, address);
    }
    0
}

/// The idle task is at work only in an interrupt or softirq, and those have a stack of their own.
#[inline(always)]
fn is_idle(context: &PerfEventContext, ids: Option<Ids>) -> bool {
    ids.is_some_and(|ids| ids.tid == 0) && {
        let bottom: u64 = read(field!(kernel::current_task(), task_stack));
        (bottom..=kernel::entry_registers()).contains(&registers::stack_pointer(context))
    }
}

/// Counts the ticks of a clock that were skipped since the last run. Those between two runs that
/// both met no target were nobody's samples.
#[inline(always)]
fn count_run(counters: &mut CpuCounters, time: u64, wanted: bool) {
    counters.runs += 1;
    let Some(period) = core::num::NonZero::new(config!(clock_period)) else { return };
    if counters.next_tick == 0 || time < counters.next_tick {
        counters.next_tick = time;
    }
    let skipped = (time - counters.next_tick) / period;
    counters.next_tick += (skipped + 1) * period.get();
    counters.skipped += skipped;
    if counters.was_wanted != 0 {
        counters.missed += skipped;
    } else if wanted {
        counters.missed += skipped.min(SCHEDULER_TICK / period + 1);
    }
    counters.was_wanted = wanted.into();
}

#[inline(always)]
fn take(context: &PerfEventContext, scratch: &mut Scratch) -> Result<(), Loss> {
    let Scratch { state, stack, unwinder, copier, registers, .. } = scratch;
    let task = kernel::current_task();
    let key = &mut state.sample.key;
    let leader: u64 = read(field!(task, task_leader));
    key.started = read(field!(leader, task_start_time));
    if key.tid == 0 {
        // Each CPU has an idle task of its own, and all have the same ids.
        key.started = state.sample.header.cpu.into();
    }
    key.execs = read(field!(task, task_exec_id));
    key.cgroup = kernel::current_cgroup();
    kernel::current_comm(&mut key.comm);
    kernel::read_into(&mut key.process, field!(leader, task_comm));

    stack.head.len = 0;
    stack.head.hash = config!(seed);
    stack.head.end = End::COMPLETE;
    stack.frames[0] = Frame(0);
    let mm: u64 = read(field!(task, task_mm));
    let is_64_bit = if registers::in_user_mode(context) {
        registers::start_at_event(&mut state.walk, context)
    } else {
        add_kernel_frames(context, stack);
        let is_64_bit = registers::start_at_kernel_entry(&mut state.walk, registers);
        if !has_user_part(task, mm, state.walk.ip) {
            return deliver::finished(&mut state.sample, stack);
        }
        is_64_bit
    };

    unwinder.space.enter(mm, &state.sample);
    if !is_64_bit {
        stack.head.end = End::truncated(Truncation::Compat);
    } else if config!(always_copy) != 0 {
        stack.head.end = End::DEFERRED;
    } else if let Some(rules) = RULES.find(&0) {
        unwinder.run(state, rules, stack);
    }
    if stack.head.end == End::DEFERRED {
        copier.send(state, &mut unwinder.space);
        // The agent needs this mapping, and the walk may have looked up another one since.
        unwinder.space.forget();
        let _ = unwinder.space.frame(state.walk.address(), &mut state.mapping);
        return deliver::unfinished(state, stack);
    }
    if stack.head.len == 0 || !is_64_bit {
        unwind::push(stack, Frame::address(state.walk.ip));
    }
    deliver::finished(&mut state.sample, stack)
}

#[inline(always)]
fn add_kernel_frames(context: &PerfEventContext, stack: &mut Stack) {
    stack.head.len = kernel::kernel_stack::<MAX_KERNEL_FRAMES>(context.as_ptr(), &mut stack.frames);
    repeat(stack.head.len.saturating_sub(1), |index| {
        stack.head.hash = mix(stack.head.hash, stack.frames[(index as usize + 1) % 128].0);
        true
    });
}

/// Not so for a kernel thread, a task that has given up its memory at exit, an io_uring worker
/// (whose `ip` is 0), or an exec that has dropped the old program and not yet loaded the new one.
#[inline(always)]
fn has_user_part(task: u64, mm: u64, ip: u64) -> bool {
    read::<u32>(field!(task, task_flags)) & PF_KTHREAD == 0
        && ip != 0
        && read::<u64>(field!(mm, mm_end_code)) != 0
}
