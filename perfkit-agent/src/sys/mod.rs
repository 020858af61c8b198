//! The gateway to the kernel: every system call that needs `unsafe` is wrapped here.
//!
//! Errors are plain `io::Error`s. The caller knows what the user asked for, and words the message.
#![allow(unsafe_code)]

pub mod perf_event;
pub mod process;

use rustix::time::{ClockId, clock_gettime};

/// Nanoseconds on `CLOCK_MONOTONIC`, the clock that stamps samples.
pub fn monotonic_now() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Turns the C convention of -1 and `errno` into a result.
fn check(status: libc::c_int) -> std::io::Result<libc::c_int> {
    if status < 0 { Err(std::io::Error::last_os_error()) } else { Ok(status) }
}
