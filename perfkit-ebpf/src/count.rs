//! Counts events for many cgroups with one event for each CPU: whenever a CPU passes to another
//! chosen cgroup, what its events have gained goes to the one that it leaves.
//!
//! Only the nearest chosen ancestor is credited here. The agent adds that to the outer ones.
//!
//! Some kernels do not trace the switches away from certain tasks. So a turn also ends at the first
//! switch of each tick, and a task that turns out to have been running gets all of the turn. That began
//! at most a tick before the untraced task came on.

use aya_ebpf::btf_maps::{Array, ArrayOfMaps, HashMap, PerCpuArray, PerfEventArray};
use aya_ebpf::macros::{btf_map, raw_tracepoint};
use aya_ebpf::programs::RawTracePointContext;
use perfkit_common::count::{MAX_EVENTS, NO_SLOT, Total};

use crate::cgroup;
use crate::kernel::{self, COUNT_CONFIG, Lookup, field, read, read_volatile, repeat};
use crate::maps::SHARED;

/// Holds the agent's array of events, since Aya would cut that to one entry for each CPU.
#[btf_map]
static EVENTS: ArrayOfMaps<PerfEventArray, 1> = ArrayOfMaps::new();

/// The slot of each chosen cgroup, by id. The agent sizes it.
#[btf_map]
static SLOTS: HashMap<u64, u32, 1> = HashMap::new();

/// The agent sizes it.
#[btf_map]
static TOTALS: Array<Total, 1, SHARED> = Array::new();

#[btf_map]
static TURN: PerCpuArray<Turn, 1> = PerCpuArray::new();

/// Whose turn it is on a CPU. The programs never interrupt one another.
#[repr(C)]
struct Turn {
    task: u64,
    /// The `css_set` that `slot` was found for.
    set: u64,
    /// When the turn began.
    tick: u64,
    slot: u32,
    /// The events when the turn began.
    start: [Total; MAX_EVENTS],
}

#[raw_tracepoint(tracepoint = "sched_switch")]
pub fn count_switch(context: RawTracePointContext) -> u32 {
    if let Some(turn) = TURN.find(&0) {
        catch_up(turn, context.arg(1));
        let next = follow(turn, context.arg(2));
        if next != turn.slot || turn.tick != kernel::tick() {
            end_turn(turn, next);
        }
    }
    0
}

/// Runs when a task is moved, as it may have moved itself, and on each CPU before the agent reads.
#[raw_tracepoint(tracepoint = "cgroup_attach_task")]
pub fn count_now(_: RawTracePointContext) -> u32 {
    if let Some(turn) = TURN.find(&0) {
        let task = kernel::current_task();
        catch_up(turn, task);
        // The chosen cgroups may have changed.
        turn.set = 0;
        let next = follow(turn, task);
        end_turn(turn, next);
    }
    0
}

/// Gives the turn to the task that is running, if the switch to it went unseen.
#[inline(always)]
fn catch_up(turn: &mut Turn, running: u64) {
    if turn.task != running && turn.task != 0 {
        turn.slot = follow(turn, running);
    }
}

/// Notes whose turn is next, and returns its slot.
#[inline(always)]
fn follow(turn: &mut Turn, task: u64) -> u32 {
    let set = read(field!(task, task_cgroups));
    turn.task = task;
    if core::mem::replace(&mut turn.set, set) == set { turn.slot } else { slot_of(set) }
}

#[inline(always)]
fn slot_of(set: u64) -> u32 {
    let mut slot = NO_SLOT;
    cgroup::any_ancestor(set, read_volatile(&COUNT_CONFIG.v1) != 0, |id| {
        SLOTS.find(&id).map(|found| slot = *found).is_some()
    });
    slot
}

#[inline(always)]
fn end_turn(turn: &mut Turn, next: u32) {
    repeat(read_volatile(&COUNT_CONFIG.events), |event| {
        let (config, cpu) = (read_volatile(&COUNT_CONFIG), kernel::cpu());
        if let Some(events) = EVENTS.find(&0)
            && let Some(now) = kernel::read_event(events, config.event_index(cpu, event))
            && let Some(total) = TOTALS.find(&config.total_index(cpu, turn.slot, event))
        {
            let start = &mut turn.start[read_volatile(&event) as usize % MAX_EVENTS];
            let add = |sum: &mut u64, from, to: u64| *sum = sum.wrapping_add(to.wrapping_sub(from));
            add(&mut total.value, start.value, now.value);
            add(&mut total.running, start.running, now.running);
            add(&mut total.waiting, start.waiting, now.waiting);
            *start = now;
        }
        true
    });
    (turn.slot, turn.tick) = (next, kernel::tick());
}
