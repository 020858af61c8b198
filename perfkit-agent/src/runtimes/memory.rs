//! The memory of a running process.

use std::fs::File;
use std::os::unix::fs::FileExt;

use perfkit_common::runtimes::Memory;

use crate::profile::Map;

/// The fields of an object are near each other, so one read serves several.
const BLOCK: usize = 512;
const MAX_BLOCKS: usize = 1 << 12;

/// It stays with the program that the process had when it was opened, and is empty once that is gone.
pub struct LiveMemory {
    file: File,
    blocks: Map<u64, Option<[u8; BLOCK]>>,
}

impl LiveMemory {
    /// Unlike `process_vm_readv`, reading this file never waits for a process's `userfaultfd`.
    pub fn of(tid: u32) -> std::io::Result<Self> {
        File::open(format!("/proc/{tid}/mem")).map(Self::new)
    }

    /// An address is an offset in the file.
    pub fn new(file: File) -> Self {
        Self { file, blocks: Map::default() }
    }

    /// Makes later reads see what has changed.
    pub fn refresh(&mut self) {
        self.blocks = Map::default();
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        self.fill(address, &mut word).map(|()| u64::from_le_bytes(word))
    }

    /// The caller bounds `len`.
    pub fn bytes(&mut self, address: u64, len: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.fill(address, &mut bytes).map(|()| bytes)
    }

    /// A C string, of at most 64 bytes.
    pub fn c_string(&mut self, address: u64) -> String {
        let words = (0..8).map(|word| self.field(address, word * 8).to_le_bytes());
        let bytes = Vec::from_iter(words.flatten().take_while(|&byte| byte != 0));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn fill(&mut self, address: u64, into: &mut [u8]) -> Option<()> {
        let within = address as usize % BLOCK;
        if within + into.len() > BLOCK {
            return self.file.read_exact_at(into, address).ok();
        }
        if self.blocks.len() >= MAX_BLOCKS {
            self.blocks.clear();
        }
        let block = self.blocks.entry(address - within as u64).or_insert_with_key(|&start| {
            let mut block = [0; BLOCK];
            self.file.read_exact_at(&mut block, start).ok().map(|()| block)
        });
        into.copy_from_slice(&block.as_ref()?[within..][..into.len()]);
        Some(())
    }
}

impl Memory for LiveMemory {
    fn peek(&mut self, address: u64) -> u64 {
        self.word(address).unwrap_or(0)
    }
}
