//! Finishes, from a copy of the stack, an unwind that the kernel had to leave.

use std::sync::Arc;

use bytemuck::Zeroable;
use perfkit_common::frame::{FileId, Frame, FrameLocation};
use perfkit_common::maps::{FileKey, Mapping};
use perfkit_common::message::{MAX_USER_FRAMES, Unfinished, flag};
use perfkit_common::reason::{End, Truncation};
use perfkit_common::runtimes::{
    self, CodeRef, InterpreterFrames, Memory, Sampled, Thread, Workspace,
};
use perfkit_common::unwind::{Rule, UnwindSource};
use regex::bytes::Regex;

use super::codes::Codes;
use super::copied_code;
use super::tables::Tables;
use crate::arch;
use crate::binaries::mappings::{Region, is_jit_memory, is_shared_memory};
use crate::binaries::{Binary, Unwinding};
use crate::processes::{Files, Process, Processes};
use crate::runtimes::AttachedRuntimes;
use crate::sources::{Chain, StackCopy, UnwinderMaps};
use crate::sys::monotonic_now;

/// The pages of a process that are read for the steps of one stack.
const MAX_FETCHES: u32 = 4096;

/// What all processes share, and a stack may add to.
pub struct Unwinder {
    pub tables: Tables,
    pub codes: Codes,
    pub workspace: Box<Workspace>,
}

impl Unwinder {
    /// Also gives the model of processes that shares the rest of the maps.
    pub fn new(
        maps: UnwinderMaps,
        unwinding: Unwinding,
        task_pattern: Option<Regex>,
    ) -> (Self, Processes) {
        let unwinder = Self {
            tables: Tables::new(maps.tables, maps.chunks, unwinding),
            codes: Codes::new(maps.reported),
            workspace: Box::new(Workspace::zeroed()),
        };
        (unwinder, Processes::new(maps.files, maps.runtimes, task_pattern))
    }
}

/// The process as it was at the sample.
struct Saved<'a> {
    tid: u32,
    time: u64,
    address_mask: u64,
    /// The mapping that the kernel stopped in, and its file.
    first: Option<(Mapping, FileId)>,
    /// False if the process's mappings contradict the kernel's.
    is_consistent: bool,
    process: &'a mut Process,
    copy: &'a mut StackCopy,
    /// The most frames that `copy` may have.
    limit: usize,
    /// The runtimes' at the sample, unless the thread has not run since.
    epoch: Option<u64>,
    /// Whether the walk has met code that may have replaced what was sampled.
    is_outdated: bool,
    notes: Vec<u64>,
    fetches: u32,
    files: &'a mut Files,
    tables: &'a mut Tables,
    codes: &'a mut Codes,
}

/// Returns the leaf and its callers. The kernel gets the files and tables that it lacked.
///
/// `thread_pointer` is given for a thread that is not running, whose interpreter frames are yet to be listed.
pub fn finish(
    state: &Unfinished,
    copy: &mut StackCopy,
    thread_pointer: Option<u64>,
    processes: &mut Processes,
    unwinder: &mut Unwinder,
) -> (Frame, Chain) {
    let Unwinder { tables, codes, workspace } = unwinder;
    let (process, files) = (processes.table.get(state.sample.key.pid), &mut processes.files);
    let Unfinished { sample, mut walk, mapping, over_limit, epoch } = *state;
    let (tid, time, address) = (sample.key.tid, sample.header.time, walk.address());
    let in_file = (mapping.start..mapping.end).contains(&address) && mapping.file.inode != 0;
    let kernel_offset = mapping.offset.wrapping_add(address.wrapping_sub(mapping.start));
    let agrees =
        |region: &&Region| region.file.is_some() && region.offset_of(address) == kernel_offset;
    process.complete(tid, time);
    let (first, is_consistent) = if !in_file {
        (None, true)
    } else if mapping.file.inode == FileKey::COPY_INODE {
        let place = copied_code::identify(&mapping, address, (tid, time), process, files);
        (place.map(|(file, offset)| (Mapping { offset, ..mapping }, file)), true)
    } else {
        if process.mappings.find(address).filter(agrees).is_none() {
            process.read_again(tid, time);
        }
        let region = process.mappings.find(address).filter(agrees);
        (files.identify(mapping.file, tid, region).map(|file| (mapping, file)), region.is_some())
    };
    let layouts = process.runtime.as_ref().map(|runtime| runtime.runtimes.layouts);
    let mut interpreted =
        copy.interpreted.take().unwrap_or_else(|| Box::new(InterpreterFrames::zeroed()));
    let in_kernel = copy
        .frames
        .iter()
        .filter(|frame| matches!(frame.location(), FrameLocation::Kernel(_)))
        .count();
    let architecture = copy.architecture;
    let address_mask = match process.mappings.end().filter(|_| process.recorded.is_some()) {
        Some(end) => arch::address_mask(end - 1),
        None => arch::native_address_mask(),
    };
    let mut saved = Saved {
        address_mask,
        tid,
        time,
        first,
        is_consistent,
        process,
        limit: in_kernel + MAX_USER_FRAMES,
        epoch: thread_pointer.is_none().then_some(epoch),
        is_outdated: false,
        fetches: 0,
        notes: interpreted.notes().into(),
        copy,
        files,
        tables,
        codes,
    };
    if let Some((layouts, thread_pointer)) = layouts.as_ref().zip(thread_pointer) {
        let (sampled, mut labels) = (Sampled { thread_pointer, main_sp: 0 }, Vec::new());
        if layouts
            .list(workspace, sampled, &walk, &mut interpreted, &mut saved, |it| labels.push(it))
        {
            saved.copy.flags |= flag::INTERPRETER_LISTED;
        }
        saved.copy.labels = labels.into();
    }
    // Both parts of the walk must have known the runtime.
    if !layouts.is_some_and(|it| it.has_generated_code()) {
        saved.copy.flags &= !flag::RUNTIME_STEPPED;
    } else if in_kernel == saved.copy.frames.len() {
        saved.copy.flags |= flag::RUNTIME_STEPPED;
    }
    workspace.begin();
    // Some steps add no frame.
    let end = (0..2 * MAX_USER_FRAMES).find_map(|_| {
        runtimes::advance(
            architecture,
            &mut walk,
            layouts.as_ref(),
            workspace,
            &mut interpreted,
            &mut saved,
        )
    });
    let end = end.unwrap_or(End::truncated(Truncation::TooDeep));
    let mut end = runtimes::conclude(end, &mut interpreted, &mut saved);
    if saved.is_outdated {
        end = End::truncated(Truncation::BadRuntimeFrame);
    }
    if over_limit != 0 && end != End::COMPLETE {
        end = End::truncated(Truncation::CopyLimit);
    }
    processes.runtimes.keep_reads(process);
    let mut frames = std::mem::take(&mut copy.frames).into_iter();
    let leaf = frames.next().unwrap_or(Frame::address(address));
    (
        leaf,
        Chain {
            flags: copy.flags,
            labels: std::mem::take(&mut copy.labels),
            ..Chain::new(frames, end)
        },
    )
}

impl Saved<'_> {
    /// The file and the offset at an address, or `None` in anonymous memory.
    fn locate(&mut self, address: u64) -> Result<Option<(FileId, u64)>, End> {
        let place = match self.first {
            Some((first, file)) if (first.start..first.end).contains(&address) => {
                Some((file, first.offset.wrapping_add(address - first.start)))
            }
            _ if !self.is_consistent => return Err(End::truncated(Truncation::UnknownMapping)),
            _ => {
                copied_code::restore(address, self.tid, self.process, self.files);
                let region = self.process.mappings.find(address).ok_or(End::truncated(
                    if self.process.is_complete() {
                        Truncation::BadReturnAddress
                    } else {
                        Truncation::UnknownMapping
                    },
                ))?;
                self.files.of(self.tid, region).map(|file| (file, region.offset_of(address)))
            }
        };
        Ok(place.filter(|&(_, offset)| offset <= Frame::MAX_OFFSET))
    }
}

impl UnwindSource for Saved<'_> {
    fn code(&mut self, address: u64) -> Result<(Frame, Rule), End> {
        let is_recorded = self.process.recorded.is_some();
        // The memory of a recorded process is gone, so only its name can tell.
        let is_program = |binary: &&Arc<Binary>| {
            !(is_jit_memory(binary) || is_recorded && is_shared_memory(binary.path.as_bytes()))
        };
        if let Some((file, offset)) = self.locate(address)?
            && let Some(binary) = self.files.binary(file).filter(is_program)
        {
            // A guess could skip callers and leave no sign of it.
            let architecture = self.copy.architecture;
            let is_foreign = || binary.elf().machine != 0 && !binary.elf().is_for(architecture);
            if is_recorded && (binary.is_missing() || is_foreign()) {
                return Ok((Frame::file(file, offset), Rule::UNSUPPORTED));
            }
            return Ok((
                Frame::file(file, offset),
                self.tables.rule(file, binary, offset, architecture),
            ));
        }
        Ok((Frame::address(address), Rule::GUESS))
    }

    fn word(&mut self, address: u64) -> Option<u64> {
        self.copy.word(address)
    }

    fn code_before(&mut self, address: u64) -> Option<u64> {
        let (file, offset) = self.locate(address.checked_sub(8)?).ok()??;
        Some(u64::from_le_bytes(*self.files.binary(file)?.read(offset, 8)?.first_chunk()?))
    }

    fn address_mask(&self) -> u64 {
        self.address_mask
    }
}

/// A runtime's own structures outlast the sample, so they are read from the process itself.
impl Memory for Saved<'_> {
    fn peek(&mut self, address: u64) -> u64 {
        let Some(runtime) = self.process.runtime.as_mut().filter(|_| self.fetches < MAX_FETCHES)
        else {
            return 0;
        };
        let memory = &mut runtime.runtimes.memory;
        self.fetches += u32::from(!memory.has(address));
        memory.peek(address)
    }
}

impl Thread for Saved<'_> {
    fn repeat(limit: u32, body: impl FnMut(u32) -> bool) {
        (0..limit).all(body);
    }

    fn is_as_sampled(&self) -> bool {
        self.epoch.is_none()
    }

    fn notes(&self) -> &[u64] {
        &self.notes
    }

    fn is_new(&mut self, code: &CodeRef) -> bool {
        !self.codes.was_met_by(code.id(), self.time)
            || self.codes.get(code.id()).flatten().is_none()
    }

    fn announce(&mut self, code: CodeRef) {
        let Some(runtime) = &mut self.process.runtime else { return };
        let AttachedRuntimes { layouts, memory, .. } = &mut runtime.runtimes;
        let mut epoch_now = || memory.afresh(|memory| layouts.epoch(memory));
        // Code that an earlier sample met, and that is still there, was there in between.
        self.is_outdated |= !self.codes.was_met_by(code.id(), self.time)
            && self.epoch.is_some_and(|epoch| epoch != epoch_now());
        if !self.is_outdated {
            self.codes.meet(code, self.time, runtime);
        }
    }

    fn was_there(&mut self, code: CodeRef) -> bool {
        let was_there = self.is_as_sampled() || self.codes.was_met_by(code.id(), self.time);
        // Later samples can go by this sighting.
        if let Some(runtime) = self.process.runtime.as_mut().filter(|_| !was_there) {
            self.codes.meet(code, monotonic_now(), runtime);
        }
        was_there
    }

    fn is_shared_code(&mut self, address: u64) -> bool {
        self.process.mappings.find(address).is_some_and(|region| region.file.is_some())
    }

    fn push(&mut self, frame: Frame) -> bool {
        let has_room = self.copy.frames.len() < self.limit && !self.is_outdated;
        self.copy.frames.extend(has_room.then_some(frame));
        has_room
    }
}
