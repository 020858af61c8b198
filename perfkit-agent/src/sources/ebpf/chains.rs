//! The chains of callers that the kernel has sent, by their hashes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use perfkit_common::maps::SampleKey;
use perfkit_common::reason::{End, Truncation};

use crate::generation::Generation;
use crate::profile::Map;
use crate::sources::Chain;
use crate::sys::bpf::SharedWords;

/// The bytes of one generation. There are two.
const BUDGET: usize = 4 << 20;
/// What a chain takes beside its frames.
const OVERHEAD_WORDS: usize = 12;

pub struct Chains {
    /// The kernel does not send a chain whose hash is in here.
    known: SharedWords,
    young: Map<u64, Arc<Chain>>,
    old: Map<u64, Arc<Chain>>,
    generation: Generation,
}

impl Chains {
    pub fn new(known: SharedWords) -> Self {
        let (young, old, generation) = Default::default();
        Self { known, young, old, generation }
    }

    pub fn insert(&mut self, hash: u64, chain: Chain) {
        let words = chain.frames.len() + chain.labels.len() + OVERHEAD_WORDS;
        if self.young.insert(hash, Arc::new(chain)).is_none() {
            self.generation.bytes += words * size_of::<u64>();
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

    /// For a new generation, has the kernel send again the chains that are still in use. All
    /// samples must have been read since the last call.
    pub fn sweep(&mut self, now: u64) {
        if self.generation.renew_if_due(BUDGET, now) {
            self.known.iter().for_each(|slot| slot.store(0, Relaxed));
            self.old = std::mem::take(&mut self.young);
        }
    }
}
