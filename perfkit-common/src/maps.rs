//! The keys, values and sizes of the maps.

use core::num::NonZero;

use bytemuck::{Pod, Zeroable};

use crate::frame::Frame;
use crate::wait::Window;

/// Slots in the set of chains that the agent has. A collision only sends a chain again.
pub const KNOWN_CHAINS: usize = 1 << 17;
/// Slots in the set of what else the agent has been told of: processes, and their runtimes' code.
pub const REPORTED_SLOTS: usize = 1 << 16;
/// The processes whose runtimes are unwound.
pub const MAX_RUNTIME_PROCESSES: usize = 1 << 12;
pub const MAX_FILES: usize = 1 << 13;
pub const MAX_CHUNKS: usize = 1 << 14;
/// Words for the unwind tables of all chunks together.
pub const TABLE_WORDS: usize = 1 << 19;
/// Entries in each of the two maps of counts.
pub const MAX_COUNTS: usize = 1 << 14;
pub const MAX_CGROUPS: usize = 1 << 10;
/// The kernel's `PID_MAX_LIMIT`.
pub const MAX_PIDS: usize = 1 << 22;

/// Flags in the byte that the set of followed tasks has for each id.
pub mod follow {
    /// All threads of the process with this id.
    pub const PROCESS: u8 = 1;
    pub const THREAD: u8 = 2;
    /// This thread's children become [`AFTER_EXEC`].
    pub const LAUNCHER: u8 = 4;
    /// Becomes [`PROCESS`] at its exec.
    pub const AFTER_EXEC: u8 = 8;
    /// The process has a followed thread. Only the agent reads this.
    pub const SHARES_MEMORY: u8 = 16;
}

/// How the kernel tells mapped files apart. Size and time catch a file that is rewritten in place.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct FileKey {
    pub inode: u64,
    pub size: u64,
    pub seconds: u64,
    pub nanoseconds: u32,
    pub generation: u32,
    pub device: u64,
}

impl FileKey {
    /// The inode that stands for the vDSO, which has no file.
    pub const VDSO_INODE: u64 = u64::MAX;
    /// Stands for anonymous memory in the midst of a file's mappings, where a program may have put
    /// a copy of its code. The other fields then tell that memory from any other.
    pub const COPY_INODE: u64 = u64::MAX - 1;
}

/// An executable mapping, as the kernel found it. Anonymous memory has the inode 0.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub file: FileKey,
}

/// Where the table of one chunk of code lies among the [`TABLE_WORDS`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Chunk {
    pub position: u32,
    pub rows: u32,
}

/// What tells samples apart when they are counted.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct SampleKey {
    pub pid: u32,
    pub tid: u32,
    /// With `execs`, this tells apart the processes that have had one pid.
    pub started: u64,
    pub execs: u32,
    pub state: u16,
    /// Its place in the list of sampled events.
    pub event: u16,
    pub cgroup: u64,
    pub comm: [u8; 16],
    /// The comm of the process's main thread.
    pub process: [u8; 16],
    /// The hash of the leaf's callers, or [`SampleKey::NO_CHAIN`].
    pub chain: u64,
    pub leaf: Frame,
}

impl SampleKey {
    /// The callers could not be stored.
    pub const NO_CHAIN: u64 = 0;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Count {
    pub samples: u64,
    pub period: u64,
    /// When the first of them was taken.
    pub time: u64,
}

/// The counters of one event on one CPU, on cache lines of their own.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CpuCounters {
    /// The agent writes this, and the programs all else.
    pub window: Window,
    /// Hits of a sampled tracepoint.
    pub hits: u64,
    /// Those of them that were a target's or, for another event, the overflows that were.
    pub wanted_hits: u64,
    /// Runs of the sampling program.
    pub runs: u64,
    /// When a clock event should fire next.
    pub next_tick: u64,
    /// Whether the last run met a target.
    pub was_wanted: u32,
    /// Nanoseconds by which runs came before `next_tick`, and that no gap has made up for yet.
    pub early: u32,
    /// Ticks of a clock event for which the program did not run.
    pub skipped: u64,
    /// Those of them that may have been a target's.
    pub missed: u64,
    /// Indexed by [`Loss`](crate::reason::Loss).
    pub lost: [u64; 7],
}

impl CpuCounters {
    /// Notes a run of a clock's program, and returns the ticks that were skipped since the last.
    ///
    /// Throttling restarts the timer out of step. A late run may then look like a gap, and the next
    /// comes early by what was counted twice.
    #[inline(always)]
    pub fn tick(&mut self, time: u64, period: NonZero<u64>) -> u64 {
        let early = u64::from(self.early) + self.next_tick.saturating_sub(time);
        if self.next_tick == 0 || time < self.next_tick {
            self.next_tick = time;
        }
        let gap = (time - self.next_tick) / period;
        self.next_tick += (gap + 1) * period.get();
        let repaid = gap.min(early / period);
        self.early = (early - repaid * period.get()).min(u32::MAX.into()) as u32;
        self.skipped += gap - repaid;
        gap - repaid
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::mix;

    #[test]
    fn runs_and_skipped_ticks_add_up_to_the_time_however_the_timer_restarts() {
        let period = NonZero::new(1000).unwrap();
        let (mut counters, mut time) = (CpuCounters::zeroed(), 0);
        for run in 1..=100_000 {
            let random = mix(mix(run, 1), 2);
            time += period.get() + if run % 100 == 0 { (random >> 32) % 5000 } else { 0 };
            counters.tick(time + random % 300, period);
            assert!((run + counters.skipped).abs_diff(time / period) <= 2, "at run {run}");
        }
    }
}
