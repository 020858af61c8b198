//! Counts events for many cgroups with one event for each CPU: whenever a CPU passes to another
//! chosen cgroup, what its events have gained goes to the one that it leaves.
//!
//! Only the nearest chosen ancestor is credited here. The agent adds that to the outer ones.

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
    /// The `css_set` that `slot` was found for.
    set: u64,
    slot: u32,
    /// The events when the turn began.
    start: [Total; MAX_EVENTS],
}

#[raw_tracepoint(tracepoint = "sched_switch")]
pub fn count_switch(context: RawTracePointContext) -> u32 {
    let set: u64 = read(field!(context.arg::<u64>(2), task_cgroups));
    if let Some(turn) = TURN.find(&0)
        && turn.set != set
    {
        turn.set = set;
        let slot = slot_of(set);
        if slot != turn.slot {
            end_turn(turn, slot);
        }
    }
    0
}

/// Runs when a task is moved, as it may have moved itself, and on each CPU before the agent reads.
#[raw_tracepoint(tracepoint = "cgroup_attach_task")]
pub fn count_now(_: RawTracePointContext) -> u32 {
    if let Some(turn) = TURN.find(&0) {
        turn.set = read(field!(kernel::current_task(), task_cgroups));
        end_turn(turn, slot_of(turn.set));
    }
    0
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
    turn.slot = next;
}
