//! What the agent and the programs that count events for each cgroup share.

use bytemuck::{Pod, Zeroable};

/// The most events that the programs read.
pub const MAX_EVENTS: usize = 64;
/// The slot of the tasks that are in no chosen cgroup.
pub const NO_SLOT: u32 = 0;

/// Constants, which the agent sets before it loads the programs.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CountConfig {
    pub events: u32,
    /// One for each cgroup, and [`NO_SLOT`].
    pub slots: u32,
    /// Whether the cgroups are in the v1 hierarchy of the `perf_event` controller.
    pub v1: u32,
    /// Whether to read only values, and to take the events for always running.
    pub is_untimed: u32,
}

impl CountConfig {
    /// The place of a CPU's event in the array of events.
    #[inline(always)]
    pub fn event_index(&self, cpu: u32, event: u32) -> u32 {
        cpu.wrapping_mul(self.events).wrapping_add(event)
    }

    /// The place of a [`Total`]. Those of one CPU lie together, so CPUs seldom share a cache line.
    #[inline(always)]
    pub fn total_index(&self, cpu: u32, slot: u32, event: u32) -> u32 {
        self.event_index(cpu.wrapping_mul(self.slots).wrapping_add(slot), event)
    }
}

/// What one event has counted on one CPU for one slot.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Total {
    pub value: u64,
    pub running: u64,
    /// The time spent waiting for a hardware counter. Kept in place of the time enabled, so that a
    /// read in the midst of an update cannot make an event look multiplexed.
    pub waiting: u64,
}
