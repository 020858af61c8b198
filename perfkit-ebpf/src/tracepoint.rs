//! The program that runs at each hit of a sampled tracepoint.
//!
//! The kernel runs it on every CPU, whatever the event's period and whether or not it is enabled.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::tracepoint;
use aya_ebpf::programs::TracePointContext;
use perfkit_common::wait::Window;

use crate::kernel::{self, Lookup, config};
use crate::maps::COUNTERS;
use crate::{follow, take, task};

/// With 0, the hit would be hidden from all other users of perf events too.
const PASS_ON: u32 = 1;

#[tracepoint]
pub fn sample_tracepoint(context: TracePointContext) -> u32 {
    let Some(counters) = COUNTERS.find(&kernel::cpu()) else { return PASS_ON };
    if counters.window.until != Window::OPEN {
        return PASS_ON;
    }
    counters.hits += 1;
    let period = config!(tracepoint_period);
    counters.runs = counters.hits.checked_div(period).unwrap_or(0);
    let ids = task::current();
    if follow::is_target(kernel::current_task(), ids) {
        counters.wanted_hits += 1;
        if counters.wanted_hits.checked_rem(period) == Some(0) {
            take::sample(context.as_ptr(), None, ids, |sample| {
                (sample.header.time, sample.period) = (kernel::now(), period);
            });
        }
    }
    PASS_ON
}
