//! Finds the counters of an event on a CPU.

use perfkit_common::maps::CpuCounters;

use crate::kernel::{Lookup, config};
use crate::maps::COUNTERS;

#[inline(always)]
pub fn of(cpu: u32, event: u16) -> Option<&'static mut CpuCounters> {
    COUNTERS.find(&cpu.wrapping_mul(config!(events)).wrapping_add(event.into()))
}

#[inline(always)]
pub fn of_waits(cpu: u32) -> Option<&'static mut CpuCounters> {
    of(cpu, config!(wait_event) as u16)
}
