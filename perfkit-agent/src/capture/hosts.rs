//! The processes that host a runtime: finds them, tells the kernel of them, and rations their reading.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aya::maps::{HashMap, MapData};
use bytemuck::Zeroable;
use perfkit_common::frame::{FileId, Frame, Place};
use perfkit_common::maps::MAX_HOSTS;
use perfkit_common::message::flag;
use perfkit_common::runtimes::Layouts;

use super::chains::{Chain, files_of};
use super::files::Files;
use super::open;
use super::processes::{Process, Processes};
use crate::binary::mappings::Region;
use crate::runtimes::jit::{self, Jit};
use crate::runtimes::{self, Execution, Hosted, LiveMemory, Recogniser};

const MAX_RUNTIMES: usize = 4;
const MAX_NOTICES: usize = 16;
/// Reading takes at most one part in so many of the time, for one process and for all, after a burst.
const SHARES: [u32; 2] = [10, 3];
const BURST: Duration = Duration::from_secs(20);
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// A process that is still there this long after its main thread's exit has other threads.
const EXIT_TIME: Duration = Duration::from_secs(20);

pub type KernelHosts = HashMap<MapData, u32, [u8; size_of::<Layouts>()]>;

struct Shared {
    kernel: RefCell<KernelHosts>,
    paid_until: Cell<Instant>,
}

/// The kernel unwinds through the runtimes of a process for as long as this is kept.
pub struct Host {
    pub runtimes: Hosted,
    pid: u32,
    shared: Rc<Shared>,
    biases: Vec<u64>,
    /// The time by which all reading so far will have been earned.
    paid_until: Cell<Instant>,
}

impl Host {
    /// `None` if reading has had its share of the time.
    pub fn rationed<T>(&mut self, read: impl FnOnce(&mut Hosted) -> T) -> Option<T> {
        let (start, debts) = (Instant::now(), [&self.paid_until, &self.shared.paid_until]);
        if debts.iter().any(|until| until.get() > start + BURST) {
            return None;
        }
        let outcome = read(&mut self.runtimes);
        for (until, share) in debts.into_iter().zip(SHARES) {
            until.set(until.get().max(start) + start.elapsed() * share);
        }
        Some(outcome)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.shared.kernel.borrow_mut().remove(&self.pid);
    }
}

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

pub struct Hosts {
    shared: Rc<Shared>,
    recogniser: Recogniser,
    /// Those that the kernel does not know all the runtimes of.
    starting: Vec<Watched>,
    exiting: Vec<Watched>,
    notices: BTreeSet<String>,
}

impl Hosts {
    pub fn new(kernel: KernelHosts) -> Self {
        Self {
            shared: Rc::new(Shared { kernel: kernel.into(), paid_until: Instant::now().into() }),
            recogniser: Recogniser::default(),
            starting: Vec::new(),
            exiting: Vec::new(),
            notices: BTreeSet::new(),
        }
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
        let runtime = self.recogniser.runtime_in(binary)?;
        if !binary.elf().is_native {
            self.notice(
                "a Python or JVM shows only its emulator's frames: it is built for another \
                 architecture than this machine's"
                    .into(),
            );
            return None;
        }
        let end = region.offset_of(region.end);
        let (offset, address, _) = binary
            .elf()
            .code()
            .find(|&(offset, _, size)| offset < end && region.offset < offset + size)?;
        let bias =
            region.start.wrapping_sub(region.offset).wrapping_add(offset).wrapping_sub(address);
        if process.host.is_none() {
            process.host = self.open(pid, tid);
        }
        let is_new = |host: &&mut Box<Host>| {
            !host.biases.contains(&bias) && host.biases.len() < MAX_RUNTIMES
        };
        let host = process.host.as_mut().filter(is_new)?;
        host.biases.push(bias);
        host.runtimes.add(runtime, bias);
        if !self.attach(process) {
            self.starting.push(Watched::new(pid));
        }
        Some(())
    }

    /// Gives a child its parent's runtimes. The kernel has done the same at the fork, so the
    /// child gets a [`Host`] even if it has ended, which takes it out of the kernel's map.
    pub fn fork(&mut self, pid: u32, parent: u32, processes: &mut Processes, files: &mut Files) {
        let Some(layouts) = processes.get(parent).host.as_ref().map(|it| it.runtimes.layouts)
        else {
            return;
        };
        let child = processes.get(pid);
        child.host = Some(self.host(pid, LiveMemory::of(pid).unwrap_or_default(), layouts));
        child.forked_from = Some(parent);
        self.inspect(pid, pid, child, files);
    }

    /// Takes out of the kernel's map the children whose forks were not reported.
    pub fn remove_unknown(&mut self, processes: &mut Processes) {
        let mut kernel = self.shared.kernel.borrow_mut();
        for pid in Vec::from_iter(kernel.keys().take(MAX_HOSTS).map_while(Result::ok)) {
            if processes.find(pid).is_none_or(|process| process.host.is_none()) {
                let _ = kernel.remove(&pid);
            }
        }
    }

    /// Whether a stack passes through a runtime without having that runtime's own frames. This goes
    /// by the stack's files, since its process may have ended before anything was known of it.
    pub fn lacks_frames(
        &mut self,
        leaf: Frame,
        chain: &Chain,
        process: Option<&Process>,
        files: &mut Files,
    ) -> bool {
        let mut holds = |file: FileId, execution| {
            files.binary(file).and_then(|it| self.recogniser.execution_in(it)) == Some(execution)
        };
        let frames = || [leaf].into_iter().chain(chain.frames.iter().copied());
        if chain.flags & flag::GUESTS_LISTED == 0
            && files_of(frames()).any(|file| holds(file, Execution::Interpreted))
        {
            return true;
        }
        // The frame after a precise leaf need not be its caller.
        let skipped = usize::from(chain.flags & flag::PRECISE_LEAF != 0);
        // An unknown version has its frames as any JIT compiler does, and may publish their names.
        !process.is_some_and(|process| process.has_unknown_runtime)
            && frames().zip(&chain.frames).skip(skipped).any(|(callee, caller)| {
                matches!(callee.place(), Place::Address(_))
                    && files_of([*caller]).any(|file| holds(file, Execution::Generated))
            })
    }

    fn open(&mut self, pid: u32, tid: u32) -> Option<Box<Host>> {
        let memory = LiveMemory::of(tid).or_else(|_| LiveMemory::of(pid)).inspect_err(|error| {
            if error.kind() == std::io::ErrorKind::PermissionDenied {
                self.notice(
                    "Python and Java frames are missing: reading memory needs CAP_SYS_PTRACE"
                        .into(),
                );
            }
        });
        let layouts = Layouts { salt: RandomState::new().hash_one(pid), ..Layouts::zeroed() };
        Some(self.host(pid, memory.ok()?, layouts))
    }

    fn host(&self, pid: u32, memory: LiveMemory, layouts: Layouts) -> Box<Host> {
        Box::new(Host {
            runtimes: Hosted::new(memory, layouts),
            pid,
            shared: self.shared.clone(),
            biases: Vec::new(),
            paid_until: Instant::now().into(),
        })
    }

    pub fn main_thread_exited(&mut self, pid: u32) {
        self.exiting.push(Watched::new(pid));
    }

    /// Tries again those that were starting, and lets go of those that have ended.
    pub fn poll(&mut self, processes: &mut Processes) {
        self.exiting.retain_mut(|it| {
            let Some(process) = processes.find(it.pid) else { return false };
            process.host.take_if(|host| it.is_due() && host.runtimes.memory.is_gone());
            process.host.is_some() && it.since.elapsed() < EXIT_TIME
        });
        for mut it in std::mem::take(&mut self.starting) {
            let process = processes.find(it.pid).filter(|process| process.host.is_some());
            if process.is_some_and(|process| !(it.is_due() && self.attach(process))) {
                self.starting.push(it);
            }
        }
    }

    /// Returns whether that is done.
    fn attach(&mut self, process: &mut Process) -> bool {
        let Some(host) = &mut process.host else { return true };
        let Some(notices) = host.rationed(Hosted::attach) else { return false };
        process.has_unknown_runtime |= !notices.is_empty();
        notices.into_iter().for_each(|notice| self.notice(notice));
        self.publish(host) && !host.runtimes.is_starting()
    }

    /// Tells the kernel of the runtimes that are attached. Returns false if it has no room.
    pub fn publish(&mut self, host: &Host) -> bool {
        let layouts: &[_; _] = bytemuck::cast_ref(&host.runtimes.layouts);
        if host.runtimes.is_attached()
            && self.shared.kernel.borrow_mut().insert(host.pid, layouts, 0).is_err()
        {
            self.notice(
                "some processes show only native frames: too many run Python or Java".into(),
            );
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
