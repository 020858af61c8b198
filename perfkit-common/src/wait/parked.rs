//! What the kernel sends of a thread whose wait has not ended.

use bytemuck::{Pod, Zeroable};

use crate::frame::Frame;
use crate::message::{MAX_KERNEL_FRAMES, Unfinished};

/// A thread that is still waiting. Only the first `len` frames are sent.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Parked {
    pub head: ParkedHead,
    pub frames: [Frame; MAX_KERNEL_FRAMES],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct ParkedHead {
    /// Its walk starts at the address 0 if the thread has no 64-bit user part.
    pub state: Unfinished,
    pub thread_pointer: u64,
    pub len: u32,
    pub is_32_bit: u32,
}
