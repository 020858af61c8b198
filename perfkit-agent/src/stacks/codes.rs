//! The code of runtimes that the kernel has told of, by its ids.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use perfkit_common::frame::CodeId;
use perfkit_common::maps::REPORTED_SLOTS;
use perfkit_common::message::{CodeWithTexts, Notification};
use perfkit_common::runtimes::{CodeRef, MAX_TEXT};

use crate::processes::RuntimeProcess;
use crate::profile::Map;
use crate::runtimes::{self, Code};
use crate::sys::bpf::SharedWords;

/// The bytes of one generation. There are two.
const BUDGET: usize = 16 << 20;
const OVERHEAD: usize = 128;

/// Forked processes share their ids, so what one has ended too soon to tell, another may.
const MAX_TRIES: u8 = 16;

struct Entry {
    /// An id is only part of it.
    hash: u64,
    code: Option<Arc<Code>>,
    tries: u8,
    /// The time of the first sample that is known to have met it.
    since: u64,
}

pub struct Codes {
    /// The kernel sends no notification whose hash is in here.
    reported: SharedWords,
    young: Map<CodeId, Entry>,
    old: Map<CodeId, Entry>,
    young_bytes: usize,
}

impl Codes {
    pub fn new(reported: SharedWords) -> Self {
        Self { reported, young: Map::default(), old: Map::default(), young_bytes: 0 }
    }

    /// Reads some code that a sample met at `time`, unless it is known.
    pub fn meet(&mut self, code: CodeRef, time: u64, runtime: &mut RuntimeProcess) {
        self.meet_by(code, time, || runtime.within_budget(|runtimes| runtimes.read(code)));
    }

    /// The same for code whose texts the kernel has copied.
    pub fn meet_copied(&mut self, CodeWithTexts { notification, texts }: &CodeWithTexts) {
        let Notification { code, header, .. } = *notification;
        let mut lens = code.texts().into_iter().map(|(_, len)| len as usize);
        let texts = texts
            .each_ref()
            .map(|it| &bytemuck::bytes_of(it)[..lens.next().unwrap_or(0).min(MAX_TEXT)]);
        self.meet_by(code, header.time, || Some(runtimes::from_texts(code.kind, texts)));
    }

    /// `read` gives `None` if it has not tried.
    fn meet_by(&mut self, code: CodeRef, time: u64, read: impl FnOnce() -> Option<Option<Code>>) {
        let entry = self.young.entry(code.id()).or_insert_with(|| {
            let old = self.old.remove(&code.id());
            let entry = old.unwrap_or(Entry { hash: code.hash, code: None, tries: 0, since: time });
            self.young_bytes += OVERHEAD + entry.code.as_ref().map_or(0, |code| code.bytes());
            Entry { tries: 0, ..entry }
        });
        entry.since = entry.since.min(time);
        if entry.hash != code.hash {
            // Code that shares an id has no name, rather than another's.
            (entry.code, entry.tries) = (None, MAX_TRIES);
        }
        if entry.code.is_some() || entry.tries == MAX_TRIES {
            return;
        }
        // Until the next sweep, one process cannot take all memory.
        let has_room = self.young_bytes <= 2 * BUDGET;
        match has_room.then(read).flatten() {
            Some(Some(read)) => {
                self.young_bytes += read.bytes();
                entry.code = Some(Arc::new(read));
                return;
            }
            Some(None) => entry.tries += 1,
            None if entry.tries == 0 => {
                self.young.remove(&code.id());
                self.young_bytes -= OVERHEAD;
            }
            None => {}
        }
        // The next sample that meets it tells of it again.
        self.reported[code.hash as usize % REPORTED_SLOTS].store(0, Relaxed);
    }

    /// `None` if it has been forgotten, and `Some(None)` if it could not be read.
    pub fn get(&self, id: CodeId) -> Option<Option<&Arc<Code>>> {
        self.entry(id).map(|entry| entry.code.as_ref())
    }

    pub fn was_met_by(&self, id: CodeId, time: u64) -> bool {
        self.entry(id).is_some_and(|entry| entry.since <= time)
    }

    fn entry(&self, id: CodeId) -> Option<&Entry> {
        self.young.get(&id).or_else(|| self.old.get(&id))
    }

    /// Has the kernel tell again of all processes and code that it meets.
    pub fn ask_again(&self) {
        self.reported.iter().for_each(|slot| slot.store(0, Relaxed));
    }

    /// All samples must have been read since the last call.
    pub fn sweep(&mut self) {
        if self.young_bytes > BUDGET {
            self.ask_again();
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
    }
}
