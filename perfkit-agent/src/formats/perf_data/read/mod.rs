//! Reads perf.data in one pass: perfkit's from its own tables, and perf's by replaying its records.

mod attr;
mod batches;
mod counts;
mod deferred;
mod description;
mod embedded;
mod folder;
mod limit;
mod order;
mod replay;
mod stream;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt};

use anyhow::{Context, Result, anyhow, ensure};
use perf_event_open_sys::bindings as abi;

use super::record::{FINISHED_ROUND, HEADER_ATTR, HEADER_EVENT_TYPE};
use crate::profile::Profile;
use attr::word;
use batches::Batches;
use description::Description;
use embedded::Embedded;
pub use folder::{is_folder, read_folder};
use limit::TooLarge;
use order::Queue;
use replay::Replay;
use stream::{Record, Stream};

const PIPE_HEADER: u64 = 16;
/// Marks a `LOST_SAMPLES` that counts what the user's own `--filter` dropped.
const MISC_FILTERED: u16 = 1 << 15;

pub fn is_perf_data(head: &[u8]) -> bool {
    [b"PERFILE2", b"2ELIFREP", b"PERFFILE"].iter().any(|magic| head.starts_with(*magic))
}

/// Reads `input` from its first byte. `file` is where it comes from, which may be gzipped or a pipe.
pub fn read(
    name: &str,
    input: impl Read,
    file: Option<&File>,
    each: &mut dyn FnMut(Profile) -> Result<()>,
) -> Result<()> {
    read_parts(name, input, file, Vec::new(), each)
}

/// `parts` hold more records for the same header.
fn read_parts(
    name: &str,
    mut input: impl Read,
    file: Option<&File>,
    parts: Vec<File>,
    each: &mut dyn FnMut(Profile) -> Result<()>,
) -> Result<()> {
    let mut start = [0; PIPE_HEADER as usize];
    input.read_exact(&mut start).context("its header is cut off")?;
    ensure!(
        start.starts_with(b"PERFILE2"),
        "it is from a big-endian machine or a perf older than 3.3; give perfkit the output of \
         `perf script` instead"
    );
    let metadata = file.and_then(|file| file.metadata().ok()).filter(|it| it.is_file());
    let recorded = metadata.map(|it| (it.mtime(), it.mtime_nsec()));
    let mut stored = [0; PIPE_HEADER as usize];
    let file = file.filter(|file| file.read_exact_at(&mut stored, 0).is_ok() && stored == start);
    let mut reader = Reader {
        description: Description::default(),
        embedded: None,
        queue: Queue::default(),
        replay: Replay::new(recorded).context("there is not enough memory")?,
        batches: Batches::new(each),
        lost: [0; 2],
        last_time: 0,
    };
    let outcome = if word(&start, 1) == Some(PIPE_HEADER) {
        Stream::new(input).read_all(&mut |record| reader.record(record))
    } else {
        let copy;
        let mut file = match file {
            Some(file) => file,
            None => {
                copy = spool(&start, input).context("cannot copy it to $TMPDIR")?;
                &copy
            }
        };
        let (description, data, whole) = Description::of_file(file)?;
        ensure!(
            !description.has_parts || !parts.is_empty(),
            "it is only the header of a recording from `perf record --threads`; name the folder \
             that holds it and its files data.0, data.1, …"
        );
        reader.description = description;
        reader.replay.describe(&mut reader.description);
        file.seek(SeekFrom::Start(data.start)).context("its header is damaged")?;
        let outcome =
            Stream::new(file.take(data.end - data.start)).read_all(&mut |it| reader.record(it));
        let outcome =
            if reader.batches.failed { outcome } else { reader.merge(parts).and(outcome) };
        outcome.and(whole.then_some(()).ok_or_else(|| anyhow!("its last part is missing")))
    };
    reader.finish(name, outcome)
}

/// Event names and build ids come after the samples that need them, so a stream is copied first.
fn spool(start: &[u8], mut input: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(start)?;
    match io::copy(&mut input, &mut file) {
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
        _ => Ok(file),
    }
}

struct Reader<'a> {
    description: Description,
    /// From the first record of perfkit's tables on, only they and the samples count.
    embedded: Option<Embedded>,
    queue: Queue,
    replay: Replay,
    batches: Batches<'a>,
    /// What did not fit the buffers, as the kernel told it and as perf totalled it at the end.
    lost: [u64; 2],
    /// That of the last record that had one.
    last_time: u64,
}

impl Reader<'_> {
    fn record(&mut self, record: Record) -> Result<()> {
        let is_sample = record.kind == abi::PERF_RECORD_SAMPLE;
        let event = self.description.event_of(record.body, is_sample);
        let attr = event.map(|index| &self.description.events[index].0);
        let time =
            attr.and_then(|attr| attr.time(record.body, is_sample)).filter(|&time| time != 0);
        self.last_time = time.unwrap_or(self.last_time);
        let count = |index| word(record.body, index).unwrap_or(0);
        match (record.kind, &self.embedded) {
            (HEADER_EVENT_TYPE, _) if Embedded::is_in(record.body) => self.tables(record.body)?,
            // A round of one file says nothing of the others.
            (FINISHED_ROUND, _) if self.description.has_parts => {}
            (FINISHED_ROUND, _) => {
                let until = self.queue.end_round();
                self.release(until)?;
            }
            (HEADER_ATTR.., _) => {
                self.description.record(record)?;
                self.replay.describe(&mut self.description);
            }
            (abi::PERF_RECORD_SAMPLE, Some(embedded)) => {
                let fields = attr.context("a sample is of no known event")?.sample(record.body)?;
                self.batches.push(embedded.sample(&fields, &self.batches.known)?)?;
            }
            (_, Some(_)) => {}
            (abi::PERF_RECORD_LOST, _) => self.lost[0] = self.lost[0].saturating_add(count(1)),
            (abi::PERF_RECORD_LOST_SAMPLES, _) if record.misc & MISC_FILTERED != 0 => {}
            (abi::PERF_RECORD_LOST_SAMPLES, _) => match time {
                Some(_) => self.batches.lose("dropped_by_hardware", count(0)),
                None => self.lost[1] = self.lost[1].saturating_add(count(0)),
            },
            _ => match time {
                Some(time) => {
                    self.queue.push(time, record).map_or(Ok(()), |it| self.release(it))?
                }
                None => self.replay.record(record, &self.description, &mut self.batches)?,
            },
        }
        Ok(())
    }

    fn tables(&mut self, body: &[u8]) -> Result<()> {
        let embedded = self.embedded.get_or_insert_default();
        let Some(update) = embedded.chunk(body)? else { return Ok(()) };
        self.queue = Queue::default();
        if update.restart {
            self.batches.restart()?;
        }
        update.losses.iter().for_each(|loss| self.batches.lose(&loss.reason, loss.count));
        embedded.apply(update, &mut self.batches.known)
    }

    /// A record that is damaged within does not spoil those after it.
    fn release(&mut self, until: u64) -> Result<()> {
        self.queue.release(until, |record| {
            match self.replay.record(record, &self.description, &mut self.batches) {
                Err(error) if self.batches.failed => return Err(error),
                Err(_) => self.batches.lose("damaged_record", 1),
                Ok(()) => {}
            }
            Ok(())
        })
    }

    fn finish(mut self, name: &str, outcome: Result<()>) -> Result<()> {
        if outcome.as_ref().is_err_and(|error| self.batches.failed || error.is::<TooLarge>()) {
            return outcome;
        }
        self.release(u64::MAX)?;
        self.replay.finish(&self.description, &mut self.batches)?;
        match outcome {
            Err(error) if self.batches.total == 0 => {
                return Err(error.context("it is cut off or damaged before its first sample"));
            }
            Err(error) => log::warn!(
                "{name} is cut off or damaged, as when `perf record` is killed: {error:#}; using \
                 the {} samples before that",
                self.batches.total
            ),
            Ok(()) => {}
        }
        let buffer_full = perfkit_common::reason::Loss::BufferFull.name();
        self.batches.lose(buffer_full, self.lost[0].max(self.lost[1]));
        self.replay.stacks.warn();
        self.batches.flush()
    }
}
