//! Named ranges of addresses, of which a later one replaces those that it overlaps.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// For one process, and for all. Past either, a process that adds a name loses its earlier ones.
const MAX_BYTES: usize = 16 << 20;
const MAX_BYTES_OF_ALL: usize = 64 << 20;
/// What any process may keep, whatever the others do.
const LEAST_BYTES: usize = 256 << 10;
const OVERHEAD: usize = 80;
pub const MAX_NAME: usize = 1024;

static BYTES_OF_ALL: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub struct Names {
    /// The start and the name, by the end.
    ranges: BTreeMap<u64, (u64, Box<str>)>,
    bytes: usize,
}

impl Names {
    pub fn add(&mut self, start: u64, size: u64, name: &[u8]) {
        let Some(end) = start.checked_add(size).filter(|_| size > 0) else { return };
        while let Some((&old_end, &(old_start, _))) = self.ranges.range(start + 1..).next()
            && old_start < end
        {
            self.remove(old_end);
        }
        let is_crowded = BYTES_OF_ALL.load(Relaxed) > MAX_BYTES_OF_ALL;
        if self.bytes > if is_crowded { LEAST_BYTES } else { MAX_BYTES } {
            *self = Self::default();
        }
        let name = String::from_utf8_lossy(&name[..name.len().min(MAX_NAME)]);
        self.bytes += OVERHEAD + name.len();
        BYTES_OF_ALL.fetch_add(OVERHEAD + name.len(), Relaxed);
        self.ranges.insert(end, (start, name.into()));
    }

    pub fn relocate(&mut self, from: u64, to: u64, size: u64) {
        if let Some(name) = self.remove(from.wrapping_add(size)) {
            self.add(to, size, name.as_bytes());
        }
    }

    fn remove(&mut self, end: u64) -> Option<Box<str>> {
        let (_, name) = self.ranges.remove(&end)?;
        self.bytes -= OVERHEAD + name.len();
        BYTES_OF_ALL.fetch_sub(OVERHEAD + name.len(), Relaxed);
        Some(name)
    }

    /// The name at an address, and the distance from its start.
    pub fn find(&self, address: u64) -> Option<(&str, u64)> {
        let (_, (start, name)) = self.ranges.range(address.checked_add(1)?..).next()?;
        Some((name, address.checked_sub(*start)?))
    }
}

impl Drop for Names {
    fn drop(&mut self) {
        BYTES_OF_ALL.fetch_sub(self.bytes, Relaxed);
    }
}
