//! What `cargo xtask bench` holds the cost of a sample against. perfkit itself never loads it.

use aya_ebpf::EbpfContext;
use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::{btf_map, perf_event};
use aya_ebpf::programs::PerfEventContext;

use crate::kernel::{self, Lookup};

/// The kernel's default limit.
const FRAMES: usize = 127;

#[btf_map]
static BASELINE: PerCpuArray<[u64; FRAMES], 1> = PerCpuArray::new();

/// Has the kernel follow frame pointers, and drops the stack.
#[perf_event]
pub fn baseline(context: PerfEventContext) -> u32 {
    if let Some(frames) = BASELINE.find(&0) {
        kernel::user_stack(context.as_ptr(), frames);
    }
    0
}
