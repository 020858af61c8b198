//! Gives names to the frames of a batch.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use perfkit_common::frame::{CodeId, FileId, Frame, FrameLocation};
use perfkit_common::message::flag;

use super::batch::{Batch, RawStack, Shape};
use super::heap::Ledger;
use super::runtime::{published_frame, runtime_frames};
use super::{precise, runs, shapes, wakers};
use crate::arch::NATIVE;
use crate::binaries::Binary;
use crate::binaries::symbols::Symbolizer;
use crate::profile::{self, Change, FrameId, FrameKind, Map, Profile, StackId, State, TRUNCATED};
use crate::runtimes::Code;
use crate::runtimes::jit::{Advice, Jit, Lookup, TimeRange};

pub type UnnamedJit = BTreeMap<&'static Advice, u64>;

pub struct BatchSymbolizer {
    /// The samples so far that have compiled code without a name, by what would name it.
    pub unnamed_jit: UnnamedJit,
    /// The earliest time at which the next batch may have begun.
    batch_start: u64,
    symbolizer: Symbolizer,
    ledger: Ledger,
}

impl BatchSymbolizer {
    /// With `source`, frames get their source lines and the functions inlined into them.
    pub fn new(source: bool) -> Self {
        let (unnamed_jit, ledger) = Default::default();
        Self { unnamed_jit, batch_start: 0, symbolizer: Symbolizer::new(source), ledger }
    }

    pub fn symbolize(&mut self, batch: Batch) -> Profile {
        let symbolizer = &mut self.symbolizer;
        symbolizer.sweep();
        let Batch { mut profile, stacks, codes, binaries, kernel_symbols, ended, mut heap, .. } =
            batch;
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

        let mut samples = std::mem::take(&mut profile.samples);
        let start = std::mem::replace(&mut self.batch_start, ended.0);
        let horizon = samples.iter().filter_map(|sample| sample.time).min();
        // Counts have no times, and may be from any moment of the batch.
        let counted = |jit: &Jit| TimeRange { earliest: start.max(jit.found_at), latest: ended.1 };
        let mut uses = vec![Uses::default(); stacks.len()];
        for sample in &samples {
            uses[usize::from(sample.stack)].is_wait |= sample.state != State::Running;
            let waker = stacks[usize::from(sample.stack)].waker();
            for (stack, time) in
                [Some(sample.stack), waker].into_iter().flat_map(|it| it.zip(sample.time))
            {
                let times = uses[usize::from(stack)].times.get_or_insert(TimeRange::at(time));
                (times.earliest, times.latest) = (times.earliest.min(time), times.latest.max(time));
            }
        }
        let (mut named, mut refreshed) = (Map::<Frame, Vec<FrameId>>::default(), HashSet::new());
        let mut frames = Vec::new();
        // Also gives the reason why the stack has compiled code without a name.
        let mut name_stack = |raw: &RawStack, uses: Uses, earlier: &[(StackId, _)]| {
            let RawStack { leaf, chain, jit, shape, .. } = raw;
            frames.clear();
            frames.extend(chain.end.truncation().map(|_| profile.marker(TRUNCATED)));
            let mut unnamed = None;
            let (mut leaf, mut callers) = (leaf, &*chain.frames);
            let joined;
            if chain.flags & flag::PRECISE_LEAF != 0 {
                let mut function = |frame| {
                    let name = || name_frame(frame, &binaries, &codes, symbolizer, &mut profile);
                    let outermost = *named.entry(frame).or_insert_with(name).first()?;
                    Some((profile.frames[outermost].module, profile.frames[outermost].function))
                };
                joined = precise::join(*leaf, callers, |a, b| function(a) == function(b));
                (leaf, callers) = joined.split_first().unwrap_or((leaf, &[]));
            }
            let aligned = runs::align(*leaf, callers);
            if let Some(aligned) = &aligned {
                (leaf, callers) = aligned.split_first().unwrap_or((leaf, &[]));
            }
            for &frame in callers.iter().rev().chain([leaf]) {
                if let Some(jit) = jit
                    && let Some(address) = published_address(frame, &codes)
                {
                    if refreshed.insert(Arc::as_ptr(jit)) {
                        jit.refresh(horizon.unwrap_or(counted(jit).earliest));
                    }
                    match jit.name(address, uses.times.unwrap_or(counted(jit))) {
                        Lookup::Named(name, distance) => {
                            frames.push(published_frame(&name, distance, address, &mut profile));
                            continue;
                        }
                        _ if frame.in_runtime() => {}
                        Lookup::Unnamed => unnamed = unnamed.or(Some(jit.advice)),
                        Lookup::Reused => unnamed = Some(Advice::REUSED),
                    }
                }
                let name = || name_frame(frame, &binaries, &codes, symbolizer, &mut profile);
                let new = named.entry(frame).or_insert_with(name);
                if frame.in_runtime() {
                    add_from_runtime(&mut frames, new, &profile);
                } else if let (Shape::GoHeap { .. }, Some(&innermost)) = (shape, new.last()) {
                    let own = profile::Frame { inlined: false, ..profile.frames[innermost] };
                    frames.push(profile.frames.intern(own));
                } else {
                    frames.extend_from_slice(new);
                }
            }
            if uses.is_wait {
                drop_interrupt(&mut frames, &profile);
            }
            shapes::apply(shape, &mut frames, &mut profile);
            if let Shape::Woken(waker) = shape {
                let named = |stack| earlier[usize::from(stack)].0;
                frames.extend(wakers::frames(waker.as_ref(), named, &mut profile));
            }
            (profile.stack(&frames), unnamed)
        };
        let mut ids = Vec::new();
        for (raw, &uses) in stacks.iter().zip(&uses) {
            ids.push(name_stack(raw, uses, &ids));
        }
        let mut unnamed_jit = Vec::new();
        for sample in &mut samples {
            let index = usize::from(sample.stack);
            let (stack, unnamed) = match (ids[index], sample.time.map(TimeRange::at)) {
                // The code changed while the stack was being sampled.
                ((_, Some(advice)), times @ Some(_)) if advice == Advice::REUSED => {
                    name_stack(&stacks[index], Uses { times, ..uses[index] }, &ids)
                }
                (shared, _) => shared,
            };
            sample.stack = stack;
            unnamed_jit.extend(unnamed.map(|advice| (advice, sample.count)));
        }
        for (advice, count) in unnamed_jit {
            *self.unnamed_jit.entry(advice).or_default() += count;
        }
        profile.samples = samples;
        heap.added
            .iter_mut()
            .for_each(|(_, sample)| sample.stack = ids[usize::from(sample.stack)].0);
        self.ledger.apply(heap, &mut profile);
        profile
    }
}

/// What the samples of one stack have in common.
#[derive(Clone, Copy, Default)]
struct Uses {
    times: Option<TimeRange>,
    is_wait: bool,
}

/// The address of a frame whose name its process may publish.
fn published_address(frame: Frame, codes: &Map<CodeId, Arc<Code>>) -> Option<u64> {
    match frame.location() {
        FrameLocation::Address(address) => Some(address),
        FrameLocation::Runtime { code, offset } => {
            let code = codes.get(&code).filter(|code| code.may_be_published)?;
            Some(code.start.wrapping_add(offset.into()))
        }
        _ => None,
    }
}

/// What is inlined into an interpreter's own function works for the last frame that it interprets.
fn add_from_runtime(frames: &mut Vec<FrameId>, new: &[FrameId], profile: &Profile) {
    let is_interpreted = new.iter().all(|&frame| profile.frames[frame].is_interpreted());
    let helpers = frames.iter().rev().map(|&frame| &profile.frames[frame]);
    let helpers =
        helpers.take_while(|it| is_interpreted && it.inlined && it.kind == FrameKind::Native);
    let place = frames.len() - helpers.count();
    frames.splice(place..place, new.iter().copied());
}

/// A wait's stack is taken in an interrupt at the end of the switch, and neither is part of the wait.
fn drop_interrupt(frames: &mut Vec<FrameId>, profile: &Profile) {
    let find = |is_it: fn(&str) -> bool| {
        frames.iter().position(|&it| {
            profile.frames[it].kind == FrameKind::Kernel && is_it(&profile.frame_name(it))
        })
    };
    // An interrupt that comes late finds the switch over.
    let end = find(|name| name.starts_with("finish_task_switch"))
        .or_else(|| Some(find(|name| name == "__schedule")? + 1))
        .or_else(|| find(|name| name.ends_with(NATIVE.self_interrupt_entry)));
    frames.truncate(end.unwrap_or(frames.len()).max(1));
}

/// The function at a frame, then those inlined into it.
fn name_frame(
    frame: Frame,
    binaries: &Map<FileId, Arc<Binary>>,
    codes: &Map<CodeId, Arc<Code>>,
    symbolizer: &mut Symbolizer,
    profile: &mut Profile,
) -> Vec<FrameId> {
    let address = match frame.location() {
        FrameLocation::Kernel(address) => return vec![symbolizer.kernel(address, profile)],
        FrameLocation::File { file, offset } => {
            if let Some(binary) = binaries.get(&file) {
                let mut frames = Vec::new();
                symbolizer.user(binary, offset, profile, &mut frames);
                return frames;
            }
            offset
        }
        FrameLocation::Runtime { code, offset } => {
            return runtime_frames(codes.get(&code).map(|code| &**code), offset, profile);
        }
        FrameLocation::Address(address) => address,
    };
    vec![profile.frames.intern(profile::Frame { address, ..profile::Frame::default() })]
}
