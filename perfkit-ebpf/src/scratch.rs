//! The memory in which a CPU puts a sample together.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::btf_map;
use perfkit_common::message::{Stack, Unfinished};

use crate::arch::Registers;
use crate::copy::Copier;
use crate::unwind::Unwinder;

#[btf_map]
pub static SCRATCH: PerCpuArray<Scratch, 1> = PerCpuArray::new();

/// What every sample touches lies close together, since it is seldom still in the CPU's caches.
#[repr(C)]
pub struct Scratch {
    pub copier: Copier,
    /// With several events, the program of one may interrupt that of a wait, or the reverse.
    pub is_busy: u64,
    pub registers: Registers,
    pub unwinder: Unwinder,
    pub state: Unfinished,
    pub stack: Stack,
}
