//! What the readers of text and pprof share: the size of a batch, limits, and the kinds of frames.

use anyhow::{Result, ensure};

use crate::profile::{FrameKind, Profile, TRUNCATED};

const DEEPEST_STACK: usize = 65_536;

/// Whether a batch should be handed over. `bytes` is the size of the input that it has interned.
pub fn is_full(batch: &Profile, bytes: usize) -> bool {
    batch.samples.len() >= 16_384 || bytes >= 16 << 20
}

pub fn check_depth(depth: usize) -> Result<()> {
    ensure!(depth <= DEEPEST_STACK, "a stack is over the limit of {DEEPEST_STACK} frames");
    Ok(())
}

/// These formats do not say what a frame is, but its module and address do.
pub fn frame_kind(function: &str, path: &str, address: u64) -> FrameKind {
    let file = path.rsplit('/').next().unwrap_or(path);
    let is_kernel = path.starts_with("[kernel.")
        || path.starts_with("[guest.kernel")
        || file.starts_with("vmlinux")
        || file.ends_with(".ko")
        || file.contains(".ko.")
        || address >> 56 == 0xff;
    let is_jit = (file.starts_with("perf-") && file.ends_with(".map"))
        || file.starts_with("jitted-")
        || path.starts_with("[JIT]");
    match function {
        TRUNCATED => FrameKind::Marker,
        _ if function.starts_with("[lost: ") => FrameKind::Marker,
        _ if is_kernel => FrameKind::Kernel,
        _ if is_jit => FrameKind::Jit,
        _ => FrameKind::Native,
    }
}
