//! The name of each thread, and whether its samples are wanted. A sample itself has only its ids.

use std::collections::HashSet;

use perfkit_common::maps::SampleKey;

use crate::events::{Scope, Target};
use crate::processes::Record;
use crate::processes::threads::{self, Name, padded, unnamed};
use crate::sys::status::Status;

pub struct Threads {
    threads: threads::Threads,
    /// perfkit's own pid, if its thread has the events that a command inherits.
    launcher: Option<u32>,
    /// The command, while it is still a copy of perfkit.
    before_exec: Option<u32>,
    /// The processes to sample, if their children are left out.
    only: Option<HashSet<u32>>,
}

impl Threads {
    pub fn new(target: &Target) -> Self {
        let only = match &target.scope {
            Scope::Processes(pids) if !target.inherits => Some(pids.iter().copied().collect()),
            Scope::Command if !target.inherits => Some(HashSet::new()),
            _ => None,
        };
        let launcher = (target.scope == Scope::Command).then(std::process::id);
        Self { threads: threads::Threads::default(), launcher, before_exec: None, only }
    }

    pub fn follow(&mut self, record: &Record) {
        match *record {
            Record::Fork { pid, parent, parent_thread, .. } => {
                if Some(parent) == self.launcher && pid != parent {
                    self.before_exec = Some(pid);
                    self.only.iter_mut().for_each(|only| _ = only.insert(pid));
                }
                self.name(parent, parent_thread);
            }
            Record::Exec { pid, .. } => _ = self.before_exec.take_if(|command| *command == pid),
            Record::Gap(_) => self.before_exec = None,
            _ => {}
        }
        self.threads.follow(record);
    }

    /// Fills in the names, and returns whether the sample is wanted. `origin` is the thread that
    /// its event was opened for.
    pub fn describe(&mut self, key: &mut SampleKey, origin: Option<u32>) -> bool {
        if [self.launcher, self.before_exec].contains(&Some(key.pid)) || !self.is_named(key.pid) {
            return false;
        }
        (key.process, key.comm) = (self.name(key.pid, key.pid), self.name(key.pid, key.tid));
        let thread = self.threads.get(key.pid, key.tid);
        origin.is_none_or(|origin| *thread.sampled_through.get_or_insert(origin) == origin)
    }

    fn is_named(&mut self, pid: u32) -> bool {
        let Some(only) = &mut self.only else { return true };
        // After a delay there is no record of the command's fork, so its parent tells.
        let is_command =
            |launcher| Status::read(pid).and_then(|it| it.number("PPid:")) == Some(launcher);
        if only.is_empty() && self.launcher.is_some_and(is_command) {
            only.insert(pid);
        }
        only.contains(&pid)
    }

    /// A thread that began before perfkit is looked up.
    fn name(&mut self, pid: u32, tid: u32) -> Name {
        *self.threads.get(pid, tid).name.get_or_insert_with(|| {
            let name = std::fs::read(format!("/proc/{tid}/comm"));
            name.map_or(unnamed(tid), |name| padded(name.strip_suffix(b"\n").unwrap_or(&name)))
        })
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    /// Above any real id, so that `/proc` knows none of them.
    const COMMAND: u32 = 5_000_000;

    fn sampled(threads: &mut Threads, pid: u32, tid: u32, origin: u32) -> Option<String> {
        let mut key = SampleKey { pid, tid, ..SampleKey::zeroed() };
        let is_wanted = threads.describe(&mut key, Some(origin));
        is_wanted.then(|| {
            [key.process, key.comm].map(|it| crate::processes::text(&it).into_owned()).join("/")
        })
    }

    fn launched(inherits: bool) -> Threads {
        let target = Target { inherits, ..Target::new(Scope::Command, None, Vec::new()).unwrap() };
        let (mut threads, own) = (Threads::new(&target), std::process::id());
        threads.follow(&Record::Fork {
            pid: COMMAND,
            tid: COMMAND,
            parent: own,
            parent_thread: own,
        });
        assert_eq!([own, COMMAND].map(|pid| sampled(&mut threads, pid, pid, own)), [None, None]);
        threads.follow(&Record::Exec { pid: COMMAND, name: padded(b"app") });
        threads
    }

    #[test]
    fn a_command_is_sampled_from_its_exec_and_each_thread_through_one_event() {
        let (mut threads, tid) = (launched(true), COMMAND + 1);
        threads.follow(&Record::Fork {
            pid: COMMAND,
            tid,
            parent: COMMAND,
            parent_thread: COMMAND,
        });
        assert_eq!(sampled(&mut threads, COMMAND, tid, 1).unwrap(), "app/app");
        threads.follow(&Record::Rename { pid: COMMAND, tid, name: *b"worker\0leftovers" });
        assert_eq!(sampled(&mut threads, COMMAND, tid, 1).unwrap(), "app/worker");
        assert_eq!(sampled(&mut threads, COMMAND, tid, 2), None);
    }

    #[test]
    fn without_inheritance_a_child_is_left_out() {
        let (mut threads, pid) = (launched(false), COMMAND + 1);
        threads.follow(&Record::Fork { pid, tid: pid, parent: COMMAND, parent_thread: COMMAND });
        assert_eq!(
            [pid, COMMAND].map(|pid| sampled(&mut threads, pid, pid, 1).is_some()),
            [false, true]
        );
    }
}
