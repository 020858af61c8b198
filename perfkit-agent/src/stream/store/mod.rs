//! The sink that keeps Parquet files.
//!
//! Intervals wait in the spool. When a file is due they are merged into a *sealed* file, which is
//! spooled too, with its name and the ids of its intervals. From then on each step can be repeated
//! after a crash with the same result: drop those intervals, put the file, drop the sealed copy.

mod name;
mod parcel;
mod shelf;
#[cfg(test)]
mod tests;

pub use shelf::{Folder, Shelf};

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::spool::Spool;
use super::{Interval, Sink, SinkHealth};
use crate::formats::parquet::{ParquetWriter, Purpose};
use crate::profile::{Loss, Profile};
use name::SECOND;
use parcel::{Origin, Seal};

const DAY: u64 = 86_400 * SECOND;

#[derive(Clone, Copy)]
pub struct Limits {
    /// A file ends at each multiple of this on the clock,
    pub file_time: Duration,
    /// or once its intervals take this many bytes in the spool.
    pub file_size: u64,
    pub max_age: Duration,
    /// For all of one host's files.
    pub max_size: u64,
    pub spool_size: u64,
}

pub struct Store {
    shelf: Box<dyn Shelf>,
    limits: Limits,
    intervals: Spool,
    /// Holds at most one file.
    sealed: Spool,
    health: Arc<SinkHealth>,
    /// That of the latest interval.
    latest: Option<Origin>,
    is_failing: bool,
}

impl Store {
    pub fn open(
        shelf: Box<dyn Shelf>,
        spool: &Path,
        limits: Limits,
        health: Arc<SinkHealth>,
    ) -> Result<Self> {
        let intervals = Spool::open(spool, limits.spool_size, health.clone())?;
        let sealed = Spool::open(&spool.join("sealed"), u64::MAX, Arc::default())?;
        let mut store =
            Self { shelf, limits, intervals, sealed, health, latest: None, is_failing: false };
        // Or a full spool could count as lost what the sealed file has.
        store.claim_sealed();
        Ok(store)
    }

    /// Writes out all that waits, and deletes what has expired.
    fn roll(&mut self, deadline: Option<Instant>) {
        let outcome = self.expire().and(self.flush(deadline)).and_then(|()| self.expire());
        let was_failing = std::mem::replace(&mut self.is_failing, outcome.is_err());
        let Err(error) = outcome else { return };
        self.health.errors.fetch_add(1, Relaxed);
        if !was_failing || deadline.is_some() {
            log::warn!("store: {error:#}; samples wait in the spool meanwhile");
        }
    }

    fn flush(&mut self, deadline: Option<Instant>) -> Result<()> {
        self.put_sealed()?;
        while self.intervals.entries().next().is_some() {
            self.seal()?;
            self.put_sealed()?;
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                break;
            }
        }
        Ok(())
    }

    /// Merges the oldest intervals, as many as belong in one file.
    fn seal(&mut self) -> Result<()> {
        let mut writer = ParquetWriter::new(Vec::new(), Purpose::Store)?;
        let (mut seal, mut origins, mut bytes, mut counted) = (Seal::default(), Vec::new(), 0, 0);
        for entry in Vec::from_iter(self.intervals.entries()) {
            let Some(body) = self.intervals.read(entry) else { continue };
            let Ok((origin, batches)) = parcel::unpack_interval(body) else {
                self.intervals.remove(entry.id);
                self.intervals.lose("spool_damaged", entry.samples);
                continue;
            };
            if origins.first().is_some_and(|first| !self.share_a_file(first, &origin)) {
                break;
            }
            for batch in batches {
                seal.samples += batch.samples.iter().map(|sample| sample.count).sum::<u64>();
                origin.add(batch, &mut writer)?;
            }
            origins.push(origin);
            seal.intervals.push(entry.id);
            (bytes, counted) = (bytes + entry.bytes, counted + entry.samples);
            if bytes >= self.limits.file_size {
                break;
            }
        }
        let (Some(first), Some(last)) = (origins.first(), origins.last()) else { return Ok(()) };
        let (losses, mut notice) = (self.intervals.losses(), Profile::default());
        for (reason, count) in &losses {
            let reason = notice.text(reason);
            notice.losses.push(Loss { reason, count: *count });
            counted += count;
        }
        last.add(notice, &mut writer)?;
        let content = writer.close()?;
        let end = origins.iter().map(Origin::end).max().unwrap_or_default();
        seal.name = name::of(&first.host, first.span.start, end, &content)?;
        self.sealed.push(&parcel::pack(&seal, &content)?, counted);
        // A failure here loses nothing, since the intervals stay.
        self.sealed.settle(&self.sealed.losses());
        ensure!(self.sealed.entries().next().is_some(), "the spool has no room for a whole file");
        self.intervals.settle(&losses);
        Ok(())
    }

    fn share_a_file(&self, first: &Origin, next: &Origin) -> bool {
        let since = next.span.start.checked_sub(first.span.start).map(Duration::from_nanos);
        first.host == next.host
            && first.span.start / DAY == next.span.start / DAY
            && since.is_some_and(|since| since < self.limits.file_time)
    }

    /// The sealed file, if any, whose intervals are then no longer in the spool.
    fn claim_sealed(&mut self) -> Option<(u64, Seal, bytes::Bytes)> {
        let entry = self.sealed.entries().next()?;
        let body = self.sealed.read(entry);
        let Some((seal, content)) = body.and_then(|body| parcel::unpack::<Seal>(body).ok()) else {
            self.sealed.remove(entry.id);
            self.sealed.settle(&self.sealed.losses());
            self.intervals.lose("spool_damaged", entry.samples);
            return None;
        };
        seal.intervals.iter().for_each(|&id| self.intervals.remove(id));
        Some((entry.id, seal, content))
    }

    fn put_sealed(&mut self) -> Result<()> {
        let Some((id, seal, content)) = self.claim_sealed() else { return Ok(()) };
        self.shelf.put(&seal.name, &content)?;
        self.sealed.remove(id);
        self.health.delivered.fetch_add(seal.samples, Relaxed);
        Ok(())
    }

    /// Other hosts' files are theirs to delete.
    fn expire(&self) -> Result<()> {
        let Some(latest) = &self.latest else { return Ok(()) };
        let oldest = (latest.end() / SECOND).saturating_sub(self.limits.max_age.as_secs());
        let files = self.shelf.list(&name::prefix(&latest.host))?.into_iter();
        let mut files =
            Vec::from_iter(files.filter_map(|(name, size)| Some((name::end(&name)?, name, size))));
        files.sort();
        let mut total = 0;
        for (index, (end, name, size)) in files.iter().rev().enumerate() {
            total += size;
            if *end < oldest || (total > self.limits.max_size && index > 0) {
                self.shelf.remove(name)?;
            }
        }
        Ok(())
    }
}

impl Sink for Store {
    fn accept(&mut self, interval: &Arc<Interval>) -> Result<()> {
        let origin = Origin::of(interval);
        // If the entry is dropped, the losses that it tells of must stay counted.
        let lost = interval.profile.losses.iter().map(|loss| loss.count).sum::<u64>();
        let counted = interval.samples() + lost;
        if counted > 0 || !self.intervals.losses().is_empty() {
            self.intervals.push(&parcel::pack_interval(&origin, interval)?, counted);
        }
        let period = |time: u64| u128::from(time) / self.limits.file_time.as_nanos().max(1);
        let before = self.latest.as_ref().map_or(interval.start, Origin::end);
        let bytes = self.intervals.entries().map(|entry| entry.bytes).sum::<u64>();
        let has_leftovers = self.latest.is_none()
            && self.intervals.entries().chain(self.sealed.entries()).count() > 1;
        let is_due = period(before) != period(origin.end())
            || bytes >= self.limits.file_size.min(self.limits.spool_size / 2);
        self.latest = Some(origin);
        if is_due || has_leftovers || self.is_failing {
            self.roll(None);
        }
        Ok(())
    }

    fn close(mut self: Box<Self>, deadline: Instant) {
        self.roll(Some(deadline));
    }
}
