//! Keeps the names of many files within one memory budget.

use lru::LruCache;

use super::file::FileNames;
use crate::binaries::Binary;

/// What an entry costs even if its file has no symbols.
const OVERHEAD: usize = 1024;

pub struct RecentFiles {
    /// By the binary's id, so that no file is held open for the sake of its names. Each has its size.
    entries: LruCache<u64, (FileNames, usize)>,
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
        let (names, bytes) = self.entries.get_or_insert_mut(binary.id, || (load(), 0));
        look_up(names);
        self.bytes -= std::mem::replace(bytes, OVERHEAD + names.bytes());
        self.bytes += *bytes;
        while self.bytes > self.budget && self.entries.len() > 1 {
            self.bytes -= self.entries.pop_lru().map_or(0, |(_, (_, bytes))| bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binaries::symbols::debug::Search;
    use crate::binaries::tests::open;

    #[test]
    fn the_least_recently_used_file_goes_first() {
        let [a, b, c] = [(); 3].map(|()| open("/proc/self/exe"));
        let load = |binary| FileNames::load(binary, &Search::new(false, None));
        let each = OVERHEAD + load(&a).bytes();
        let mut cache = RecentFiles::new(each * 5 / 2);
        for binary in [&a, &b, &a, &c] {
            cache.with(binary, || load(binary), |_| {});
        }
        assert_eq!([a, b, c].map(|file| cache.entries.contains(&file.id)), [true, false, true]);
        assert_eq!(cache.bytes, 2 * each);
    }
}
