//! The samples of a short time, before and after their frames have names.
//!
//! Naming reads files and may be slow, so a batch is handed to another thread for it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use perfkit_common::frame::{CodeId, FileId, Frame, Place};
use perfkit_common::reason::{Loss, Truncation};

use super::chains::Chain;
use super::side_band::KernelSymbol;
use crate::binary::Binary;
use crate::profile::{self, Change, FrameId, FrameKind, Map, Profile, StackId, State, TRUNCATED};
use crate::runtimes::Code;
use crate::runtimes::jit::Jit;
use crate::symbols::{self, Symbolizer};

/// What became of the samples that were due.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub samples: u64,
    pub truncated: BTreeMap<Truncation, u64>,
    pub lost: BTreeMap<Loss, u64>,
}

impl Tally {
    /// The samples whose stacks are whole.
    pub fn complete(&self) -> u64 {
        self.samples - self.truncated.values().sum::<u64>()
    }

    pub fn all_lost(&self) -> u64 {
        self.lost.values().sum()
    }
}

/// A leaf, its callers, and the names that its process has published.
pub(super) struct RawStack {
    pub leaf: Frame,
    pub chain: Arc<Chain>,
    pub jit: Option<Arc<Jit>>,
}

#[derive(Default)]
pub struct Batch {
    /// Whole but for its stacks. A sample's stack is an index into `stacks`, and the module of a
    /// mapping is a `FileId`.
    pub(super) profile: Profile,
    pub(super) stacks: Vec<RawStack>,
    pub(super) codes: Map<CodeId, Arc<Code>>,
    pub(super) binaries: Map<FileId, Arc<Binary>>,
    pub(super) kernel_symbols: Vec<KernelSymbol>,
    /// How many entries the kernel's map of counts had.
    pub map_entries: usize,
}

impl Batch {
    pub fn name(self, symbolizer: &mut Symbolizer) -> Profile {
        let Self { mut profile, stacks, codes, binaries, kernel_symbols, .. } = self;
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
                    if let Some(frame) = symbols::published_frame(jit, address, &mut profile) {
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
            return symbols::runtime_frames(codes.get(&code).map(|code| &**code), offset, profile);
        }
        Place::Address(address) => address,
    };
    vec![profile.frames.intern(profile::Frame { address, ..profile::Frame::default() })]
}
