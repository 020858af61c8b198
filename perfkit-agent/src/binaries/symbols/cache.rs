//! Keeps the names of many files within one memory budget.

use super::file::FileNames;
use crate::binaries::Binary;
use crate::profile::Map;

/// What an entry costs even if its file has no symbols.
const OVERHEAD: usize = 1024;

struct Entry {
    names: FileNames,
    bytes: usize,
    last_use: u64,
}

pub struct Cache {
    /// By [`Binary::id`], so that no file is held open for the sake of its names.
    entries: Map<u64, Entry>,
    budget: usize,
    bytes: usize,
    uses: u64,
}

impl Cache {
    pub fn new(budget: usize) -> Self {
        Self { entries: Map::default(), budget, bytes: 0, uses: 0 }
    }

    /// Lends a file's names, which may grow meanwhile.
    pub fn with(
        &mut self,
        binary: &Binary,
        load: impl FnOnce() -> FileNames,
        look_up: impl FnOnce(&mut FileNames),
    ) {
        let load = || Entry { names: load(), bytes: 0, last_use: 0 };
        let entry = self.entries.entry(binary.id).or_insert_with(load);
        look_up(&mut entry.names);
        self.uses += 1;
        entry.last_use = self.uses;
        self.bytes -= entry.bytes;
        entry.bytes = OVERHEAD + entry.names.bytes();
        self.bytes += entry.bytes;
        if self.bytes > self.budget {
            self.evict();
        }
    }

    /// Frees more than it must, so that the sort is rare. The file in use stays.
    fn evict(&mut self) {
        let mut ages: Vec<_> = self.entries.iter().map(|(&id, e)| (e.last_use, id)).collect();
        ages.sort_unstable();
        ages.pop();
        for (_, id) in ages {
            if self.bytes <= self.budget - self.budget / 8 {
                break;
            }
            self.bytes -= self.entries.remove(&id).map_or(0, |entry| entry.bytes);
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
        let mut cache = Cache::new(each * 5 / 2);
        for binary in [&a, &b, &a, &c] {
            cache.with(binary, || load(binary), |_| {});
        }
        assert_eq!([a, b, c].map(|file| cache.entries.contains_key(&file.id)), [true, false, true]);
        assert_eq!(cache.bytes, 2 * each);
    }
}
