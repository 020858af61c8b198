//! Named ranges of addresses. A later one replaces those that it overlaps, which stay valid for
//! the samples from before that.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// For one process, and for all. Past either, a process that adds a name loses its earlier ones.
const MAX_BYTES: usize = 16 << 20;
const MAX_BYTES_OF_ALL: usize = 64 << 20;
/// What any process may keep, whatever the others do.
const LEAST_BYTES: usize = 256 << 10;
const OVERHEAD: usize = 112;
pub const MAX_NAME: usize = 1024;
/// The most replaced entries that one lookup examines.
const MAX_EXAMINED: usize = 512;

static BYTES_OF_ALL: AtomicUsize = AtomicUsize::new(0);

/// The bounds of a time that is not known exactly, in monotonic nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimeRange {
    pub earliest: u64,
    pub latest: u64,
}

impl TimeRange {
    pub const UNKNOWN: Self = Self { earliest: 0, latest: u64::MAX };

    pub fn at(time: u64) -> Self {
        Self { earliest: time, latest: time }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lookup {
    /// The function, and the distance from its start.
    Named(String, u64),
    Unnamed,
    /// Several functions have been there, and the times do not tell which was sampled.
    Reused,
}

struct Entry {
    start: u64,
    end: u64,
    name: Box<str>,
    loaded: TimeRange,
}

impl Entry {
    fn bytes(&self) -> usize {
        OVERHEAD + self.name.len()
    }

    fn at(&self, address: u64) -> Lookup {
        Lookup::Named(self.name.to_string(), address - self.start)
    }
}

#[derive(Default)]
pub struct Names {
    /// By the end.
    current: BTreeMap<u64, Entry>,
    /// Each with the latest time at which it may have been replaced. The key is the logarithm of
    /// its size, which bounds the search for an address, its start, and a serial number.
    replaced: BTreeMap<(u32, u64, u64), (Entry, u64)>,
    serial: u64,
    /// No sample is older than this, so what was replaced before it is not kept.
    horizon: u64,
    /// Entries that were valid before this time have been dropped for lack of room.
    dropped_at: u64,
    bytes: usize,
}

impl Names {
    pub fn add(&mut self, start: u64, size: u64, name: &[u8], loaded: TimeRange) {
        let Some(end) = start.checked_add(size).filter(|_| size > 0) else { return };
        while let Some((&old_end, old)) = self.current.range(start + 1..).next()
            && old.start < end
        {
            self.replace(old_end, loaded);
        }
        let is_crowded = BYTES_OF_ALL.load(Relaxed) > MAX_BYTES_OF_ALL;
        let limit = if is_crowded { LEAST_BYTES } else { MAX_BYTES };
        if self.bytes > limit {
            self.drop_replaced(u64::MAX);
            self.dropped_at = loaded.latest;
        }
        if self.bytes > limit {
            self.current.clear();
            self.release(self.bytes);
        }
        let name = String::from_utf8_lossy(&name[..name.len().min(MAX_NAME)]).into();
        let entry = Entry { start, end, name, loaded };
        self.bytes += entry.bytes();
        BYTES_OF_ALL.fetch_add(entry.bytes(), Relaxed);
        self.current.insert(end, entry);
    }

    pub fn relocate(&mut self, from: u64, to: u64, size: u64, moved: TimeRange) {
        let end = from.wrapping_add(size);
        if let Some(name) = self.current.get(&end).map(|entry| entry.name.clone()) {
            self.replace(end, moved);
            self.add(to, size, name.as_bytes(), moved);
        }
    }

    /// Notes that the list was written anew.
    pub fn replace_all(&mut self, time: TimeRange) {
        while let Some((&end, _)) = self.current.first_key_value() {
            self.replace(end, time);
        }
    }

    /// Notes that no later lookup is for a sample from before `time`.
    pub fn forget_before(&mut self, time: u64) {
        self.horizon = time;
        self.drop_replaced(time);
    }

    fn drop_replaced(&mut self, time: u64) {
        let expired = self.replaced.extract_if(.., |_, (_, until)| *until <= time);
        let bytes = expired.map(|(_, (entry, _))| entry.bytes()).sum();
        self.release(bytes);
    }

    fn replace(&mut self, end: u64, time: TimeRange) {
        let Some(entry) = self.current.remove(&end) else { return };
        if time.latest <= self.horizon {
            return self.release(entry.bytes());
        }
        self.serial += 1;
        let key = ((end - entry.start).ilog2(), entry.start, self.serial);
        self.replaced.insert(key, (entry, time.latest));
    }

    fn release(&mut self, bytes: usize) {
        self.bytes -= bytes;
        BYTES_OF_ALL.fetch_sub(bytes, Relaxed);
    }

    /// What was at an address when a sample was taken.
    pub fn find(&self, address: u64, sampled: TimeRange) -> Lookup {
        let after = address.checked_add(1).and_then(|next| self.current.range(next..).next());
        let current = after.map(|(_, entry)| entry).filter(|entry| entry.start <= address);
        if let Some(entry) = current.filter(|entry| entry.loaded.latest <= sampled.earliest) {
            return entry.at(address);
        }
        if sampled.earliest < self.dropped_at {
            return current.map_or(Lookup::Unnamed, |_| Lookup::Reused);
        }
        let nearby = (0..u64::BITS).flat_map(|class| {
            let lowest = address.saturating_sub(u64::MAX >> (u64::BITS - 1 - class));
            self.replaced.range((class, lowest, 0)..=(class, address, u64::MAX))
        });
        let nearby = Vec::from_iter(nearby.map(|(_, it)| it).take(MAX_EXAMINED + 1));
        if nearby.len() > MAX_EXAMINED {
            return Lookup::Reused;
        }
        let earlier = nearby.into_iter().filter(|(entry, _)| address < entry.end);
        let earlier = Vec::from_iter(earlier.map(|(entry, until)| (entry, *until)));
        // A line of a map may be written long after its code began to run.
        if let Some(entry) = current.filter(|it| it.loaded.earliest < it.loaded.latest)
            && earlier.is_empty()
        {
            return entry.at(address);
        }
        let all = current.map(|entry| (entry, u64::MAX)).into_iter().chain(earlier);
        let mut possible = all.filter(|(entry, until)| {
            entry.loaded.earliest <= sampled.latest && sampled.earliest < *until
        });
        match possible.next() {
            None => Lookup::Unnamed,
            Some((first, _)) if possible.all(|(it, _)| it.name == first.name) => first.at(address),
            Some(_) => Lookup::Reused,
        }
    }
}

impl Drop for Names {
    fn drop(&mut self) {
        self.release(self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn between(earliest: u64, latest: u64) -> TimeRange {
        TimeRange { earliest, latest }
    }

    fn name(names: &Names, address: u64, sampled: TimeRange) -> String {
        match names.find(address, sampled) {
            Lookup::Named(name, _) => name,
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn exact_times_give_each_sample_the_function_of_its_time() {
        let mut names = Names::default();
        names.add(0x1000, 0x7f, b"old", TimeRange::at(10));
        names.add(0x1070, 0x20, b"new", TimeRange::at(20));
        names.relocate(0x1070, 0x2000, 0x20, TimeRange::at(30));
        let at = |address| [5, 15, 20, 35].map(|time| name(&names, address, TimeRange::at(time)));
        assert_eq!(at(0x107e), ["Unnamed", "old", "new", "Unnamed"]);
        assert_eq!(at(0x1000), ["Unnamed", "old", "Unnamed", "Unnamed"]);
        assert_eq!(at(0x2000), ["Unnamed", "Unnamed", "Unnamed", "new"]);
        assert_eq!(name(&names, 0x107e, between(15, 25)), "Reused");
        assert_eq!(name(&names, 0x2000, between(0, 40)), "new");
    }

    #[test]
    fn a_sample_from_the_time_in_which_a_line_was_written_gets_neither_name() {
        let mut names = Names::default();
        names.add(0x1000, 0x10, b"old", between(0, 10));
        names.add(0x1000, 0x10, b"new", between(20, 30));
        names.add(0x2000, 0x10, b"only", between(20, 30));
        let at = |address| [15, 25, 35].map(|time| name(&names, address, TimeRange::at(time)));
        assert_eq!(at(0x1000), ["old", "Reused", "new"]);
        assert_eq!(at(0x2000), ["only"; 3]);

        names.replace_all(between(40, 50));
        names.add(0x2000, 0x10, b"only", between(40, 50));
        assert_eq!(name(&names, 0x2000, TimeRange::at(45)), "only");
        names.forget_before(50);
        assert_eq!(names.bytes, OVERHEAD + "only".len());
    }
}
