//! Samples the time that threads spend off the CPU.
//!
//! A switch only notes times. The length of a wait is known when its thread is switched in, but the
//! thread's memory cannot be read until the switch is over. So a wait that completes a period
//! raises an interrupt on its own CPU, which arrives as soon as the switch ends, while the thread's
//! stack is still that of the wait.

use aya_ebpf::EbpfContext;
use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::{btf_map, btf_tracepoint, raw_tracepoint};
use aya_ebpf::programs::{BtfTracePointContext, RawTracePointContext};
use perfkit_common::frame::mix;
use perfkit_common::message::Subject;
use perfkit_common::reason::Loss;
use perfkit_common::wait::{Wait, Waited, state};

use crate::counters;
use crate::kernel::tasks::{TaskStorage, Typed};
use crate::kernel::{self, Lookup, config};
use crate::stages::WAIT_STAGES;
use crate::take::{Due, Origin};
use crate::{follow, interrupt, take, task, throttle};

const TASK_UNINTERRUPTIBLE: u32 = 2;
const TASK_DEAD: u32 = 0x80;
const TASK_NOLOAD: u32 = 0x400;

#[btf_map]
pub static WAITS: TaskStorage<Wait> = TaskStorage::new();

#[btf_map]
static OWED: PerCpuArray<Owed, 1> = PerCpuArray::new();

/// A wait that has ended, and whose stack is still to be taken.
#[repr(C)]
struct Owed {
    /// 0 if there is none.
    task: u64,
    state: u64,
    has_waker: u64,
    waited: Waited,
}

/// Starts a wait in a state of the kernel's. A dead thread does not wait.
#[inline(always)]
pub fn begin(wait: &mut Wait, task: Typed, now: u64, kernel_state: u32) {
    if wait.state == 0 {
        // A random start gives a thread that waits for less than a period its fair chance.
        let head_start = mix(config!(seed), now).checked_rem(config!(wait_period));
        wait.carried = [head_start.unwrap_or(0); 4];
    }
    let is_loading = kernel_state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD) == TASK_UNINTERRUPTIBLE;
    wait.state = if is_loading { state::UNINTERRUPTIBLE } else { state::SLEEPING }.into();
    wait.woken = if kernel_state == 0 { now } else { 0 };
    wait.since = if kernel_state & TASK_DEAD == 0 { now } else { 0 };
    (wait.queue, wait.has_waker) = (0, 0);
    if kernel_state == 0 {
        throttle::begin(wait, task);
    }
}

#[btf_tracepoint(function = "sched_switch")]
pub fn wait_switch(context: BtfTracePointContext) -> u32 {
    let now = kernel::now();
    // The idle task has the ids 0.
    if kernel::current_ids() != 0
        && let Some(wait) = WAITS.get_or_create(context.arg(1))
    {
        if wait.since != 0 {
            count_unseen(wait, now);
        }
        let preempted = context.arg::<u64>(0) as u8 != 0;
        begin(wait, Typed::argument(&context, 1), now, if preempted { 0 } else { context.arg(3) });
    }
    let next: u64 = context.arg(2);
    let Some(wait) = WAITS.get(next).filter(|wait| wait.since != 0) else { return 0 };
    let counters = counters::of_waits(kernel::cpu());
    let Some(counters) = counters else { return 0 };
    let waited =
        wait.settle(now, throttle::elapsed(wait, now), counters.window, config!(wait_period));
    wait.since = 0;
    if waited.samples() != 0
        && let next = kernel::tasks::address(next)
        && follow::is_target(next, task::ids_of(next))
        && let Some(owed) = OWED.find(&0)
    {
        if owed.task != 0 {
            counters.lost[Loss::Missed as usize] += owed.waited.samples();
        }
        *owed = Owed { task: next, state: wait.state, has_waker: wait.has_waker, waited };
        interrupt::raise(context.as_ptr());
    }
    0
}

/// Some kernels do not trace every switch. A wait whose end went unseen has no stack, and
/// counts as lost up to its wake-up or, if that went unseen too, up to now.
#[inline(always)]
fn count_unseen(wait: &mut Wait, now: u64) {
    if let Some(counters) = counters::of_waits(kernel::cpu())
        && follow::is_target(kernel::current_task(), task::current())
    {
        let waited = wait.settle(now, 0, counters.window, config!(wait_period));
        counters.lost[Loss::Missed as usize] += waited.blocked;
    }
}

#[btf_tracepoint(function = "sched_wakeup")]
pub fn wait_wakeup(context: BtfTracePointContext) -> u32 {
    if let Some(wait) = WAITS.get(context.arg(0))
        && wait.since != 0
        && wait.queue == 0
    {
        if wait.woken == 0 {
            wait.woken = kernel::now();
        }
        throttle::begin(wait, Typed::argument(&context, 0));
    }
    0
}

#[btf_tracepoint(function = "sched_wakeup_new")]
pub fn wait_birth(context: BtfTracePointContext) -> u32 {
    if let Some(wait) = WAITS.get_or_create(context.arg(0)) {
        begin(wait, Typed::argument(&context, 0), kernel::now(), 0);
    }
    0
}

/// Runs at that interrupt, or at any that comes first.
#[raw_tracepoint]
pub fn wait_sample(context: RawTracePointContext) -> u32 {
    let Some(owed) = OWED.find(&0).filter(|owed| owed.task == kernel::current_task()) else {
        return 0;
    };
    owed.task = 0;
    let due = Due { event: config!(wait_event) as u16, samples: owed.waited.samples() };
    take::sample(context.as_ptr(), &WAIT_STAGES, Origin::Kernel, task::current(), due, |sample| {
        sample.header.time = kernel::now();
        sample.period = config!(wait_period);
        sample.key.state = owed.state as u16;
        sample.waited = owed.waited;
        if owed.has_waker != 0 {
            sample.subject.kind = Subject::WOKEN;
        }
    });
    0
}
