//! Gives names to the frames of a batch.

use std::collections::HashSet;
use std::sync::Arc;

use perfkit_common::frame::{CodeId, FileId, Frame, Place};

use super::Symbolizer;
use super::runtime::{published_frame, runtime_frames};
use crate::binary::Binary;
use crate::capture::{Batch, RawStack};
use crate::profile::{self, Change, FrameId, FrameKind, Map, Profile, StackId, State, TRUNCATED};
use crate::runtimes::Code;

pub fn name_batch(batch: Batch, symbolizer: &mut Symbolizer) -> Profile {
    let Batch { mut profile, stacks, codes, binaries, kernel_symbols, .. } = batch;
    for symbol in kernel_symbols {
        symbolizer.kernel_symbol_added(symbol.address, symbol.len, &symbol.name);
    }
    let mut changes = std::mem::take(&mut profile.changes);
    for change in &mut changes {
        if let Change::Map { module, .. } = &mut change.change {
            *module = symbolizer.module(&binaries[&FileId(module.0)], &mut profile);
        }
    }
    profile.changes = changes;

    let mut named: Map<Frame, Vec<FrameId>> = Map::default();
    let mut frames = Vec::new();
    let mut ids = Vec::with_capacity(stacks.len());
    // For each stack, its samples, and whether they are waits.
    let mut uses = vec![(0, false); stacks.len()];
    for sample in &profile.samples {
        let (count, is_wait) = &mut uses[usize::from(sample.stack)];
        *count += sample.count;
        *is_wait |= sample.state != State::Running;
    }
    let mut refreshed = HashSet::new();
    for (RawStack { leaf, chain, jit }, (count, is_wait)) in stacks.iter().zip(uses) {
        frames.clear();
        frames.extend(chain.end.truncation().map(|_| profile.marker(TRUNCATED)));
        let mut unnamed = None;
        for &frame in chain.frames.iter().rev().chain([leaf]) {
            if let (Place::Address(address), Some(jit)) = (frame.place(), jit) {
                if refreshed.insert(Arc::as_ptr(jit)) {
                    jit.refresh();
                }
                if let Some(frame) = published_frame(jit, address, &mut profile) {
                    frames.push(frame);
                    continue;
                }
                unnamed = Some(jit.advice);
            }
            let name = || name_frame(frame, &binaries, &codes, symbolizer, &mut profile);
            let new = named.entry(frame).or_insert_with(name);
            if frame.in_runtime() {
                add_from_runtime(&mut frames, new, &profile);
            } else {
                frames.extend_from_slice(new);
            }
        }
        if let Some(advice) = unnamed {
            *symbolizer.unnamed_jit.entry(advice).or_default() += count;
        }
        if is_wait {
            drop_interrupt(&mut frames, &profile);
        }
        ids.push(profile.stack(&frames));
    }
    for sample in &mut profile.samples {
        let StackId(index) = sample.stack;
        sample.stack = ids[index as usize];
    }
    profile
}

/// What is inlined into an interpreter's own function works for the last frame that it interprets.
fn add_from_runtime(frames: &mut Vec<FrameId>, new: &[FrameId], profile: &Profile) {
    let is_guest = new.iter().all(|&frame| profile.frames[frame].is_interpreted());
    let helpers = frames.iter().rev().map(|&frame| &profile.frames[frame]);
    let helpers = helpers.take_while(|it| is_guest && it.inlined && it.kind == FrameKind::Native);
    let place = frames.len() - helpers.count();
    frames.splice(place..place, new.iter().copied());
}

/// A wait's stack is taken in an interrupt at the end of the switch, and neither is part of the wait.
fn drop_interrupt(frames: &mut Vec<FrameId>, profile: &Profile) {
    let is_extra = |&frame: &FrameId| {
        let name = profile.frame_name(frame);
        profile.frames[frame].kind == FrameKind::Kernel
            && (name.starts_with("finish_task_switch") || name.ends_with("sysvec_irq_work"))
    };
    frames.truncate(frames.iter().position(is_extra).unwrap_or(frames.len()).max(1));
}

/// The function at a frame, then those inlined into it.
fn name_frame(
    frame: Frame,
    binaries: &Map<FileId, Arc<Binary>>,
    codes: &Map<CodeId, Arc<Code>>,
    symbolizer: &mut Symbolizer,
    profile: &mut Profile,
) -> Vec<FrameId> {
    let address = match frame.place() {
        Place::Kernel(address) => return vec![symbolizer.kernel(address, profile)],
        Place::File { file, offset } => {
            if let Some(binary) = binaries.get(&file) {
                let mut frames = Vec::new();
                symbolizer.user(binary, offset, profile, &mut frames);
                return frames;
            }
            offset
        }
        Place::Runtime { code, offset } => {
            return runtime_frames(codes.get(&code).map(|code| &**code), offset, profile);
        }
        Place::Address(address) => address,
    };
    vec![profile.frames.intern(profile::Frame { address, ..profile::Frame::default() })]
}
