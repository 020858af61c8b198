//! Reads a file in whole blocks, and notes which ones.

use std::cell::RefCell;

use crate::binaries::read_set::{BLOCK, ReadSet, hash};
use crate::profile::Map;

/// No single read is larger, whatever a header claims.
const MAX_READ: u64 = 256 << 20;
/// So many blocks are kept for the small reads of one question.
const MAX_KEPT: usize = 64;

/// Fills a buffer from an offset, and returns whether it could.
type Fetch = Box<dyn Fn(u64, &mut [u8]) -> bool>;

enum Origin {
    /// With the file's place in the request.
    File(usize, Fetch),
    Memory(Vec<u8>),
}

pub struct Blocks {
    pub size: u64,
    origin: Origin,
    kept: RefCell<Map<u64, Vec<u8>>>,
    reads: RefCell<ReadSet>,
}

impl Blocks {
    pub fn new(place: usize, size: u64, fetch: Fetch) -> Self {
        Self::with(size, Origin::File(place, fetch))
    }

    pub fn in_memory(bytes: Vec<u8>) -> Self {
        Self::with(bytes.len() as u64, Origin::Memory(bytes))
    }

    fn with(size: u64, origin: Origin) -> Self {
        Self { size, origin, kept: RefCell::default(), reads: RefCell::default() }
    }

    /// What has been read since the last call.
    pub fn take_reads(&self) -> ReadSet {
        self.kept.take();
        self.reads.take()
    }

    /// Exactly `len` bytes, or `None`. The caller bounds `len` by what it can afford.
    pub fn read(&self, offset: u64, len: u64) -> Option<Vec<u8>> {
        let end = offset.checked_add(len).filter(|&end| end <= self.size && len <= MAX_READ)?;
        let (place, fetch) = match &self.origin {
            Origin::Memory(bytes) => return Some(bytes[offset as usize..end as usize].to_vec()),
            Origin::File(place, fetch) => (*place, fetch),
        };
        let (first, last) = (offset / BLOCK, end.saturating_sub(1).max(offset) / BLOCK);
        let load = || {
            let stop = (last + 1).saturating_mul(BLOCK).min(self.size);
            let mut bytes = vec![0; (stop - first * BLOCK) as usize];
            fetch(first * BLOCK, &mut bytes).then_some(())?;
            for (number, block) in (first..).zip(bytes.chunks(BLOCK as usize)) {
                self.reads.borrow_mut().add((place, number), hash(block));
            }
            Some(bytes)
        };
        let skipped = (offset % BLOCK) as usize;
        if first < last {
            let mut bytes = load()?;
            bytes.truncate(skipped + len as usize);
            bytes.drain(..skipped);
            return Some(bytes);
        }
        let mut kept = self.kept.borrow_mut();
        if !kept.contains_key(&first) {
            if kept.len() == MAX_KEPT {
                kept.clear();
            }
            kept.insert(first, load()?);
        }
        Some(kept[&first][skipped..][..len as usize].to_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_gives_the_files_bytes_and_notes_just_their_blocks() {
        let mut random = fastrand::Rng::with_seed(1);
        let size = 5 * BLOCK + 100;
        let bytes = Vec::from_iter((0..size).map(|_| random.u8(..)));
        let copy = bytes.clone();
        let fetch = move |offset: u64, buffer: &mut [u8]| {
            buffer.copy_from_slice(&copy[offset as usize..][..buffer.len()]);
            true
        };
        let blocks = Blocks::new(2, size, Box::new(fetch));
        for _ in 0..500 {
            let offset = random.u64(..size);
            let end = (offset + random.u64(1..2 * BLOCK)).min(size);
            assert_eq!(
                blocks.read(offset, end - offset).unwrap(),
                bytes[offset as usize..end as usize]
            );
            let all = (0..).zip(bytes.chunks(BLOCK as usize));
            let touched = all.filter(|(n, _)| offset < (n + 1) * BLOCK && n * BLOCK < end);
            let expected = touched.map(|(number, block)| ((2, number), hash(block)));
            assert!(blocks.take_reads().blocks.into_iter().eq(expected));
        }
        assert_eq!([blocks.read(size, 0), blocks.read(size, 1)], [Some(vec![]), None]);
    }

    #[test]
    fn a_block_that_changes_between_two_reads_tears_the_set() {
        let fetch = |_, buffer: &mut [u8]| {
            fastrand::fill(buffer);
            true
        };
        let blocks = Blocks::new(0, 2 * BLOCK, Box::new(fetch));
        blocks.read(0, 1);
        assert!(!blocks.reads.borrow().is_torn);
        blocks.read(0, 2 * BLOCK);
        assert!(blocks.take_reads().is_torn);
    }
}
