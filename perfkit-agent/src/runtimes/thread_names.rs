//! The names that a runtime has for threads whose own the kernel has cut to 15 bytes.

use crate::profile::Map;

const KERNEL_BYTES: usize = 15;
const MAX_THREADS: usize = 1 << 13;
/// A thread with more is named for its task, and not for itself.
const MAX_NAMES: usize = 8;

/// Of one process, by tid, so a thread also has those of earlier ones with its id. A name that could not be read is empty.
#[derive(Default)]
pub struct ThreadNames(Map<u32, Vec<Box<str>>>);

impl ThreadNames {
    pub fn may_be_cut(comm: &[u8]) -> bool {
        comm.len() == KERNEL_BYTES
    }

    pub fn has(&self, tid: u32) -> bool {
        self.0.contains_key(&tid)
    }

    /// Adds the name that a thread has now, unless it has had too many.
    pub fn learn(&mut self, tid: u32, read: impl FnOnce() -> Option<String>) {
        if self.0.len() >= MAX_THREADS {
            self.0.clear();
        }
        let names = self.0.entry(tid).or_default();
        if names.len() < MAX_NAMES {
            let name = read().unwrap_or_default().into();
            names.extend((!names.contains(&name)).then_some(name));
        }
    }

    /// The only one of a thread's names that the kernel's can stand for.
    pub fn whole(&self, tid: u32, comm: &[u8]) -> Option<&str> {
        let names = self.0.get(&tid).filter(|names| names.len() < MAX_NAMES)?;
        let mut fitting = names.iter().filter(|name| name.as_bytes().starts_with(comm));
        fitting
            .next()
            .filter(|_| Self::may_be_cut(comm) && fitting.next().is_none())
            .map(|it| &**it)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_counts_only_while_no_other_starts_the_same() {
        let mut names = super::ThreadNames::default();
        for name in ["order-dispatcher-1", "another-long-name"] {
            names.learn(7, || Some(name.into()));
        }
        assert_eq!(names.whole(7, b"order-dispatche"), Some("order-dispatcher-1"));
        assert_eq!([names.whole(7, b"order"), names.whole(8, b"order-dispatche")], [None; 2]);
        names.learn(7, || Some("order-dispatcher-2".into()));
        assert_eq!(names.whole(7, b"order-dispatche"), None);
    }
}
