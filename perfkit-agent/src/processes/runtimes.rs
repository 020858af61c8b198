//! The processes that have a runtime: finds them, tells the kernel of them, and limits the time spent reading them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytemuck::Zeroable;
use perfkit_common::maps::MAX_RUNTIME_PROCESSES;
use perfkit_common::runtimes::Layouts;

use super::files::Files;
use super::kernel_runtimes::KernelRuntimes;
use super::open;
use super::runtime_process::{RuntimeProcess, Shared};
use super::table::{Process, ProcessTable};
use crate::arch::{self, NATIVE};
use crate::binaries::Binary;
use crate::binaries::access::{Subject, is_stalled};
use crate::binaries::mappings::Region;
use crate::runtimes::jit::{self, Jit};
use crate::runtimes::{self, AttachedRuntimes, Execution, LiveMemory, Recogniser, Wanted};
use crate::time_budget::TimeBudget;

const MAX_RUNTIMES: usize = 4;
/// Of the processes whose reads are kept. Each keeps up to 2 MB.
const MAX_READ_PROCESSES: usize = 8;
const MAX_NOTICES: usize = 16;
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// A process that is still there this long after its main thread's exit has other threads.
const EXIT_TIME: Duration = Duration::from_secs(20);

/// A process to look at again, after pauses that grow.
struct Watched {
    pid: u32,
    since: Instant,
    next: Instant,
}

impl Watched {
    fn new(pid: u32) -> Self {
        Self { pid, since: Instant::now(), next: Instant::now() }
    }

    fn is_due(&mut self) -> bool {
        let now = Instant::now();
        now >= self.next && {
            self.next = now + ((now - self.since) / 8).min(MAX_PAUSE);
            true
        }
    }
}

fn empty_layouts(pid: u32) -> Layouts {
    Layouts { salt: RandomState::new().hash_one(pid), ..Layouts::zeroed() }
}

pub struct RuntimeProcesses {
    shared: Rc<Shared>,
    recogniser: Recogniser,
    /// Those that the kernel does not know all the runtimes of.
    starting: Vec<Watched>,
    exiting: Vec<Watched>,
    /// Those whose files or memory did not answer when they were inspected.
    postponed: BTreeSet<u32>,
    /// Those with blocks of memory that were read since the last poll.
    read: BTreeSet<u32>,
    notices: BTreeSet<String>,
}

impl RuntimeProcesses {
    pub fn new(kernel: KernelRuntimes) -> Self {
        Self {
            shared: Rc::new(Shared {
                kernel: kernel.into(),
                budget: TimeBudget::new(Duration::from_secs(7), 3),
            }),
            recogniser: Recogniser::default(),
            starting: Vec::new(),
            exiting: Vec::new(),
            postponed: BTreeSet::new(),
            read: BTreeSet::new(),
            notices: BTreeSet::new(),
        }
    }

    /// Looks for runtimes in all that a process has mapped.
    pub fn inspect(&mut self, pid: u32, tid: u32, process: &mut Process, files: &mut Files) {
        let mappings = process.mappings.clone();
        let mut regions = Vec::from_iter(mappings.iter());
        // V8 maps a part of its file a second time.
        regions.sort_by_key(|region| Reverse(region.end - region.start));
        for region in regions {
            self.inspect_region(pid, tid, region, process, files);
        }
        self.postpone_if_stalled(pid);
    }

    fn postpone_if_stalled(&mut self, pid: u32) {
        if is_stalled(Subject::Process(pid)) {
            self.postponed.insert(pid);
        }
    }

    /// The processes to inspect again.
    pub fn take_postponed(&mut self) -> BTreeSet<u32> {
        std::mem::take(&mut self.postponed)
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
                self.postpone_if_stalled(pid);
            }
            let (file, stat) = open::mapped_file(tid, region, dump?).ok()?;
            return process.jit.as_ref().map(|jit| jit.add_dump(file, &stat));
        }
        let path = &region.file.as_ref()?.path;
        if let Some(name) =
            path.rsplit(|&byte| byte == b'/').next().and_then(|it| str::from_utf8(it).ok())
            && let Some(emulated) = arch::emulated_by(name)
        {
            self.notice(format!("a program for {emulated} runs under qemu-user, and shows only the emulator's frames"));
        }
        runtimes::may_be_in(path).then_some(())?;
        let binary = files.of(tid, region).and_then(|file| files.binary(file))?;
        let found = self.recogniser.runtime_in(binary);
        if binary.is_unresponsive() {
            self.postponed.insert(pid);
        }
        let found = found?;
        if !binary.elf().is_for(NATIVE.architecture) {
            self.notice(
                "a runtime shows only its emulator's frames: it is built for another \
                 architecture than this machine's"
                    .into(),
            );
            return None;
        }
        let (file, end) = (binary.id.number(), region.offset_of(region.end));
        let (offset, address, _) = binary
            .elf()
            .code()
            .find(|&(offset, _, size)| offset < end && region.offset < offset + size)?;
        let bias =
            region.start.wrapping_sub(region.offset).wrapping_add(offset).wrapping_sub(address);
        if process.runtime.is_none() {
            process.runtime = self.open(pid, tid);
            self.postpone_if_stalled(pid);
        }
        let is_new = |runtime: &&mut Box<RuntimeProcess>| {
            !runtime.files.contains(&file) && runtime.files.len() < MAX_RUNTIMES
        };
        let runtime = process.runtime.as_mut().filter(is_new)?;
        runtime.files.push(file);
        runtime.runtimes.layouts.origin = if runtime.files.len() == 1 { region.start } else { 0 };
        runtime.runtimes.add(found, bias);
        if !self.attach(process) {
            self.starting.push(Watched::new(pid));
        }
        Some(())
    }

    /// Gives a child its parent's runtimes. The kernel has done the same at the fork, so the
    /// child gets a [`RuntimeProcess`] even if it has ended, which takes it out of the kernel's map.
    pub fn fork(&mut self, pid: u32, parent: u32, processes: &mut ProcessTable, files: &mut Files) {
        let Some(layouts) = processes.get(parent).runtime.as_ref().map(|it| it.runtimes.layouts)
        else {
            return;
        };
        let child = processes.get(pid);
        child.runtime =
            Some(self.runtime_process(pid, LiveMemory::of(pid).unwrap_or_default(), layouts));
        child.forked_from = Some(parent);
        self.inspect(pid, pid, child, files);
    }

    /// Makes sure that a process for which the kernel has found layouts is taken out of its map again.
    pub fn take_over(&mut self, pid: u32, process: &mut Process) {
        if process.runtime.is_none() {
            let memory = LiveMemory::of(pid).unwrap_or_default();
            process.runtime = Some(self.runtime_process(pid, memory, empty_layouts(pid)));
        }
    }

    pub fn want(&mut self, wanted: Wanted) {
        self.recogniser.wanted = wanted;
    }

    pub fn wanted(&self) -> &Wanted {
        &self.recogniser.wanted
    }

    /// Takes out of the kernel's map the children whose forks were not reported.
    pub fn remove_unknown(&mut self, processes: &mut ProcessTable) {
        let kernel = &mut self.shared.kernel.borrow_mut().by_pid;
        for pid in Vec::from_iter(kernel.keys().take(MAX_RUNTIME_PROCESSES)) {
            if processes.find(pid).is_none_or(|process| process.runtime.is_none()) {
                kernel.remove(&pid);
            }
        }
    }

    /// How the runtime in a file, if it holds one, runs its functions.
    pub fn execution_in(&mut self, binary: &Binary) -> Option<Execution> {
        self.recogniser.execution_in(binary)
    }

    fn open(&mut self, pid: u32, tid: u32) -> Option<Box<RuntimeProcess>> {
        let memory = LiveMemory::of(tid).or_else(|_| LiveMemory::of(pid)).inspect_err(|error| {
            if error.kind() == std::io::ErrorKind::PermissionDenied {
                self.notice(
                    "the frames of runtimes are missing: reading memory needs CAP_SYS_PTRACE"
                        .into(),
                );
            }
        });
        Some(self.runtime_process(pid, memory.ok()?, empty_layouts(pid)))
    }

    fn runtime_process(
        &self,
        pid: u32,
        memory: LiveMemory,
        layouts: Layouts,
    ) -> Box<RuntimeProcess> {
        Box::new(RuntimeProcess {
            runtimes: AttachedRuntimes::new(memory.with_files_of(pid), layouts),
            pid,
            shared: self.shared.clone(),
            files: Vec::new(),
            epoch: None,
            budget: TimeBudget::new(Duration::from_secs(4), 6),
        })
    }

    pub fn main_thread_exited(&mut self, pid: u32) {
        self.exiting.push(Watched::new(pid));
    }

    /// What was read for one sample serves all others that were taken before it was read, so a
    /// backlog costs few reads. [`Self::poll`] must come before any later sample.
    pub fn keep_reads(&mut self, process: &mut Process) {
        let Some(runtime) = &mut process.runtime else { return };
        if self.read.len() < MAX_READ_PROCESSES {
            self.read.insert(runtime.pid);
        } else if !self.read.contains(&runtime.pid) {
            runtime.runtimes.memory.refresh();
        }
    }

    /// Forgets what was read, tries again those that were starting, and lets go of those that have ended.
    pub fn poll(&mut self, processes: &mut ProcessTable) {
        for pid in std::mem::take(&mut self.read) {
            let runtime = processes.find(pid).and_then(|process| process.runtime.as_mut());
            runtime.into_iter().for_each(|runtime| runtime.runtimes.memory.refresh());
        }
        self.exiting.retain_mut(|it| {
            let Some(process) = processes.find(it.pid) else { return false };
            process.runtime.take_if(|runtime| it.is_due() && runtime.runtimes.memory.is_gone());
            process.runtime.is_some() && it.since.elapsed() < EXIT_TIME
        });
        for mut it in std::mem::take(&mut self.starting) {
            let process = processes.find(it.pid).filter(|process| process.runtime.is_some());
            if process.is_some_and(|process| !(it.is_due() && self.attach(process))) {
                self.starting.push(it);
            }
        }
    }

    /// Returns whether that is done.
    fn attach(&mut self, process: &mut Process) -> bool {
        let Some(runtime) = &mut process.runtime else { return true };
        let Some(notices) = runtime.within_budget(|it| it.attach(Instant::now())) else {
            return false;
        };
        process.has_unknown_runtime |= !notices.is_empty();
        notices.into_iter().for_each(|notice| self.notice(notice));
        self.publish(runtime) && !runtime.runtimes.is_starting()
    }

    /// Tells the kernel of the runtimes that are attached. Returns false if it has no room.
    pub fn publish(&mut self, runtime: &RuntimeProcess) -> bool {
        if runtime.runtimes.is_attached()
            && self
                .shared
                .kernel
                .borrow_mut()
                .insert(runtime.pid, &runtime.runtimes.layouts)
                .is_err()
        {
            self.notice("some processes show only native frames: too many have a runtime".into());
            return false;
        }
        true
    }

    fn notice(&mut self, text: String) {
        if self.notices.len() < MAX_NOTICES && !self.notices.contains(&text) {
            log::warn!("{text}");
            self.notices.insert(text);
        }
    }
}
