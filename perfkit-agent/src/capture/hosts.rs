//! The processes that host a runtime: tells the kernel of them, and reads the code that it meets.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aya::maps::{HashMap, MapData};
use bytemuck::Zeroable;
use perfkit_common::runtimes::{CodeRef, Layouts};

use super::files::Files;
use super::open;
use super::processes::{Process, Processes};
use crate::binary::mappings::Region;
use crate::runtimes::jit::{self, Jit};
use crate::runtimes::{self, Code, LiveMemory, Refusal, Runtime};

/// A runtime that has not started by then never will.
const MAX_START: Duration = Duration::from_secs(60);
const MAX_RUNTIMES: usize = 4;
const MAX_NOTICES: usize = 16;
/// Reading one process's code takes at most one part in so many of the time, after a first burst.
const READING_SHARE: u32 = 10;
const READING_BURST: Duration = Duration::from_secs(20);

pub type KernelHosts = HashMap<MapData, u32, [u8; size_of::<Layouts>()]>;

/// The runtimes of one process. The kernel unwinds through them for as long as this is kept.
pub struct Host {
    pub memory: LiveMemory,
    pub layouts: Layouts,
    pid: u32,
    kernel: Rc<RefCell<KernelHosts>>,
    /// Each with the bias of its file.
    starting: Vec<(Box<dyn Runtime>, u64)>,
    attached: Vec<Box<dyn Runtime>>,
    biases: Vec<u64>,
    /// The time by which all reading so far will have been earned.
    paid_until: Instant,
}

impl Host {
    /// `None` if the code has gone or changed since the sample.
    pub fn read(&mut self, code: CodeRef) -> Option<Code> {
        let start = Instant::now();
        if self.paid_until > start + READING_BURST {
            return None;
        }
        let Self { memory, layouts, attached, .. } = self;
        let is_there = |runtime: &dyn Runtime, memory: &mut LiveMemory| {
            memory.refresh();
            runtime.identify(memory, layouts, code) == Some(code)
        };
        let runtime = attached.iter_mut().find(|runtime| is_there(&***runtime, memory));
        let found = runtime.and_then(|runtime| {
            runtime.read(memory, layouts, code).filter(|_| is_there(&**runtime, memory))
        });
        self.paid_until = self.paid_until.max(start) + start.elapsed() * READING_SHARE;
        found
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if !self.attached.is_empty() {
            let _ = self.kernel.borrow_mut().remove(&self.pid);
        }
    }
}

pub struct Hosts {
    kernel: Rc<RefCell<KernelHosts>>,
    /// The processes that have a runtime which is starting, and since when.
    starting: Vec<(u32, Instant)>,
    notices: BTreeSet<String>,
}

impl Hosts {
    pub fn new(kernel: KernelHosts) -> Self {
        Self { kernel: Rc::new(kernel.into()), starting: Vec::new(), notices: BTreeSet::new() }
    }

    /// Looks for runtimes in all that a process has mapped.
    pub fn inspect(&mut self, pid: u32, tid: u32, process: &mut Process, files: &mut Files) {
        for region in process.mappings.clone().iter() {
            self.inspect_region(pid, tid, region, process, files);
        }
    }

    pub fn inspect_region(
        &mut self,
        pid: u32,
        tid: u32,
        region: &Region,
        process: &mut Process,
        files: &mut Files,
    ) -> Option<()> {
        let dump = region.file.as_ref().filter(|file| jit::is_dump(&file.path));
        if dump.is_some() || files.is_jit_memory(tid, region) {
            if process.jit.is_none() {
                process.jit = Jit::of(pid, tid, &process.mappings).map(Arc::new);
            }
            let (file, metadata) = open::mapped_file(tid, region, dump?)?;
            return process.jit.as_ref().map(|jit| jit.add_dump(file, &metadata));
        }
        region.file.as_ref().filter(|file| runtimes::may_be_in(&file.path))?;
        let binary = files.of(tid, region).and_then(|file| files.binary(file))?;
        let end = region.offset_of(region.end);
        let (offset, address, _) = binary
            .elf()
            .code()
            .find(|&(offset, _, size)| offset < end && region.offset < offset + size)?;
        let bias =
            region.start.wrapping_sub(region.offset).wrapping_add(offset).wrapping_sub(address);
        let is_done =
            |host: &Host| host.biases.contains(&bias) || host.biases.len() >= MAX_RUNTIMES;
        if process.host.as_deref().is_some_and(is_done) {
            return None;
        }
        let runtime = runtimes::recognise(binary)?;
        if process.host.is_none() {
            process.host = self.open(pid, tid);
        }
        let host = process.host.as_mut()?;
        host.biases.push(bias);
        host.starting.push((runtime, bias));
        if !self.attach(host) {
            self.starting.push((pid, Instant::now()));
        }
        Some(())
    }

    fn open(&mut self, pid: u32, tid: u32) -> Option<Box<Host>> {
        let memory = LiveMemory::of(tid).inspect_err(|error| {
            if error.kind() == std::io::ErrorKind::PermissionDenied {
                self.notice("Python and Java frames are missing: reading a process's memory needs CAP_SYS_PTRACE".into());
            }
        });
        Some(Box::new(Host {
            memory: memory.ok()?,
            layouts: Layouts { salt: RandomState::new().hash_one(pid), ..Layouts::zeroed() },
            pid,
            kernel: self.kernel.clone(),
            starting: Vec::new(),
            attached: Vec::new(),
            biases: Vec::new(),
            paid_until: Instant::now(),
        }))
    }

    /// Tries again those that were starting.
    pub fn poll(&mut self, processes: &mut Processes) {
        for (pid, since) in std::mem::take(&mut self.starting) {
            let host = processes.find(pid).and_then(|process| process.host.as_mut());
            if host.is_some_and(|host| !self.attach(host)) && since.elapsed() < MAX_START {
                self.starting.push((pid, since));
            }
        }
    }

    /// Returns whether none is left starting.
    fn attach(&mut self, host: &mut Host) -> bool {
        for (mut runtime, bias) in std::mem::take(&mut host.starting) {
            match runtime.attach(&mut host.memory, bias, &mut host.layouts) {
                Ok(()) => {
                    host.attached.push(runtime);
                    let layouts: &[_; _] = bytemuck::cast_ref(&host.layouts);
                    let inserted = self.kernel.borrow_mut().insert(host.pid, layouts, 0);
                    if inserted.is_err() {
                        self.notice(
                            "some processes show only native frames: too many run Python or Java"
                                .into(),
                        );
                    }
                }
                Err(Refusal::Starting) => host.starting.push((runtime, bias)),
                Err(Refusal::Unsupported(notice)) => self.notice(notice),
            }
            host.memory.refresh();
        }
        host.starting.is_empty()
    }

    fn notice(&mut self, text: String) {
        if self.notices.len() < MAX_NOTICES && !self.notices.contains(&text) {
            log::warn!("{text}");
            self.notices.insert(text);
        }
    }
}
