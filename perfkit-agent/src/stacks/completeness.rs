//! What a stack lacks for reasons that its unwinder cannot see.

use perfkit_common::frame::{FileId, Frame, FrameLocation, files_of};
use perfkit_common::message::flag;
use perfkit_common::reason::{End, Truncation};

use crate::binaries::access::{Subject, is_stalled};
use crate::processes::Processes;
use crate::runtimes::Execution;
use crate::sources::Chain;

/// Whether names or callers may be missing because a file or the process did not answer.
pub fn is_unresponsive(pid: u32, leaf: Frame, chain: &Chain, processes: &mut Processes) -> bool {
    files_of(chain.frames.iter().copied().chain([leaf]))
        .any(|file| processes.files.binary(file).is_some_and(|it| it.is_unresponsive()))
        || chain.end != End::COMPLETE && is_stalled(Subject::Process(pid))
}

/// Why a stack that reaches its thread's entry lacks frames all the same.
pub fn inner_gap(
    pid: u32,
    leaf: Frame,
    chain: &Chain,
    max_kernel_frames: usize,
    processes: &mut Processes,
) -> Option<Truncation> {
    if chain.reaches_kernel_limit(max_kernel_frames) {
        return Some(Truncation::TooDeep);
    }
    lacks_runtime_frames(pid, leaf, chain, processes).then_some(Truncation::RuntimeNotReady)
}

/// This goes by the stack's files, since its process may have ended before anything was known of it.
fn lacks_runtime_frames(pid: u32, leaf: Frame, chain: &Chain, processes: &mut Processes) -> bool {
    let Processes { table, files, runtimes, .. } = processes;
    // An unknown version has its frames as any JIT compiler does, and may publish their names.
    let is_known = !table.find(pid).is_some_and(|process| process.has_unknown_runtime);
    // The flags do not tell whose frames were looked for.
    let runtime = table.find(pid).and_then(|process| process.runtime.as_ref());
    let flags = if runtime.is_some_and(|it| it.runtimes.layouts.leaves_one_out()) {
        0
    } else {
        chain.flags
    };
    let mut holds = |file: FileId, execution| {
        files.binary(file).and_then(|it| runtimes.execution_in(it)) == Some(execution)
    };
    let frames = || [leaf].into_iter().chain(chain.frames.iter().copied());
    let mut lacks = |flag, execution| {
        flags & flag == 0 && files_of(frames()).any(|file| holds(file, execution))
    };
    if lacks(flag::INTERPRETER_LISTED, Execution::Interpreted)
        || is_known && lacks(flag::RUNTIME_STEPPED, Execution::Mixed)
    {
        return true;
    }
    // The frame after a precise leaf need not be its caller.
    let skipped = usize::from(chain.flags & flag::PRECISE_LEAF != 0);
    is_known
        && frames().zip(&chain.frames).skip(skipped).any(|(callee, caller)| {
            matches!(callee.location(), FrameLocation::Address(_))
                && files_of([*caller]).any(|file| holds(file, Execution::Generated))
        })
}
