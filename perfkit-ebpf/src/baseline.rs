//! What `cargo xtask bench` holds the cost of a sample against. perfkit itself never loads it.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;

use crate::kernel::{self, Lookup};
use crate::scratch::SCRATCH;

/// The kernel's default limit.
const FRAMES: usize = 127;

/// Has the kernel follow frame pointers, and drops the stack.
#[perf_event]
pub fn baseline(context: PerfEventContext) -> u32 {
    if let Some(scratch) = SCRATCH.find(&0) {
        kernel::user_stack::<FRAMES>(context.as_ptr(), &mut scratch.stack.frames);
    }
    0
}
