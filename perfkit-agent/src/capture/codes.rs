//! The code of runtimes that the kernel has told of, by its ids.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use perfkit_common::frame::{CodeId, Frame, Place};
use perfkit_common::maps::KNOWN_NEWS;
use perfkit_common::runtimes::CodeRef;

use super::hosts::Host;
use crate::profile::Map;
use crate::runtimes::Code;
use crate::sys::bpf::SharedWords;

/// The bytes of one generation. There are two.
const BUDGET: usize = 16 << 20;
const OVERHEAD: usize = 128;

/// The whole hash, and the code unless it could not be read.
type Entry = (u64, Option<Arc<Code>>);

/// The runtimes' code that some frames are in.
pub fn codes_of(frames: impl IntoIterator<Item = Frame>) -> impl Iterator<Item = CodeId> {
    frames.into_iter().filter_map(|frame| match frame.place() {
        Place::Runtime { code, .. } => Some(code),
        _ => None,
    })
}

pub struct Codes {
    /// The kernel sends no news whose hash is in here.
    told: SharedWords,
    young: Map<CodeId, Entry>,
    old: Map<CodeId, Entry>,
    young_bytes: usize,
}

impl Codes {
    pub fn new(told: SharedWords) -> Self {
        Self { told, young: Map::default(), old: Map::default(), young_bytes: 0 }
    }

    /// Reads some code, unless it is known.
    pub fn meet(&mut self, code: CodeRef, host: &mut Host) {
        if let Some((hash, known)) = self.young.get_mut(&code.id()) {
            // An id is only part of a hash. Code that shares one has no name, rather than another's.
            known.take_if(|_| *hash != code.hash);
            return;
        }
        let known = match self.old.remove(&code.id()) {
            Some((hash, _)) if hash != code.hash => None,
            Some((_, Some(known))) => Some(known),
            _ => {
                // Until the next sweep, one process cannot take all memory.
                let has_room = self.young_bytes <= 2 * BUDGET;
                match has_room.then(|| host.rationed(|runtimes| runtimes.read(code))).flatten() {
                    Some(known) => known.map(Arc::new),
                    // The next sample that meets it tells of it again.
                    None => return self.told[code.hash as usize % KNOWN_NEWS].store(0, Relaxed),
                }
            }
        };
        self.young_bytes += OVERHEAD + known.as_ref().map_or(0, |code| code.bytes());
        self.young.insert(code.id(), (code.hash, known));
    }

    /// `None` if it has been forgotten, and `Some(None)` if it could not be read.
    pub fn get(&self, id: CodeId) -> Option<Option<&Arc<Code>>> {
        self.young.get(&id).or_else(|| self.old.get(&id)).map(|(_, code)| code.as_ref())
    }

    /// Has the kernel tell again of all processes and code that it meets.
    pub fn ask_again(&self) {
        self.told.iter().for_each(|slot| slot.store(0, Relaxed));
    }

    /// All samples must have been read since the last call.
    pub fn sweep(&mut self) {
        if self.young_bytes > BUDGET {
            self.ask_again();
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
    }
}
