//! The bytes of a file that an untrusted process has mapped.
//!
//! It is read with `pread` and never mapped, since a mapping would fault when its owner cut it
//! short. A file that is rewritten after it was opened simply has no contents.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use super::access::{self, ForeignFile, Version};
use super::id::Id;
use super::read_set::{BLOCK, BlockHash, hash};

/// No single read is larger, whatever a header claims.
pub const MAX_READ: u64 = 1 << 20;
/// After this, a file that the worker has failed on is tried again.
const RETRY_PAUSE: Duration = Duration::from_secs(60);

pub enum Source {
    File(ForeignFile),
    Memory(Box<[u8]>),
    Missing,
}

pub struct RawFile {
    pub id: Id,
    /// As the process that mapped it spells it.
    pub path: String,
    pub version: Version,
    source: Source,
    has_timed_out: AtomicBool,
    given_up: OnceLock<Instant>,
    /// By the number of the block.
    hashes: Mutex<BTreeMap<u64, BlockHash>>,
}

impl RawFile {
    pub(super) fn new(path: String, version: Version, source: Source) -> Self {
        let (has_timed_out, given_up, hashes) = Default::default();
        Self { id: Id::unique(), path, version, source, has_timed_out, given_up, hashes }
    }

    /// Whether it, or the worker that parses it, has ever failed to answer in time. What is known
    /// of it may have gaps from then on.
    pub fn is_unresponsive(&self) -> bool {
        self.has_timed_out.load(Ordering::Relaxed) || self.is_given_up()
    }

    /// Whether it has failed to answer, and is now worth opening again.
    pub fn has_recovered(&self) -> bool {
        self.is_unresponsive()
            && self.given_up.get().is_none_or(|time| time.elapsed() > RETRY_PAUSE)
            && match &self.source {
                Source::File(file) => !file.is_stalled(),
                Source::Memory(_) => true,
                Source::Missing => false,
            }
    }

    pub(super) fn time_out(&self) {
        self.has_timed_out.store(true, Ordering::Relaxed);
    }

    /// Notes that the worker has failed on it, so that no more is asked about it.
    pub(super) fn give_up(&self, cause: &io::Error) {
        static WARNED: Once = Once::new();
        let _ = self.given_up.set(Instant::now());
        let text =
            format!("stacks through {} lack names or callers: {cause}", self.path.escape_debug());
        log::debug!("{text}");
        WARNED.call_once(|| log::warn!("{text}"));
    }

    pub(super) fn is_given_up(&self) -> bool {
        self.given_up.get().is_some()
    }

    fn answered<T>(&self, outcome: io::Result<T>) -> Option<T> {
        if outcome.as_ref().is_err_and(access::is_timeout) {
            self.time_out();
        }
        outcome.ok()
    }

    pub fn is_missing(&self) -> bool {
        matches!(self.source, Source::Missing)
    }

    /// Whether it is there, and as it was when it was opened.
    pub fn is_unchanged(&self) -> bool {
        match &self.source {
            Source::File(file) => {
                self.answered(file.stat()).is_some_and(|now| now.version == self.version)
            }
            Source::Memory(_) => true,
            Source::Missing => false,
        }
    }

    /// Its descriptor, if reading that waits for no server.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        if let Source::File(file) = &self.source { file.local() } else { None }
    }

    /// Exactly `len` bytes, or `None`.
    pub fn read(&self, offset: u64, len: u64) -> Option<Vec<u8>> {
        let end = offset.checked_add(len).filter(|&end| end <= self.version.size)?;
        match &self.source {
            Source::File(file) if len <= MAX_READ => {
                let mut bytes = vec![0; len as usize];
                self.answered(file.read_version(&mut bytes, offset, self.version))?.then_some(bytes)
            }
            Source::Memory(bytes) => Some(bytes[offset as usize..end as usize].to_vec()),
            _ => None,
        }
    }

    /// The hash of a block. If that has to be read, so are up to `ahead` after it.
    pub(super) fn block_hash(&self, block: u64, ahead: u64) -> Option<BlockHash> {
        let hashes = || self.hashes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&known) = hashes().get(&block) {
            return Some(known);
        }
        let offset = block.checked_mul(BLOCK)?;
        let len = self.version.size.checked_sub(offset)?.min((1 + ahead) * BLOCK).min(MAX_READ);
        let bytes = self.read(offset, len)?;
        let found = Vec::from_iter(bytes.chunks(BLOCK as usize).map(hash));
        hashes().extend((block..).zip(found.iter().copied()));
        found.first().copied()
    }
}
