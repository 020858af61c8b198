//! The code of runtimes that the kernel has told of, by its ids.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use perfkit_common::frame::CodeId;
use perfkit_common::maps::REPORTED_SLOTS;
use perfkit_common::message::{CodeWithTexts, Notification};
use perfkit_common::runtimes::{CodeRef, MAX_TEXT};

use crate::generation::Generation;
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
    generation: Generation,
}

impl Codes {
    pub fn new(reported: SharedWords) -> Self {
        let (young, old, generation) = Default::default();
        Self { reported, young, old, generation }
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
            self.generation.bytes += OVERHEAD + entry.code.as_ref().map_or(0, |code| code.bytes());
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
        let has_room = self.generation.bytes <= 2 * BUDGET;
        match has_room.then(read).flatten() {
            Some(Some(read)) => {
                self.generation.bytes += read.bytes();
                entry.code = Some(Arc::new(read));
                return;
            }
            Some(None) => entry.tries += 1,
            None if entry.tries == 0 => {
                self.young.remove(&code.id());
                self.generation.bytes -= OVERHEAD;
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
    pub fn sweep(&mut self, now: u64) {
        if self.generation.renew_if_due(BUDGET, now) {
            self.ask_again();
            self.old = std::mem::take(&mut self.young);
        }
    }
}

#[cfg(test)]
#[test]
fn code_is_forgotten_once_a_whole_generation_has_not_met_it() {
    use perfkit_common::runtimes::kind;

    use crate::generation::MAX_AGE;

    let mut codes = Codes::new(SharedWords::private(REPORTED_SLOTS).unwrap());
    let [used, unused] = [1, 2].map(|n: u64| CodeRef {
        hash: perfkit_common::frame::mix(0, n),
        ..bytemuck::Zeroable::zeroed()
    });
    let read = || Some(runtimes::from_texts(kind::PHP, [b"f", b"", b"f.php"]));
    codes.meet_by(unused, 0, read);
    let mut reads = 0;
    for (now, is_kept) in
        [(0, true), (MAX_AGE + 1, true), (2 * MAX_AGE, true), (3 * MAX_AGE, false)]
    {
        codes.meet_by(used, now, || {
            reads += 1;
            read()
        });
        codes.sweep(now);
        assert_eq!(codes.get(unused.id()).is_some(), is_kept, "at {now}");
    }
    assert_eq!((codes.get(used.id()).flatten().is_some(), reads), (true, 1));
}
