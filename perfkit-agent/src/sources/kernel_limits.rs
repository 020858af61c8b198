//! The limits that the kernel's settings put on a sample.

use perf_event_open_sys::bindings as abi;
use perfkit_common::copy_time;
use perfkit_common::message::MAX_KERNEL_FRAMES;

use crate::events::max_frequency;
use crate::sys::perf_event::Attr;

/// Copying every stack cannot be done within the kernel's default for an NMI. It is held to what
/// leaves the machine this `perf_event_max_sample_rate`.
const RATE_WHEN_ALWAYS_COPYING: u64 = 5000;

fn setting(name: &str) -> Option<u64> {
    std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

/// The number of kernel frames at which a stack is cut.
pub fn kernel_frames() -> usize {
    setting("perf_event_max_stack").map_or(usize::MAX, |it| it as usize).min(MAX_KERNEL_FRAMES)
}

/// For [`Config::copy_nanoseconds`](perfkit_common::config::Config::copy_nanoseconds).
pub fn copy_nanoseconds(event: &Attr, always_copy: bool) -> u64 {
    const KERNEL_DEFAULT_PERCENT: u64 = 25;
    // Only the handlers of PMUs are timed.
    if let abi::PERF_TYPE_SOFTWARE | abi::PERF_TYPE_TRACEPOINT | abi::PERF_TYPE_BREAKPOINT =
        event.type_
    {
        return u64::MAX;
    }
    let rate = max_frequency().min(if always_copy { RATE_WHEN_ALWAYS_COPYING } else { u64::MAX });
    copy_time::limit(rate, setting("perf_cpu_time_max_percent").unwrap_or(KERNEL_DEFAULT_PERCENT))
}
