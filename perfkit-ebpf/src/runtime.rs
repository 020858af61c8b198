//! Keeps the map of runtimes true at a fork and at an exec, which the agent hears of only later.

use aya_ebpf::macros::{btf_map, raw_tracepoint};
use aya_ebpf::programs::RawTracePointContext;
use perfkit_common::message::{Header, Notification, kind};
use perfkit_common::runtimes::CodeRef;

use crate::kernel::{self, Lookup, Ring, config};
use crate::maps::RUNTIMES;
use crate::task;

/// An exec may be on a CPU that is not sampled, and must not hold the lock of a buffer for samples.
#[btf_map]
static RESETS: Ring = Ring::new();

/// A child has its parent's runtimes at the same addresses, and may live for only milliseconds.
#[raw_tracepoint(tracepoint = "sched_process_fork")]
pub fn runtime_fork(context: RawTracePointContext) -> u32 {
    let Some(child) = task::ids_of(context.arg(1)).filter(|ids| ids.pid == ids.tid) else {
        return 0;
    };
    let parent = task::current().filter(|_| config!(inherits) != 0);
    match parent.and_then(|parent| RUNTIMES.find(&parent.pid)) {
        // By reference, since a copy would have to fit on the program's stack.
        Some(layouts) => _ = RUNTIMES.insert(child.pid, layouts, 0),
        None => _ = forget(child.pid),
    }
    0
}

/// The new program is mapped before this runs, so the entry may already be the agent's for that
/// one. The agent is told, and then writes it again.
#[raw_tracepoint(tracepoint = "sched_process_exec")]
pub fn runtime_exec(_: RawTracePointContext) -> u32 {
    if let Some(ids) = task::current().filter(|ids| forget(ids.pid)) {
        let header = Header { kind: kind::RUNTIMES_RESET, cpu: kernel::cpu(), time: kernel::now() };
        let code =
            CodeRef { kind: 0, address: 0, owner: 0, salt: 0, hash: 0, variant: 0, witness: 0 };
        kernel::output(
            &RESETS,
            &Notification { header, pid: ids.pid, tid: ids.tid, code },
            size_of::<Notification>(),
            true,
        );
    }
    0
}

/// Returns whether there was an entry. A lookup takes no lock, and most processes have none.
#[inline(always)]
fn forget(pid: u32) -> bool {
    RUNTIMES.find(&pid).is_some() && RUNTIMES.remove(pid).is_ok()
}
