//! The stacks of a recording of perf's, by the same processes, unwinder and symbolizer as live ones.
//!
//! Each is named at once, since nothing waits for it. Its addresses may be of any architecture.

mod jit;
mod kernel;

use std::io;

use bytemuck::Zeroable;
use perf_event_open_sys::bindings as abi;
use perfkit_common::frame::{FileId, Frame, FrameLocation};
use perfkit_common::message::Unfinished;
use perfkit_common::reason::End;

use super::finish::{Unwinder, finish};
use super::runtime::published_frame;
use crate::arch::{self, Architecture};
use crate::binaries::Unwinding;
use crate::binaries::mappings::is_shared_memory;
use crate::binaries::symbols::Symbolizer;
use crate::processes::threads::Threads;
use crate::processes::{Processes, RecordedFiles};
use crate::profile::{self, FrameId, Map, Profile, StackId, TRUNCATED};
use crate::runtimes::jit::TimeRange;
use crate::sources::perf_data::{CONTEXT_USER_DEFERRED, Recorded, RecordedStack, UserCopy};
use crate::sources::{StackCopy, StackMemory, UnwinderMaps};
use jit::JitNames;
use kernel::RecordedKernel;

/// What an entry of the known stacks takes beside its own words.
const OVERHEAD: usize = 24;
/// Stands for the process of a sample that names none. It has no mappings.
const NO_PID: u32 = u32::MAX - 1;

pub struct RecordedStacks {
    pub threads: Threads,
    /// The words that are remembered, until [`Self::restart`].
    pub words: usize,
    processes: Processes,
    unwinder: Unwinder,
    symbolizer: Symbolizer,
    kernel: RecordedKernel,
    jit: JitNames,
    /// Kept for its memory.
    key: Vec<u64>,
    /// By the versions of the kernel's and the process's mappings, and then all that follows.
    stacks: Map<Box<[u64]>, StackId>,
    frames: Map<(FileId, u64), Box<[FrameId]>>,
}

impl RecordedStacks {
    pub fn new(files: RecordedFiles) -> io::Result<Self> {
        let (unwinder, processes) =
            Unwinder::new(UnwinderMaps::private()?, Unwinding::Tables, None);
        Ok(Self {
            threads: Threads::default(),
            words: 0,
            processes: processes.of_recording(files),
            unwinder,
            // A fuzzer has no worker that it could end.
            symbolizer: Symbolizer::new(!cfg!(feature = "fuzz")),
            kernel: RecordedKernel::default(),
            jit: JitNames::default(),
            key: Vec::new(),
            stacks: Map::default(),
            frames: Map::default(),
        })
    }

    pub fn files(&mut self) -> &mut RecordedFiles {
        self.processes.files.recorded.get_or_insert_default()
    }

    pub fn follow(&mut self, recorded: Recorded) {
        match recorded {
            Recorded::Process(record) => {
                if let Some(pid) = self.threads.follow(&record) {
                    self.processes.table.remove(pid);
                }
                self.processes.apply(0, record);
            }
            Recorded::KernelMap(region) => self.kernel.map(region, None),
            Recorded::KernelCode(region, function) => self.kernel.map(region, Some(function)),
        }
    }

    /// Forgets the ids of the profile that was in use.
    pub fn restart(&mut self) {
        (self.stacks, self.frames, self.kernel.frames, self.words) = Default::default();
    }

    /// Says what has no names, and why.
    pub fn warn(&mut self) {
        self.files().warn();
        self.jit.warn();
    }

    /// `time` is when it was taken, on the clock of jitdumps.
    pub fn name(
        &mut self,
        stack: RecordedStack,
        time: TimeRange,
        profile: &mut Profile,
    ) -> StackId {
        let (pid, mut key) = (stack.pid.unwrap_or(NO_PID), std::mem::take(&mut self.key));
        self.processes.files.now += 1;
        let process = self.processes.table.get(pid);
        // With a jitdump's times, the same addresses may have other names at the next sample.
        let lasts =
            time == TimeRange::UNKNOWN || process.recorded.iter().all(|it| it.jitdump.is_none());
        key.clear();
        key.extend([self.kernel.mappings.version, process.mappings.version]);
        let (mut unwound, mut is_whole) = (Vec::new(), true);
        let link = stack.link;
        match gather(stack, &mut key) {
            UserCopy::Absent => {
                _ = link.and_then(|link| self.add_leaf_s_caller(pid, link, &mut key))
            }
            UserCopy::Foreign(ip) => {
                (unwound, is_whole) = (Vec::from_iter(ip.map(Frame::address)), false)
            }
            UserCopy::Known(architecture, walk, bytes) => {
                let mut state = Unfinished { walk: *walk, ..Unfinished::zeroed() };
                state.sample.key.pid = pid;
                let memory = StackMemory::Bytes(walk.sp, bytes.into());
                let mut copy = StackCopy { architecture, memory, ..StackCopy::default() };
                let (leaf, chain) =
                    finish(&state, &mut copy, None, &mut self.processes, &mut self.unwinder);
                (unwound, is_whole) =
                    ([&[leaf], &*chain.frames].concat(), chain.end == End::COMPLETE);
            }
        }
        let addresses = 2..key.len();
        key.extend(
            unwound.iter().map(|frame| frame.0).chain([unwound.len() as u64, is_whole.into()]),
        );
        let id = self.stacks.get(&*key).copied().unwrap_or_else(|| {
            let mut frames = self.resolve((pid, time), &key[addresses], &unwound, profile);
            frames.extend((!is_whole).then(|| profile.marker(TRUNCATED)));
            frames.reverse();
            let id = profile.stack(&frames);
            self.words += key.len() + OVERHEAD;
            self.stacks.extend(lasts.then(|| (key.as_slice().into(), id)));
            id
        });
        self.key = key;
        id
    }

    /// Puts the link register after the first user address of a chain, if that is in a leaf.
    fn add_leaf_s_caller(
        &mut self,
        pid: u32,
        (architecture, link): (Architecture, u64),
        chain: &mut Vec<u64>,
    ) -> Option<()> {
        let leaf = 1 + chain.iter().rposition(|&it| it == abi::PERF_CONTEXT_USER)?;
        let (address, mappings) = (*chain.get(leaf)?, &self.processes.table.get(pid).mappings);
        let (region, mask) = (mappings.find(address)?, arch::address_mask(mappings.end()? - 1));
        let file = self.processes.files.of(pid, region)?;
        let (binary, offset) = (self.processes.files.binary(file)?, region.offset_of(address));
        let rule = (offset <= Frame::MAX_OFFSET)
            .then(|| self.unwinder.tables.rule(file, binary, offset, architecture))?;
        architecture
            .returns_by_link(rule)
            .then(|| chain.insert(leaf + 1, (link & mask).saturating_sub(1)))
    }

    /// The frames, leaf first.
    fn resolve(
        &mut self,
        (pid, time): (u32, TimeRange),
        addresses: &[u64],
        unwound: &[Frame],
        profile: &mut Profile,
    ) -> Vec<FrameId> {
        let (mut frames, mut context) = (Vec::new(), 0);
        for &address in addresses {
            match (address, context) {
                (CONTEXT_USER_DEFERRED, _) => frames.push(profile.marker(TRUNCATED)),
                (abi::PERF_CONTEXT_MAX.., _) => context = address,
                (_, abi::PERF_CONTEXT_KERNEL) => {
                    let files = self.processes.files.recorded.get_or_insert_default();
                    frames.push(self.kernel.frame(address, (files, &mut self.symbolizer), profile));
                }
                (_, abi::PERF_CONTEXT_USER) => {
                    self.at_address((pid, time), address, profile, &mut frames)
                }
                _ => self.at_address((NO_PID, time), address, profile, &mut frames),
            }
        }
        for frame in unwound {
            match frame.location() {
                FrameLocation::File { file, offset } => {
                    self.in_file(file, offset, profile, &mut frames)
                }
                _ => self.at_address((pid, time), frame.0, profile, &mut frames),
            }
        }
        frames
    }

    fn at_address(
        &mut self,
        (pid, time): (u32, TimeRange),
        address: u64,
        profile: &mut Profile,
        out: &mut Vec<FrameId>,
    ) {
        let process = self.processes.table.get(pid);
        let region = process.mappings.find(address);
        if region.is_some_and(|it| it.file.as_ref().is_none_or(|file| is_shared_memory(&file.path)))
            && let Some(published) = &process.recorded
            && let Some((name, distance)) = self.jit.name(published, address, time)
        {
            return out.push(published_frame(&name, distance, address, profile));
        }
        match region.and_then(|it| Some((self.processes.files.of(pid, it)?, it.offset_of(address))))
        {
            Some((file, offset)) => self.in_file(file, offset, profile, out),
            None => {
                out.push(profile.frames.intern(profile::Frame { address, ..Default::default() }))
            }
        }
    }

    fn in_file(
        &mut self,
        file: FileId,
        offset: u64,
        profile: &mut Profile,
        out: &mut Vec<FrameId>,
    ) {
        let binary = self.processes.files.binary(file);
        let frames = self.frames.entry((file, offset)).or_insert_with(|| {
            let mut frames = Vec::new();
            match binary {
                Some(binary) => self.symbolizer.user(binary, offset, profile, &mut frames),
                None => frames.push(
                    profile.frames.intern(profile::Frame { address: offset, ..Default::default() }),
                ),
            }
            frames.into()
        });
        out.extend(frames.iter().rev());
    }
}

/// Adds the contexts and the addresses that a stack has, leaf first, and returns what is left to
/// unwind. A caller in user space gets an address inside its call instruction.
fn gather<'a>(stack: RecordedStack<'a>, out: &mut Vec<u64>) -> UserCopy<'a> {
    out.push(stack.context);
    let (start, mut context, mut is_caller, mut has_user) =
        (out.len(), stack.context, false, false);
    for address in stack.chain.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)) {
        if address >= abi::PERF_CONTEXT_MAX {
            (context, is_caller) = (address, false);
            out.push(address);
            if address == CONTEXT_USER_DEFERRED {
                break;
            }
        } else {
            let is_user = context == abi::PERF_CONTEXT_USER;
            out.push(address.saturating_sub((is_user && is_caller).into()));
            (is_caller, has_user) = (true, has_user || is_user);
        }
    }
    let copy = if has_user { UserCopy::Absent } else { stack.copy };
    let copy_has_leaf = stack.context == abi::PERF_CONTEXT_USER
        && matches!(copy, UserCopy::Known(..) | UserCopy::Foreign(Some(_)));
    if out[start..].iter().all(|&address| address >= abi::PERF_CONTEXT_MAX) && !copy_has_leaf {
        out.splice(start..start, stack.ip);
    }
    copy
}
