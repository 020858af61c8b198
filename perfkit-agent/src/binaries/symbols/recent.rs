//! Keeps the names of many files within one memory budget.

use lru::LruCache;

use super::file::FileNames;
use crate::binaries::Binary;
use crate::binaries::id::WeakId;

/// What an entry costs even if its file has no symbols.
const OVERHEAD: usize = 1024;

struct Entry {
    file: WeakId,
    names: FileNames,
    bytes: usize,
}

pub struct RecentFiles {
    /// By the binary's id, so that no file is held open for the sake of its names.
    entries: LruCache<u64, Entry>,
    budget: usize,
    bytes: usize,
}

impl RecentFiles {
    pub fn new(budget: usize) -> Self {
        Self { entries: LruCache::unbounded(), budget, bytes: 0 }
    }

    /// Lends a file's names, which may grow meanwhile.
    pub fn with(
        &mut self,
        binary: &Binary,
        load: impl FnOnce() -> FileNames,
        look_up: impl FnOnce(&mut FileNames),
    ) {
        let new = || Entry { file: binary.id.downgrade(), names: load(), bytes: 0 };
        let Entry { names, bytes, .. } = self.entries.get_or_insert_mut(binary.id.number(), new);
        look_up(names);
        self.bytes -= std::mem::replace(bytes, OVERHEAD + names.bytes());
        self.bytes += *bytes;
        while self.bytes > self.budget && self.entries.len() > 1 {
            self.bytes -= self.entries.pop_lru().map_or(0, |(_, entry)| entry.bytes);
        }
    }

    /// Drops the names of files that have been closed.
    pub fn sweep(&mut self) {
        let closed = self.entries.iter().filter(|(_, entry)| entry.file.is_dropped());
        for id in Vec::from_iter(closed.map(|(&id, _)| id)) {
            self.bytes -= self.entries.pop(&id).map_or(0, |entry| entry.bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binaries::symbols::debug::Search;
    use crate::binaries::tests::open;

    #[test]
    fn the_least_recently_used_file_goes_first_and_a_closed_one_at_the_next_sweep() {
        let [a, b, c] = [(); 3].map(|()| open("/proc/self/exe"));
        let load = |binary| FileNames::load(binary, &Search::new(false, None));
        let each = OVERHEAD + load(&a).bytes();
        let mut cache = RecentFiles::new(each * 5 / 2);
        for binary in [&a, &b, &a, &c] {
            cache.with(binary, || load(binary), |_| {});
        }
        let ids = [&a, &b, &c].map(|file| file.id.number());
        assert_eq!(ids.map(|id| cache.entries.contains(&id)), [true, false, true]);
        assert_eq!(cache.bytes, 2 * each);
        drop(c);
        cache.sweep();
        assert_eq!(ids.map(|id| cache.entries.contains(&id)), [true, false, false]);
        assert_eq!(cache.bytes, each);
    }
}
