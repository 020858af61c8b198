//! Where Go keeps labels, and how much of them is read.

use bytemuck::{Pod, Zeroable};

pub const MAX_KEYS: usize = 8;
/// In bytes. A longer value is cut.
pub const MAX_KEY: usize = 64;
pub const MAX_VALUE: usize = 64;

/// Byte offsets in the structures of Go's runtime.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Layout {
    /// The [`key_hash`](super::key_hash) of each key to read, and then zeros.
    pub keys: [u64; MAX_KEYS],
    /// `g.labels` and `m.curg`.
    pub goroutine_labels: u32,
    pub thread_goroutine: u32,
    /// Before 1.24 the labels are a map, and since then a slice of pairs.
    pub are_in_map: u64,
}
