//! The name of each thread, for the sources whose samples have only its id.

use std::collections::VecDeque;

use super::record::{Record, until_nul};
use crate::profile::Map;

/// Samples go on for a moment after an exit, so this many threads are kept past theirs.
const KEPT_AFTER_EXIT: usize = 4096;

pub type Name = [u8; 16];

#[derive(Default)]
pub struct Thread {
    pid: u32,
    pub name: Option<Name>,
    /// The thread whose events gave its first sample. Any others would count it twice.
    pub sampled_through: Option<u32>,
    has_exited: bool,
}

#[derive(Default)]
pub struct Threads {
    threads: Map<u32, Thread>,
    /// How many each process has.
    counts: Map<u32, usize>,
    exits: VecDeque<u32>,
}

impl Threads {
    pub fn name(&self, tid: u32) -> Option<Name> {
        self.threads.get(&tid)?.name
    }

    pub fn get(&mut self, pid: u32, tid: u32) -> &mut Thread {
        self.threads.entry(tid).or_insert_with(|| {
            *self.counts.entry(pid).or_default() += 1;
            Thread { pid, ..Thread::default() }
        })
    }

    /// Returns the process, if any, whose last thread has now been forgotten.
    pub fn follow(&mut self, record: &Record) -> Option<u32> {
        let (pid, tid, name) = match *record {
            Record::Fork { pid, tid, parent_thread, .. } => (pid, tid, self.name(parent_thread)),
            // Another thread may have taken the id of a main thread that has exited.
            Record::Exec { pid, name } => (pid, pid, Some(padded(&name))),
            Record::Rename { pid, tid, name } if self.get(pid, tid).pid == pid => {
                self.get(pid, tid).name = Some(padded(&name));
                return None;
            }
            Record::Rename { pid, tid, name } => (pid, tid, Some(padded(&name))),
            Record::Exit { pid, tid, .. } => return self.exit(pid, tid),
            _ => return None,
        };
        *self.counts.entry(pid).or_default() += 1;
        let old = self.threads.insert(tid, Thread { pid, name, ..Thread::default() })?;
        self.leave(old.pid)
    }

    fn exit(&mut self, pid: u32, tid: u32) -> Option<u32> {
        self.get(pid, tid).has_exited = true;
        self.exits.push_back(tid);
        let oldest = (self.exits.len() > KEPT_AFTER_EXIT).then(|| self.exits.pop_front())??;
        self.threads.get(&oldest).filter(|thread| thread.has_exited)?;
        let thread = self.threads.remove(&oldest)?;
        self.leave(thread.pid)
    }

    fn leave(&mut self, pid: u32) -> Option<u32> {
        let count = self.counts.get_mut(&pid)?;
        *count -= 1;
        (*count == 0).then(|| self.counts.remove(&pid)).map(|_| pid)
    }
}

/// The first 15 bytes, and then zeros.
pub fn padded(name: &[u8]) -> Name {
    let mut padded = [0; 16];
    padded[..15].iter_mut().zip(until_nul(name)).for_each(|(to, from)| *to = *from);
    padded
}

/// What perf calls a thread whose name it does not know.
pub fn unnamed(tid: u32) -> Name {
    padded(if tid == 0 { "swapper".into() } else { format!(":{}", tid as i32) }.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_forgotten_long_after_its_last_thread_has_exited() {
        let mut threads = Threads::default();
        threads.follow(&Record::Exec { pid: 1, name: padded(b"app") });
        threads.follow(&Record::Fork { pid: 1, tid: 2, parent: 1, parent_thread: 1 });
        let mut exit = |pid, tid| threads.follow(&Record::Exit { pid, tid, parent: 0 });
        let others = 10..10 + KEPT_AFTER_EXIT as u32;
        assert_eq!(exit(1, 1), None);
        assert!(others.clone().all(|pid| exit(pid, pid).is_none()));
        assert_eq!(exit(1, 2), Some(10));
        assert_eq!(
            others.map(|pid| exit(pid + 10_000, pid + 10_000)).collect::<Vec<_>>().pop(),
            Some(Some(1))
        );
    }
}
