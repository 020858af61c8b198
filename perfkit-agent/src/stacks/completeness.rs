//! Stacks that reach their thread's entry, and lack frames all the same.

use perfkit_common::frame::{FileId, Frame, FrameLocation, files_of};
use perfkit_common::message::flag;
use perfkit_common::reason::Truncation;

use crate::processes::Processes;
use crate::runtimes::Execution;
use crate::sources::Chain;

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
    let mut holds = |file: FileId, execution| {
        files.binary(file).and_then(|it| runtimes.execution_in(it)) == Some(execution)
    };
    let frames = || [leaf].into_iter().chain(chain.frames.iter().copied());
    if chain.flags & flag::INTERPRETER_LISTED == 0
        && files_of(frames()).any(|file| holds(file, Execution::Interpreted))
    {
        return true;
    }
    // The frame after a precise leaf need not be its caller.
    let skipped = usize::from(chain.flags & flag::PRECISE_LEAF != 0);
    // An unknown version has its frames as any JIT compiler does, and may publish their names.
    !table.find(pid).is_some_and(|process| process.has_unknown_runtime)
        && frames().zip(&chain.frames).skip(skipped).any(|(callee, caller)| {
            matches!(callee.location(), FrameLocation::Address(_))
                && files_of([*caller]).any(|file| holds(file, Execution::Generated))
        })
}
