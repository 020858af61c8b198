//! The contents that an answer about a binary rests on.
//!
//! A parser gives the same answer for any file of the same size that has these blocks. So an answer
//! is keyed by content, though a file of gigabytes is never read whole.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const BLOCK: u64 = 8192;

pub type BlockHash = [u8; 32];

pub fn hash(block: &[u8]) -> BlockHash {
    blake3::hash(block).into()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReadSet {
    /// By the file's place in the request, and the number of the block.
    pub blocks: BTreeMap<(usize, u64), BlockHash>,
    /// Whether a block was read twice, with other contents. No file then has what was read.
    pub is_torn: bool,
}

impl ReadSet {
    pub fn add(&mut self, place: (usize, u64), hash: BlockHash) {
        self.is_torn |= self.blocks.insert(place, hash).is_some_and(|before| before != hash);
    }

    pub fn merge(&mut self, other: &Self) {
        self.is_torn |= other.is_torn;
        other.blocks.iter().for_each(|(&place, &hash)| self.add(place, hash));
    }

    /// About the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.blocks.len() * 80
    }
}
