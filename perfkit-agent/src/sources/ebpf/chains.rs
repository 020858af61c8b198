//! The chains of callers that the kernel has sent, by their hashes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use perfkit_common::maps::SampleKey;
use perfkit_common::reason::{End, Truncation};

use crate::profile::Map;
use crate::sources::Chain;
use crate::sys::bpf::SharedWords;

/// The words of one generation of chains. There are two.
const BUDGET_WORDS: usize = 1 << 19;
/// What a chain takes beside its frames.
const OVERHEAD_WORDS: usize = 12;

pub struct Chains {
    /// The kernel does not send a chain whose hash is in here.
    known: SharedWords,
    young: Map<u64, Arc<Chain>>,
    old: Map<u64, Arc<Chain>>,
    young_words: usize,
}

impl Chains {
    pub fn new(known: SharedWords) -> Self {
        Self { known, young: Map::default(), old: Map::default(), young_words: 0 }
    }

    pub fn insert(&mut self, hash: u64, chain: Chain) {
        let words = chain.frames.len() + chain.labels.len() + OVERHEAD_WORDS;
        if self.young.insert(hash, Arc::new(chain)).is_none() {
            self.young_words += words;
        }
    }

    pub fn find(&self, hash: u64) -> Option<Arc<Chain>> {
        self.young.get(&hash).or_else(|| self.old.get(&hash)).cloned()
    }

    /// A chain that was never stored has no frames, and says so.
    pub fn get(&self, hash: u64) -> Arc<Chain> {
        self.find(hash).unwrap_or_else(|| {
            if hash != SampleKey::NO_CHAIN {
                self.known[hash as usize % self.known.len()].store(0, Relaxed);
            }
            let end = End::truncated(Truncation::BufferFull);
            Arc::new(Chain::new([], end))
        })
    }

    /// When over budget, has the kernel send again the chains that are still in use. All samples
    /// must have been read since the last call.
    pub fn sweep(&mut self) {
        if self.young_words > BUDGET_WORDS {
            self.known.iter().for_each(|slot| slot.store(0, Relaxed));
            self.old = std::mem::take(&mut self.young);
            self.young_words = 0;
        }
    }
}
