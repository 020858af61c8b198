//! The names that a runtime has for threads whose own the kernel has cut to 15 bytes.

use crate::profile::Map;
use crate::sys::monotonic_now;

const KERNEL_BYTES: usize = 15;
const MAX_THREADS: usize = 1 << 13;
/// A thread with more is named for its task, and not for itself.
const MAX_NAMES: usize = 8;

/// Of one process, by tid, so a thread also has those of earlier ones with its id.
#[derive(Default)]
pub struct ThreadNames(Map<u32, Names>);

#[derive(Default)]
struct Names {
    all: Vec<Box<str>>,
    read_at: u64,
    /// Whether it has had a name that is not among them.
    is_partial: bool,
}

impl ThreadNames {
    pub fn may_be_cut(comm: &[u8]) -> bool {
        comm.len() == KERNEL_BYTES
    }

    pub fn has(&self, tid: u32) -> bool {
        self.0.contains_key(&tid)
    }

    /// Adds the name that a thread has now, unless one has been read since `time`.
    pub fn learn(&mut self, tid: u32, time: u64, read: impl FnOnce() -> Option<String>) {
        if self.0.len() >= MAX_THREADS {
            self.0.clear();
        }
        let names = self.0.entry(tid).or_default();
        if time < names.read_at || names.is_partial {
            return;
        }
        names.read_at = monotonic_now();
        match read().map(Box::from) {
            Some(name) if names.all.contains(&name) => {}
            Some(name) if names.all.len() < MAX_NAMES => names.all.push(name),
            _ => names.is_partial = !names.all.is_empty(),
        }
    }

    /// The only one of a thread's names that the kernel's can stand for.
    pub fn whole(&self, tid: u32, comm: &[u8]) -> Option<&str> {
        let names = self.0.get(&tid).filter(|names| !names.is_partial && Self::may_be_cut(comm))?;
        let mut fitting = names.all.iter().filter(|name| name.as_bytes().starts_with(comm));
        fitting.next().filter(|_| fitting.next().is_none()).map(|name| &**name)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_counts_only_while_no_other_may_start_the_same() {
        for next in [Some("order-dispatcher-2".into()), None] {
            let mut names = super::ThreadNames::default();
            for name in ["order-dispatcher-1", "another-long-name"] {
                names.learn(7, u64::MAX, || Some(name.into()));
            }
            names.learn(7, 0, || None);
            assert_eq!(names.whole(7, b"order-dispatche"), Some("order-dispatcher-1"));
            assert_eq!([names.whole(7, b"order"), names.whole(8, b"order-dispatche")], [None; 2]);
            names.learn(7, u64::MAX, || next);
            assert_eq!(names.whole(7, b"order-dispatche"), None);
        }
    }
}
