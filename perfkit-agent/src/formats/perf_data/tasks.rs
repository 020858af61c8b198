//! Tells perf of threads and mappings, each just before the first sample that needs it.
//!
//! perf replays records by their time, not by their place in the file. So a sample that comes late,
//! with a time before that of such a record, gets the record again.

use indexmap::IndexSet;
use perf_event_open_sys::bindings as abi;

use super::record::{Image, KERNEL, Origin, Range, Records};
use super::space::{SLOT, Space};
use crate::binaries::symbols::kernel_start_symbol;
use crate::profile::{Change, Frame, FrameKind, Map, Module, ModuleId, Pid, Profile, Tid};

/// Input that tells of no exits must not fill memory. What is dropped past these limits is made up
/// and announced again when a sample needs it.
const MAX_PROCESSES: usize = 1 << 14;
const MAX_THREADS: usize = 1 << 17;

/// The name under which perf looks for code in `/tmp/perf-PID.map`.
const ANONYMOUS: &str = "//anon";
const PAGE: u64 = 4096;

#[derive(Default)]
struct Process {
    space: Space,
    exited: Option<u64>,
}

#[derive(Default)]
struct Thread {
    pid: Option<Pid>,
    /// The name that perf has for it, and from what time.
    name: Option<(Box<str>, u64)>,
    exited: Option<u64>,
}

/// What perf has been told. Modules are those of one profile that lasts for the whole file.
#[derive(Default)]
pub struct Tasks {
    processes: Map<Pid, Process>,
    threads: Map<Tid, Thread>,
    /// The modules that samples were in, and whether each is the kernel's.
    used: IndexSet<(ModuleId, bool), foldhash::fast::RandomState>,
}

impl Tasks {
    /// Follows a change. A name in it is a text of `batch`.
    pub fn change(&mut self, out: &mut Records, at: Origin, change: Change, batch: &Profile) {
        match change {
            Change::Fork { parent, parent_thread } => {
                out.task(abi::PERF_RECORD_FORK, at, parent, parent_thread);
                self.threads.remove(&at.tid);
                if parent != at.pid {
                    let space = self.processes.get(&parent).map(|parent| parent.space.clone());
                    let mut space = space.unwrap_or_default();
                    space.forget_announcements();
                    self.processes.insert(at.pid, Process { space, exited: None });
                }
            }
            Change::Exec { name } => {
                out.comm(at, &batch.texts[name], true);
                let name = Some((batch.texts[name].clone(), at.time));
                self.threads.insert(at.tid, Thread { pid: Some(at.pid), name, exited: None });
                self.processes.remove(&at.pid);
            }
            Change::Map { module, start, len, offset } => {
                let range = Range { start, end: start.saturating_add(len), offset };
                self.processes.entry(at.pid).or_default().space.map(module, range);
            }
            // Samples go on for a moment after an exit, when perf may have dropped the thread.
            Change::Exit { parent } => {
                out.task(abi::PERF_RECORD_EXIT, at, parent, Tid(parent.0));
                self.threads.insert(at.tid, Thread { exited: Some(at.time), ..Thread::default() });
                if let Some(process) = self.processes.get_mut(&at.pid)
                    && at.pid.0 == at.tid.0
                {
                    process.exited = Some(at.time);
                    process.space.forget_announcements();
                }
            }
        }
    }

    /// Makes sure that perf has this name for the thread at this time.
    pub fn name(&mut self, out: &mut Records, at: Origin, name: &str) {
        let thread = self.threads.entry(at.tid).or_default();
        let known = thread.name.as_ref().filter(|_| thread.pid == Some(at.pid));
        let same = known.is_some_and(|(known, _)| **known == *name);
        let late = known.is_some_and(|&(_, since)| at.time < since);
        if late || !same {
            out.comm(at, name, false);
            thread.pid = Some(at.pid);
            // The other name, being later, takes over again in perf.
            thread.name = (same || !late).then(|| (name.into(), at.time));
        }
    }

    /// Notes that perf did not get the thread's name after all.
    pub fn forget_name(&mut self, tid: Tid) {
        self.threads.entry(tid).and_modify(|thread| thread.name = None);
    }

    /// Turns frames, leaf first, into a call chain, and makes sure that perf has their mappings.
    /// Their texts are those of `batch`, and their modules those of `catalog`.
    pub fn chain(
        &mut self,
        out: &mut Records,
        at: Origin,
        frames: impl Iterator<Item = Frame>,
        batch: &Profile,
        catalog: &Profile,
        chain: &mut Vec<u64>,
    ) {
        chain.clear();
        let space = &mut self.processes.entry(at.pid).or_default().space;
        let mut context = 0;
        for mut frame in frames.filter(has_machine_code) {
            // Its module may be its source file, but to perf all compiled code is anonymous memory.
            if frame.kind == FrameKind::Jit {
                frame.module = ModuleId::default();
            }
            let in_kernel = frame.kind == FrameKind::Kernel;
            let own = if in_kernel { abi::PERF_CONTEXT_KERNEL } else { abi::PERF_CONTEXT_USER };
            if std::mem::replace(&mut context, own) != own {
                chain.push(own);
            }
            let address = if in_kernel {
                if self.used.insert((frame.module, true)) {
                    map_kernel(out, catalog, frame.module, &batch.texts[frame.function]);
                }
                frame.address
            } else if let Some((address, news)) = locate(space, &frame, catalog, at.time) {
                if let Some(range) = news {
                    self.used.insert((frame.module, false));
                    let mut image = Image::of(catalog, frame.module, false);
                    if range.offset == range.start && has_no_file(&frame, catalog) {
                        image.name = ANONYMOUS;
                    }
                    out.mmap(at, range, &image);
                }
                address
            } else {
                frame.address
            };
            // perf would take a higher address for a context, and drop the whole chain.
            chain.push(address.min(abi::PERF_CONTEXT_MAX - 1));
        }
    }

    /// Drops what exited before `time`.
    pub fn prune(&mut self, time: u64) {
        self.processes.retain(|_, process| process.exited.is_none_or(|exit| exit >= time));
        self.threads.retain(|_, thread| thread.exited.is_none_or(|exit| exit >= time));
    }

    pub fn keep_within_limits(&mut self) {
        if self.processes.len() > MAX_PROCESSES || self.threads.len() > MAX_THREADS {
            self.processes.clear();
            self.threads.clear();
        }
    }

    /// Maps the kernel if no sample did: perf would warn that its addresses had been hidden.
    pub fn finish(&self, out: &mut Records, catalog: &mut Profile) {
        let path = catalog.text(KERNEL);
        if !self.used.iter().any(|&(module, _)| catalog.modules[module].path == path) {
            let kernel = catalog.modules.intern(Module { path, ..Module::default() });
            map_kernel(out, catalog, kernel, "");
        }
    }

    pub fn build_ids(&self, catalog: &Profile) -> Records {
        let mut records = Records::default();
        for &(module, in_kernel) in &self.used {
            let image = Image::of(catalog, module, in_kernel);
            // perf seeks a listed vDSO only in its cache, but an unlisted one in its own memory.
            if !image.build_id.is_empty() && image.name != "[vdso]" {
                records.build_id(&image);
            }
        }
        records
    }
}

/// Whether perf could have met a frame on the stack.
fn has_machine_code(frame: &Frame) -> bool {
    !frame.inlined && frame.kind != FrameKind::Marker && !frame.is_interpreted()
}

/// The address of a user frame, and its mapping if perf has yet to be told of it.
fn locate(
    space: &mut Space,
    frame: &Frame,
    catalog: &Profile,
    time: u64,
) -> Option<(u64, Option<Range>)> {
    let mapping = match space.find(frame.module, frame.address) {
        Some(mapping) => mapping,
        None if frame.module == ModuleId::default() && frame.kind != FrameKind::Jit => return None,
        None => {
            if has_no_file(frame, catalog) {
                let start = frame.address / PAGE * PAGE;
                let page = Range { start, end: start.checked_add(PAGE)?, offset: start };
                space.map(frame.module, page);
            } else {
                space.make_up(frame.module);
            }
            space.find(frame.module, frame.address)?
        }
    };
    let range = mapping.range;
    Some((range.start + (frame.address - range.offset), mapping.announce(time).then_some(range)))
}

/// Whether a frame holds an address rather than an offset.
fn has_no_file(frame: &Frame, catalog: &Profile) -> bool {
    let path = &*catalog.texts[catalog.modules[frame.module].path];
    frame.kind == FrameKind::Jit || frame.address >= SLOT || ["", ANONYMOUS].contains(&path)
}

/// Generated code has a module for each function, whose name perf could not look up later.
fn map_kernel(out: &mut Records, catalog: &Profile, id: ModuleId, function: &str) {
    let module = catalog.modules[id];
    let mut image = Image::of(catalog, id, true);
    let mut range = Range { start: module.start, end: module.end, offset: 0 };
    let name;
    if image.name == KERNEL {
        name = format!("{KERNEL}{}", kernel_start_symbol(&catalog.texts[module.build_id]));
        // The offset is the address of the symbol in the name, or 0 to relocate nothing.
        (image.name, range.offset) = (&name, module.start);
        if range.end <= range.start {
            (range.start, range.end) = (range.start.max(1 << 63), u64::MAX);
        }
    }
    // perf takes a record with no time at once, ahead of all that it has queued.
    match image.name {
        _ if range.end <= range.start => {}
        "[bpf]" => out.ksymbol(range, abi::PERF_RECORD_KSYMBOL_TYPE_BPF, function),
        name if name.starts_with("[__builtin__") => {
            out.ksymbol(range, abi::PERF_RECORD_KSYMBOL_TYPE_OOL, function);
        }
        _ => out.mmap(Origin::nobody(0), range, &image),
    }
}
