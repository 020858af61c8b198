//! Batches that wait on disk for one destination, and the count of those that never reached it.
//!
//! Each step leaves the folder such that, after a crash, a sample is in one entry or in one count.

mod delivery;
mod files;
#[cfg(test)]
mod tests;

pub use delivery::{Delivery, Destination, Failure, pause};
pub use files::Entry;

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, bail};

use super::health::SinkHealth;
use files::Debt;

pub struct Spool {
    folder: PathBuf,
    _lock: File,
    limit: u64,
    /// Oldest first.
    entries: VecDeque<Entry>,
    bytes: u64,
    last_id: u64,
    /// The entry that is being sent, which must not be counted as lost meanwhile.
    in_flight: Option<u64>,
    debts: BTreeMap<String, Debt>,
    health: Arc<SinkHealth>,
}

impl Spool {
    /// Creates or takes over `folder`, whose entries are to stay within `limit` bytes.
    pub fn open(folder: &Path, limit: u64, health: Arc<SinkHealth>) -> Result<Self> {
        let shown = folder.display();
        let unusable = || format!("cannot use the spool {shown}; name another with --spool");
        DirBuilder::new().recursive(true).mode(0o700).create(folder).with_context(unusable)?;
        let lock = File::create(folder.join("lock")).with_context(unusable)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another agent is using the spool {shown}; stop it, or name another --spool")
            }
            result => result.with_context(unusable)?,
        }
        let mut spool = Self {
            folder: folder.into(),
            _lock: lock,
            limit,
            entries: VecDeque::new(),
            bytes: 0,
            last_id: 0,
            in_flight: None,
            debts: BTreeMap::new(),
            health,
        };
        spool.scan().with_context(unusable)?;
        Ok(spool)
    }

    fn scan(&mut self) -> io::Result<()> {
        let _ = fs::remove_file(self.folder.join(files::DRAFT));
        for file in fs::read_dir(&self.folder)? {
            let file = file?;
            let name = file.file_name().to_string_lossy().into_owned();
            self.entries.extend(Entry::parse(&name, file.metadata()?.len()));
            self.debts.extend(Debt::parse(&name));
        }
        self.entries.make_contiguous().sort();
        self.resize(self.entries.iter().map(|entry| entry.bytes).sum());
        let counted = Vec::from_iter(self.debts.values().map(|debt| debt.last));
        let ids = self.entries.iter().map(|entry| entry.id);
        self.last_id = ids.chain(counted.iter().copied()).max().unwrap_or(0);
        counted.into_iter().for_each(|id| self.remove(id));
        Ok(())
    }

    /// Adds a batch, dropping the oldest to make room. What cannot be kept is counted.
    pub fn push(&mut self, body: &[u8], samples: u64) {
        let now = UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64);
        self.last_id = now.max(self.last_id.saturating_add(1));
        let entry = Entry { id: self.last_id, samples, bytes: body.len() as u64 + files::OVERHEAD };
        if entry.bytes > self.limit {
            return self.lose("spool_full", samples);
        }
        while self.bytes + entry.bytes > self.limit && self.drop_oldest("spool_full") {}
        while let Err(error) = files::write(&self.folder, &entry, body) {
            let is_full = matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
            if !(is_full && self.drop_oldest("disk_full")) {
                log::warn!("cannot write to the spool {}: {error}", self.folder.display());
                self.health.errors.fetch_add(1, Relaxed);
                return self.lose(if is_full { "disk_full" } else { "spool_error" }, samples);
            }
        }
        self.entries.push_back(entry);
        self.resize(self.bytes + entry.bytes);
    }

    /// Oldest first.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.entries.iter().copied()
    }

    /// An entry's body. One that cannot be read is dropped and counted.
    pub fn read(&mut self, entry: Entry) -> Option<Vec<u8>> {
        let path = self.folder.join(entry.name());
        let body = fs::read(&path).ok().and_then(|file| Some(files::body(&file)?.to_vec()));
        if body.is_none() {
            let (path, samples) = (path.display(), entry.samples);
            log::warn!("{path} is damaged or of a later version: {samples} samples are lost");
            self.discard(entry, "spool_damaged");
        }
        body
    }

    /// Deletes an entry that has arrived, or has been counted.
    pub fn remove(&mut self, id: u64) {
        let index = self.entries.iter().position(|entry| entry.id == id);
        let Some(entry) = index.and_then(|index| self.entries.remove(index)) else { return };
        self.resize(self.bytes - entry.bytes);
        let path = self.folder.join(entry.name());
        if let Some(error) = fs::remove_file(&path).err().filter(|_| path.exists()) {
            log::warn!("cannot delete {}, so a restart sends it again: {error}", path.display());
        }
    }

    /// Counts samples that never became an entry.
    pub fn lose(&mut self, reason: &str, samples: u64) {
        self.charge(reason, samples, 0);
    }

    /// Takes on losses from before this sink, which have been counted there.
    pub fn relay(&mut self, reason: &str, samples: u64) {
        self.amend(reason, |debt| debt.samples = debt.samples.saturating_add(samples));
    }

    /// The losses that the destination has yet to hear of, by reason.
    pub fn losses(&self) -> Vec<(String, u64)> {
        self.debts.iter().map(|(reason, debt)| (reason.clone(), debt.samples)).collect()
    }

    /// Forgets [`losses`](Self::losses) that the destination now has.
    pub fn settle(&mut self, losses: &[(String, u64)]) {
        for (reason, samples) in losses {
            self.amend(reason, |debt| debt.samples = debt.samples.saturating_sub(*samples));
        }
    }

    fn drop_oldest(&mut self, reason: &str) -> bool {
        let oldest = self.entries().find(|entry| Some(entry.id) != self.in_flight);
        oldest.map(|entry| self.discard(entry, reason)).is_some()
    }

    fn discard(&mut self, entry: Entry, reason: &str) {
        self.charge(reason, entry.samples, entry.id);
        self.remove(entry.id);
    }

    fn charge(&mut self, reason: &str, samples: u64, last: u64) {
        if !self.debts.contains_key(reason) {
            log::warn!("losing samples at the spool {}: {reason}", self.folder.display());
        }
        self.health.lose(reason, samples);
        self.amend(reason, |debt| {
            *debt = Debt { last, samples: debt.samples.saturating_add(samples) };
        });
    }

    /// If the disk takes not even an empty file, the count still lives in memory.
    fn amend(&mut self, reason: &str, change: impl FnOnce(&mut Debt)) {
        let debt = self.debts.entry(reason.into()).or_default();
        let old = self.folder.join(debt.name(reason));
        change(debt);
        let new = self.folder.join(debt.name(reason));
        if debt.samples == 0 {
            self.debts.remove(reason);
            let _ = fs::remove_file(old);
        } else if fs::rename(&old, &new).is_err() {
            let _ = fs::remove_file(old);
            let _ = File::create(new);
        }
    }

    fn resize(&mut self, bytes: u64) {
        self.bytes = bytes;
        self.health.spool_bytes.store(bytes, Relaxed);
    }
}
