//! The unwind tables that the kernel and the agent both search, in memory that they share.
//!
//! That memory has a fixed size. New tables go round it like the hand of a clock, and take the
//! place of those that have not been searched since the hand last passed.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use perfkit_common::frame::{FileId, Frame};
use perfkit_common::maps::{Chunk, MAX_CHUNKS};
use perfkit_common::unwind::{Rule, table};

use crate::arch::Architecture;
use crate::binaries::{Binary, Row, Unwinding};
use crate::profile::Map;
use crate::sys::bpf::{KernelMap, SharedWords};

pub struct Tables {
    words: SharedWords,
    kernel: KernelMap<u64, [u32; 2]>,
    chunks: Map<u64, Chunk>,
    /// The key and the end of the table at each position.
    placed: BTreeMap<u32, (u64, u32)>,
    hand: u32,
    unwinding: Unwinding,
}

impl Tables {
    pub fn new(words: SharedWords, kernel: KernelMap<u64, [u32; 2]>, unwinding: Unwinding) -> Self {
        Self { words, kernel, chunks: Map::default(), placed: BTreeMap::new(), hand: 0, unwinding }
    }

    /// The rule at an offset of a file. Its chunk is compiled and given to the kernel if need be.
    pub fn rule(
        &mut self,
        file: FileId,
        binary: &Binary,
        offset: u64,
        architecture: Architecture,
    ) -> Rule {
        let key = table::key(Frame::file(file, offset));
        let chunk = match self.chunks.get(&key) {
            Some(&chunk) => chunk,
            None => {
                let rows = binary.unwind_table(
                    offset & !(table::CHUNK_BYTES - 1),
                    architecture,
                    self.unwinding,
                );
                self.place(key, &rows)
            }
        };
        let words = &self.words[chunk.position as usize..];
        words[table::USED as usize].store(1, Relaxed);
        let row = |row| {
            let (index, shift) = table::row_at(row);
            table::PackedRow((words[index as usize].load(Relaxed) >> shift) as u32)
        };
        let (mut low, mut high) = (0, chunk.rows);
        while high - low > 1 {
            let middle = low.midpoint(high);
            if row(middle).starts_by(offset) {
                low = middle;
            } else {
                high = middle;
            }
        }
        Rule(words[table::rule_at(chunk.rows, row(low).rule()) as usize].load(Relaxed))
    }

    fn place(&mut self, key: u64, rows: &[Row]) -> Chunk {
        let count = rows.len() as u32;
        let (mut image, mut numbers) = (vec![0; table::rule_at(count, 0) as usize], Map::default());
        for (row, &(start, rule)) in (0..).zip(rows) {
            let ((index, shift), next) = (table::row_at(row), numbers.len() as u16);
            let number = *numbers.entry(rule.0).or_insert_with(|| {
                image.push(rule.0);
                next
            });
            image[index as usize] |= u64::from(table::PackedRow::new(start, number).0) << shift;
        }
        // No table takes less, so the kernel's map of chunks is never full.
        image.resize(image.len().max(self.words.len().div_ceil(MAX_CHUNKS)), 0);
        let position = self.make_room(image.len() as u32);
        self.placed.insert(position, (key, self.hand));
        let words = &self.words[position as usize..];
        words.iter().zip(image).for_each(|(word, value)| word.store(value, Relaxed));
        words[table::KEY as usize].store(key, SeqCst);
        let chunk = Chunk { position, rows: count };
        self.chunks.insert(key, chunk);
        if let Err(error) = self.kernel.insert(key, bytemuck::cast::<_, [u32; 2]>(chunk)) {
            log::debug!("cannot give the kernel an unwind table: {error}");
        }
        chunk
    }

    /// Frees `len` words, moves the hand past them, and returns where they start.
    fn make_room(&mut self, len: u32) -> u32 {
        // The kernel may mark tables as fast as the hand clears them.
        let mut reprieves = self.placed.len();
        loop {
            if (self.hand + len) as usize > self.words.len() {
                self.hand = 0;
            }
            let Some((&position, &(key, end))) =
                self.placed.range(self.hand..self.hand + len).next()
            else {
                self.hand += len;
                return self.hand - len;
            };
            let words = &self.words[position as usize..];
            if words[table::USED as usize].swap(0, Relaxed) != 0 && reprieves > 0 {
                (self.hand, reprieves) = (end, reprieves - 1);
                continue;
            }
            words[table::KEY as usize].store(0, SeqCst);
            self.kernel.remove(&key);
            self.chunks.remove(&key);
            self.placed.remove(&position);
        }
    }
}
