//! What each process had mapped, as of the record that is being handled.
//!
//! The kernel's unwinder needs none of this. It serves the agent when it finishes a stack, and
//! gives perf.data its addresses. A process that began before perfkit is read from `/proc` once
//! something needs it.

use std::rc::Rc;
use std::sync::Arc;

use perfkit_common::frame::FileId;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::cgroup_v1::CgroupV1;
use super::program::Program;
use super::runtime_process::RuntimeProcess;
use super::task::Task;
use crate::binaries::mappings::{Mappings, Region};
use crate::profile::Map;
use crate::runtimes::ThreadNames;
use crate::runtimes::jit::Jit;

/// `/proc` is read at most this often for one process, in nanoseconds: it takes the process's lock.
const READ_GAP: u64 = 100_000_000;

#[derive(Default)]
pub struct Process {
    /// Shared with the parent until either maps something.
    pub mappings: Rc<Mappings>,
    /// The files whose regions the output has been told of.
    pub announced: Vec<FileId>,
    pub task: Task,
    pub program: Program,
    pub cgroup_v1: CgroupV1,
    /// Whether all of `mappings` has been searched for runtimes.
    pub is_inspected: bool,
    pub runtime: Option<Box<RuntimeProcess>>,
    pub thread_names: ThreadNames,
    /// The process from which it has inherited its runtimes.
    pub forked_from: Option<u32>,
    /// Whether it has a runtime of a version that perfkit does not know.
    pub has_unknown_runtime: bool,
    /// Present once it has code that is in no file.
    pub jit: Option<Arc<Jit>>,
    /// Present if it is a process of a recording.
    pub recorded: Option<Published>,
    /// Whether `mappings` has all that the process has.
    complete: bool,
    next_read: u64,
    life: Life,
    /// The kernel's hash of its start and its execs, once it has been sampled.
    identity: Option<u64>,
}

/// Where the names of a recorded process's compiled code are.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Published {
    /// The process that last mapped memory for such code here: this one, or an ancestor.
    pub pid: Option<u32>,
    pub jitdump: Option<Rc<str>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Life {
    /// Nothing says that the end of this process will be reported, or its main thread has exited.
    #[default]
    Unsure,
    Running,
    /// It is kept for one more round, for the samples that are still on their way.
    Gone,
}

impl Process {
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// Reads the mappings through one of the threads, unless they are known.
    pub fn complete(&mut self, tid: u32, time: u64) {
        if !self.complete {
            self.read_again(tid, time);
        }
    }

    /// Replaces the mappings with those that `/proc` shows now, if it does.
    pub fn read_again(&mut self, tid: u32, time: u64) {
        if time < self.next_read || self.recorded.is_some() {
            return;
        }
        self.next_read = time + READ_GAP;
        if let Some(mappings) = Mappings::read(tid) {
            (self.mappings, self.complete) = (Rc::new(mappings), true);
            self.announced.clear();
        }
    }

    /// Asks its runtimes for the name that a thread had at `time`.
    pub fn read_thread_name(&mut self, tid: u32, time: u64) {
        if let Some(runtime) =
            self.runtime.as_mut().filter(|it| it.runtimes.layouts.has_thread_names())
        {
            self.thread_names.learn(tid, time, || runtime.thread_name(tid));
        }
    }

    pub fn map(&mut self, region: Region) {
        Rc::make_mut(&mut self.mappings).insert(region);
        self.announced.clear();
    }
}

#[derive(Default)]
pub struct ProcessTable {
    processes: Map<u32, Process>,
    is_recorded: bool,
}

impl ProcessTable {
    /// For the processes of a recording, of which `/proc` knows nothing.
    pub fn recorded() -> Self {
        Self { is_recorded: true, ..Self::default() }
    }

    pub fn remove(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }

    pub fn get(&mut self, pid: u32) -> &mut Process {
        let recorded = self.is_recorded.then(Published::default);
        let new = || Process { complete: recorded.is_some(), recorded, ..Process::default() };
        self.processes.entry(pid).or_insert_with(new)
    }

    pub fn find(&mut self, pid: u32) -> Option<&mut Process> {
        self.processes.get_mut(&pid)
    }

    /// The child may be gone before its first sample is read, so the parent is read in its place.
    pub fn fork(&mut self, pid: u32, parent: u32, parent_thread: u32, time: u64) {
        let parent = self.get(parent);
        parent.complete(parent_thread, time);
        let (mappings, complete) = (parent.mappings.clone(), parent.complete);
        let (task, life) = (parent.task.inherited(), Life::Running);
        let is_inspected = parent.is_inspected && parent.jit.is_none();
        let (program, cgroup_v1) = (parent.program.clone(), parent.cgroup_v1.inherited());
        let recorded = parent.recorded.clone();
        self.processes.insert(
            pid,
            Process {
                mappings,
                complete,
                task,
                program,
                cgroup_v1,
                life,
                is_inspected,
                recorded,
                ..Process::default()
            },
        );
    }

    pub fn exec(&mut self, pid: u32, comm: [u8; 16]) {
        let before = self.processes.remove(&pid).unwrap_or_default();
        self.processes.insert(
            pid,
            Process {
                program: before.program.next(comm),
                cgroup_v1: before.cgroup_v1.inherited(),
                complete: true,
                is_inspected: true,
                life: Life::Running,
                recorded: self.is_recorded.then(Published::default),
                ..Process::default()
            },
        );
    }

    /// Other threads may outlive the main one.
    pub fn main_thread_exited(&mut self, pid: u32) {
        self.processes.entry(pid).and_modify(|process| process.life = Life::Unsure);
    }

    /// Notes which process a sample has met. If that is another than before, the record of its
    /// fork or exec was lost.
    pub fn sampled(&mut self, pid: u32, identity: u64) {
        let process = self.get(pid);
        if process.identity.is_some_and(|known| known != identity) {
            *process = Process::default();
        }
        process.identity = Some(identity);
    }

    /// After records were lost, all mappings have to be read again. A runtime holds for as long as
    /// its memory does, and the rest until [`Self::sampled`] finds otherwise.
    pub fn forget_mappings(&mut self) {
        self.processes.retain(|_, process| {
            process.runtime.take_if(|host| host.runtimes.memory.is_gone());
            (process.mappings, process.complete, process.next_read) = Default::default();
            (process.is_inspected, process.life) = (false, Life::Unsure);
            process.runtime.is_some() || process.identity.is_some()
        });
    }

    /// Drops the processes that were already gone at the last call.
    pub fn sweep(&mut self) {
        self.processes.retain(|&pid, process| {
            let was_gone = process.life == Life::Gone;
            let exists = |pid| test_kill_process(pid) != Err(Errno::SRCH);
            if process.life == Life::Unsure
                && !pid.try_into().ok().and_then(Pid::from_raw).is_some_and(exists)
            {
                process.life = Life::Gone;
            }
            !was_gone
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Higher than any pid that Linux gives.
    const PARENT: u32 = 5_000_000;
    const CHILD: u32 = 5_000_001;

    fn map(table: &mut ProcessTable, pid: u32, start: u64) {
        table.get(pid).map(Region { start, end: start + 1, offset: 0, file: None });
    }

    fn starts(table: &mut ProcessTable, pid: u32) -> Option<Vec<u64>> {
        Some(table.find(pid)?.mappings.iter().map(|region| region.start).collect())
    }

    fn family() -> ProcessTable {
        let mut table = ProcessTable::default();
        table.exec(PARENT, [0; 16]);
        map(&mut table, PARENT, 1);
        table.fork(CHILD, PARENT, PARENT, 0);
        table
    }

    #[test]
    fn a_child_has_its_parents_mappings_as_of_the_fork_until_an_exec() {
        let mut table = family();
        map(&mut table, PARENT, 2);
        map(&mut table, CHILD, 3);
        assert_eq!([PARENT, CHILD].map(|pid| starts(&mut table, pid).unwrap()), [[1, 2], [1, 3]]);
        table.exec(CHILD, [0; 16]);
        assert_eq!(starts(&mut table, CHILD), Some(vec![]));
    }

    #[test]
    fn a_process_outlasts_its_exit_by_one_sweep() {
        let mut table = family();
        table.main_thread_exited(CHILD);
        table.sweep();
        assert_eq!(starts(&mut table, CHILD), Some(vec![1]));
        table.sweep();
        assert_eq!([PARENT, CHILD].map(|pid| starts(&mut table, pid)), [Some(vec![1]), None]);
    }

    #[test]
    fn a_pid_that_has_passed_to_another_process_loses_its_mappings() {
        let mut table = family();
        for (identity, expected) in [(7, vec![1]), (7, vec![1]), (8, vec![])] {
            table.sampled(CHILD, identity);
            assert_eq!(starts(&mut table, CHILD), Some(expected));
        }
    }
}
