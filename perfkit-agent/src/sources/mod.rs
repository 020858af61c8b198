//! Where samples come from. A [`Source`] opens the events, and yields raw samples and side-band records.
//!
//! It reads no binaries and names nothing. `ebpf` is the cheap and full one, and `perf_event` serves
//! the users and kernels that cannot have that.

mod backend;
mod buffers;
pub mod ebpf;
mod filter;
pub mod kernel_limits;
mod message;
mod multiplexing;
pub mod perf_event;
mod side_band;

use std::os::fd::OwnedFd;
use std::sync::Arc;

use anyhow::Result;
pub use backend::{Backend, open};
pub use filter::TargetFilter;
pub use message::{Chain, Message, StackCopy, StackMemory};
use perfkit_common::frame::Frame;
use perfkit_common::maps::{Count, SampleKey};
use perfkit_common::reason::Loss;
use perfkit_common::wait::ParkedHead;

use crate::events::{SampledEvent, Switch};
use crate::processes::{KernelFiles, KernelRuntimes};
use crate::sys::bpf::{KernelMap, SharedWords};

/// How user stacks are unwound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CallGraph {
    /// By unwind tables, in the kernel as far as it can.
    #[default]
    Auto,
    FramePointers,
    /// In the agent, from copies.
    Dwarf,
}

#[derive(Default)]
pub struct Options {
    pub backend: Backend,
    /// Why eBPF programs must not run on this kernel, if they must not.
    pub ebpf_hazard: Option<String>,
    pub call_graph: CallGraph,
    /// Count samples, and keep no time or CPU.
    pub counting: bool,
    pub keep_idle: bool,
    /// Sample waits too. One of the events must be a clock.
    pub off_cpu: bool,
    pub filter: TargetFilter,
    /// An eBPF object to load in place of the built-in one.
    pub object: Option<Vec<u8>>,
}

/// A source whose events are still disabled.
pub struct Opened {
    pub source: Box<dyn Source>,
    pub maps: UnwinderMaps,
    /// Readable when the source wants reading.
    pub wake: OwnedFd,
    /// The running processes that the target stands for, if it names any.
    pub processes: Vec<u32>,
}

/// Where the agent puts what it learns, so that the kernel's unwinder has it too.
pub struct UnwinderMaps {
    pub files: KernelFiles,
    pub chunks: KernelMap<u64, [u32; 2]>,
    pub tables: SharedWords,
    pub runtimes: KernelRuntimes,
    pub reported: SharedWords,
}

/// Gives the counts since the last time. It blocks for some milliseconds.
pub type TakeCounts = Box<dyn FnOnce() -> Result<Vec<(SampleKey, Count)>> + Send>;

pub trait Source {
    /// As they were opened. A sample's key has an index into these.
    fn events(&self) -> &[SampledEvent];

    /// What a run turns on and off.
    fn switch(&self) -> Arc<dyn Switch>;

    /// Adds at least all messages up to the time `horizon`, which has passed, in any order.
    fn read(&mut self, horizon: u64, into: &mut Vec<(u64, Message)>);

    /// Whether it holds messages that will not wake the reader.
    fn has_backlog(&self) -> bool;

    /// Keeps the kernel's buffers from filling while `work` waits for a disk.
    fn keep_reading_during(&mut self, work: &mut dyn FnMut()) {
        work();
    }

    /// Starts on a CPU that has come online.
    fn admit_cpu(&mut self, cpu: u32) -> Result<()>;

    /// Whether this batch should have the waits that have not ended.
    fn has_waits_due(&self) -> bool {
        false
    }

    /// The threads in those waits, and their kernel frames.
    fn waiting_threads(&mut self) -> Result<Vec<(ParkedHead, Vec<Frame>)>> {
        Ok(Vec::new())
    }

    /// Present if samples are counted in the kernel.
    fn counts(&self) -> Option<TakeCounts> {
        None
    }

    /// The callers of a count, once all messages from before it have been read.
    fn chain(&self, _hash: u64) -> Option<Arc<Chain>> {
        None
    }

    /// Returns the losses since the last call. All messages must have been read since then.
    fn end_batch(&mut self, now: u64) -> Vec<(Loss, u64)>;
}

/// Raises `reported` to `total`, and returns by how much.
fn rise(reported: &mut u64, total: u64) -> u64 {
    let more = total.saturating_sub(*reported);
    *reported += more;
    more
}

fn samples_in(nanoseconds: u64, frequency: u64) -> u64 {
    (u128::from(nanoseconds) * u128::from(frequency) / 1_000_000_000) as u64
}
