//! Adds the threads that are still waiting to a batch, and reads their stacks from their memory.

use std::sync::Arc;

use anyhow::Result;
use perfkit_common::frame::{Frame, codes_of, files_of};
use perfkit_common::reason::{End, Truncation};
use perfkit_common::wait::{ParkedHead, Waited};

use super::assembler::Assembler;
use super::finish::finish;
use super::waits::Seen;
use crate::runtimes::LiveMemory;
use crate::sources::{Chain, Source, StackCopy, StackMemory};

impl Assembler {
    /// The source must not be read during this.
    pub fn add_parked(&mut self, source: &mut dyn Source) -> Result<()> {
        self.waits.sweep();
        let mut parked = source.waiting_threads()?;
        let mut read_any = false;
        for (head, kernel_frames) in &mut parked {
            if !self.has_stack_of(head) {
                let (leaf, chain) = self.unwind(head, std::mem::take(kernel_frames));
                let sample = &head.state.sample;
                let nothing = Waited { since: sample.waited.since, ..Waited::default() };
                let counted = self.waits.of(sample).map_or(nothing, |seen| seen.counted);
                let seen = Seen { counted, leaf, chain: Arc::new(chain), is_listed: true };
                self.waits.0.insert(sample.key.tid, seen);
                read_any = true;
            }
        }
        // A thread that woke meanwhile may have changed its stack, and has sampled itself.
        if read_any {
            parked = source.waiting_threads()?;
        }
        for (ParkedHead { state, .. }, _) in parked {
            if let Some(seen) = self.waits.of(&state.sample) {
                seen.is_listed = true;
                let (leaf, chain) = (seen.leaf, seen.chain.clone());
                let stack = self.add_stack(state.sample.key.pid, leaf, chain);
                self.add_sample(&state.sample, stack);
            }
        }
        self.processes.poll();
        Ok(())
    }

    /// Not so for a new wait, or for one whose files or code have been let go.
    fn has_stack_of(&mut self, head: &ParkedHead) -> bool {
        self.processes.files.now = head.state.sample.header.time;
        self.waits.of(&head.state.sample).is_some_and(|seen| {
            let frames = || seen.chain.frames.iter().copied().chain([seen.leaf]);
            files_of(frames()).all(|file| self.processes.files.binary(file).is_some())
                && codes_of(frames()).all(|code| self.unwinder.codes.get(code).is_some())
        })
    }

    fn unwind(&mut self, head: &ParkedHead, kernel_frames: Vec<Frame>) -> (Frame, Chain) {
        let key = &head.state.sample.key;
        if head.state.walk.ip == 0 {
            let end = if head.is_32_bit == 0 {
                End::COMPLETE
            } else {
                End::truncated(Truncation::Compat)
            };
            let mut frames = kernel_frames.into_iter();
            let leaf = frames.next().unwrap_or_default();
            return (leaf, Chain::new(frames, end));
        }
        let memory = LiveMemory::of(key.tid).map_or(StackMemory::Missing, StackMemory::Live);
        let mut stack = StackCopy { frames: kernel_frames, memory, ..StackCopy::default() };
        self.processes.inspect(key.pid, key.tid, head.state.sample.header.time);
        finish(
            &head.state,
            &mut stack,
            Some(head.thread_pointer),
            &mut self.processes,
            &mut self.unwinder,
        )
    }
}
