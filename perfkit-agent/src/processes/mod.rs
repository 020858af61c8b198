//! The processes of this machine or of a recording, as of the record that is being handled: their mappings, files,
//! runtimes, cgroups and tasks.
//!
//! The caller hands over side-band [`Record`]s in the order of their times. A process that began
//! earlier is read from `/proc` once something needs it.

mod cgroup_v1;
mod cgroups;
mod containers;
mod files;
mod kernel_runtimes;
mod open;
mod owner;
mod program;
mod record;
mod recorded;
mod runtime_process;
mod runtimes;
mod table;
mod task;
pub mod threads;

use std::sync::Arc;

use cgroup_v1::CgroupV1;
pub use cgroup_v1::hierarchy_prefix;
pub use cgroups::CgroupPaths;
pub use containers::{ApiServer, Containers, Pods};
pub use files::{Files, KernelFiles};
pub use kernel_runtimes::KernelRuntimes;
pub use owner::Owner;
use perfkit_common::maps::SampleKey;
pub use record::{KernelSymbol, Record, text, until_nul};
pub use recorded::{RecordedFiles, same_id};
use regex::bytes::Regex;
pub use runtime_process::RuntimeProcess;
pub use runtimes::RuntimeProcesses;
pub use table::{Process, ProcessTable, Published};

use crate::binaries::mappings::{Region, is_shared_memory};
use crate::events::live_thread;
use crate::profile::{Map, Pid, Profile, Thread, Tid};
use crate::runtimes::{ThreadNames, jit};

pub struct Processes {
    pub table: ProcessTable,
    pub files: Files,
    pub runtimes: RuntimeProcesses,
    cgroups: CgroupPaths,
    /// Of the processes whose exec is still to be applied.
    prefetched: Map<u32, CgroupV1>,
    /// Finds the task in a command line or a cgroup path.
    task_pattern: Option<Regex>,
    /// Present if samples are labelled. Only then are programs and environments read.
    containers: Option<Arc<Containers>>,
}

impl Processes {
    pub fn new(files: KernelFiles, runtimes: KernelRuntimes, task_pattern: Option<Regex>) -> Self {
        Self {
            table: ProcessTable::default(),
            files: Files::new(files),
            runtimes: RuntimeProcesses::new(runtimes),
            cgroups: CgroupPaths::new(),
            prefetched: Map::default(),
            task_pattern,
            containers: None,
        }
    }

    /// From now on, finds what labels are made of while it is still there.
    pub fn find_labels(&mut self, containers: Arc<Containers>) {
        self.cgroups.all().for_each(|path| containers.prefetch(path));
        self.containers = Some(containers);
    }

    /// Makes them those of a recording, for which nothing is asked of this machine but its files.
    pub fn of_recording(mut self, files: RecordedFiles) -> Self {
        (self.table, self.files.recorded) = (ProcessTable::recorded(), Some(files));
        self
    }

    /// Gets what a record names while that still exists, ahead of its turn in [`Self::apply`].
    pub fn prefetch(&mut self, record: &Record) {
        match record {
            &Record::Exec { pid, .. } => {
                self.prefetched.extend(CgroupV1::of(pid).map(|it| (pid, it)))
            }
            Record::Map { tid, region, .. } => self.files.prefetch(*tid, region),
            Record::Cgroup { path, .. } => self.containers.iter().for_each(|it| it.prefetch(path)),
            _ => {}
        }
    }

    pub fn apply(&mut self, time: u64, record: Record) {
        if let Record::Fork { pid, tid, parent, parent_thread } = record
            && pid == tid
            && parent != std::process::id()
        {
            self.inspect(parent, parent_thread, time);
        }
        let Self { table, files, runtimes, cgroups, prefetched, task_pattern, containers } = self;
        let pattern = task_pattern.as_ref();
        match record {
            Record::Fork { pid, tid, parent, parent_thread } if pid == tid => {
                let process = table.get(parent);
                process.task.read(pattern, parent_thread);
                if containers.is_some() {
                    process.program.read_if_unseen(parent_thread);
                    process.cgroup_v1.read(parent_thread, time);
                }
                table.fork(pid, parent, parent_thread, time);
                runtimes.fork(pid, parent, table, files);
            }
            Record::Rename { pid, tid, .. } => {
                let process = table.find(pid).filter(|process| process.thread_names.has(tid));
                process.into_iter().for_each(|process| process.read_thread_name(tid, time));
            }
            Record::Exec { pid, name } => {
                table.exec(pid, name);
                let process = table.get(pid);
                process.task.read(pattern, pid);
                prefetched.remove(&pid).into_iter().for_each(|it| process.cgroup_v1.update(it));
            }
            Record::Exit { pid, tid, .. } if pid == tid && files.recorded.is_none() => {
                table.main_thread_exited(pid);
                runtimes.main_thread_exited(pid);
            }
            Record::Map { pid, tid, region } => {
                let process = table.get(pid);
                if let Some(published) = &mut process.recorded {
                    note_publisher(pid, &region, published);
                } else {
                    files.hold(tid, &region);
                    process.task.read(pattern, tid);
                    region.file.iter().for_each(|file| process.program.mapped(&file.path));
                    runtimes.inspect_region(pid, tid, &region, process, files);
                }
                process.map(region);
            }
            Record::Cgroup { id, path } => {
                containers.iter().for_each(|containers| containers.prefetch(&path));
                cgroups.created(id, &path);
            }
            Record::Gap(_) => {
                log::debug!("the kernel dropped side-band records; mappings will be read again");
                table.forget_mappings();
                runtimes.remove_unknown(table);
            }
            _ => {}
        }
    }

    /// Whether an exec can change a process's task or its service.
    pub fn reads_programs(&self) -> bool {
        self.task_pattern.is_some() || self.containers.is_some()
    }

    /// For a process's first sample, which may stay in the kernel until the process has gone.
    pub fn describe(&mut self, pid: u32, tid: u32, time: u64) {
        let process = self.table.get(pid);
        process.cgroup_v1.read(tid, time);
        if self.containers.is_some() {
            process.program.read(tid);
        }
    }

    /// Looks for runtimes in a process, unless all its mappings were looked at as they came.
    pub fn inspect(&mut self, pid: u32, tid: u32, time: u64) {
        let process = self.table.get(pid);
        if !process.is_inspected && process.recorded.is_none() {
            let tid = live_thread(pid, tid).unwrap_or(pid);
            process.complete(tid, time);
            process.is_inspected = process.is_complete();
            self.runtimes.inspect(pid, tid, process, &mut self.files);
        }
    }

    /// The thread of a sample, with its texts in `profile`.
    pub fn thread(&mut self, key: &SampleKey, time: u64, profile: &mut Profile) -> Thread {
        self.describe(key.pid, key.tid, time);
        let (process, comm) = (self.table.get(key.pid), until_nul(&key.comm));
        if ThreadNames::may_be_cut(comm) && !process.thread_names.has(key.tid) {
            process.read_thread_name(key.tid, time);
        }
        let whole_name = process.thread_names.whole(key.tid, comm).map(|name| profile.text(name));
        let Process { task, program, cgroup_v1, .. } = process;
        let pattern = self.task_pattern.as_ref();
        let cgroup = cgroup_v1.or(self.cgroups.path(key.cgroup, time));
        task.read(pattern, key.tid);
        let program = self.containers.as_ref().map(|_| program.named(&key.process));
        let [executable, service] = match program {
            Some(program) if program.is_kernel_thread => [None, Some("kernel")],
            Some(program) => [program.executable.as_deref(), program.service.as_deref()],
            None => [None; 2],
        }
        .map(|text| profile.text(text.unwrap_or_default()));
        // perf gives the idle tasks of all CPUs one name.
        let mut name = |comm| profile.text(&text(if key.tid == 0 { b"swapper" } else { comm }));
        Thread {
            pid: Some(Pid(key.pid)),
            tid: Some(Tid(key.tid)),
            name: whole_name.unwrap_or_else(|| name(&key.comm)),
            process: name(&key.process),
            cgroup: profile.text(cgroup),
            task: profile.text(&task.name(pattern, cgroup, key.pid)),
            host: profile.text(&rustix::system::uname().nodename().to_string_lossy()),
            executable,
            service,
            ..Thread::default()
        }
    }

    /// Follows each round of samples: see [`RuntimeProcesses::poll`].
    pub fn poll(&mut self) {
        self.runtimes.poll(&mut self.table);
    }

    /// Frees what is no longer needed. All samples must have been read since the last call.
    pub fn sweep(&mut self, now: u64) {
        self.table.sweep();
        self.files.now = now;
        self.files.sweep();
        for pid in self.runtimes.take_postponed() {
            if let Some(process) = self.table.find(pid) {
                process.is_inspected = false;
                self.inspect(pid, pid, now);
            }
        }
    }
}

fn note_publisher(pid: u32, region: &Region, published: &mut Published) {
    match region.file.as_ref().map(|file| &*file.path).filter(|path| !is_shared_memory(path)) {
        None => published.pid = Some(pid),
        Some(path) if jit::is_dump(path) => {
            published.jitdump = Some(String::from_utf8_lossy(path).into())
        }
        Some(_) => {}
    }
}
