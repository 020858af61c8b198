//! What the store spools: a line of JSON, and then a Parquet file.

use std::io::Write;

use anyhow::{Context, Result};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::agent::Interval;
use crate::formats::parquet::{self, ParquetWriter, Purpose, Span};
use crate::profile::{Event, Profile, Thread};

/// When and where an interval was counted.
#[derive(Serialize, Deserialize)]
pub struct Origin {
    pub span: Span,
    pub host: String,
    labels: String,
    event: String,
    frequency: u64,
}

/// Goes with a finished file.
#[derive(Default, Serialize, Deserialize)]
pub struct Seal {
    pub name: String,
    /// The ids in the spool of the intervals that it holds.
    pub intervals: Vec<u64>,
    pub samples: u64,
}

impl Origin {
    pub fn of(interval: &Interval) -> Self {
        let (nobody, profile) = (interval.nobody(), &interval.profile);
        let event = profile.events.iter().next().map(|(_, event)| *event).unwrap_or_default();
        let [host, labels, name] =
            [nobody.host, nobody.labels, event.name].map(|id| profile.texts[id].to_string());
        let span = Span { start: interval.start, duration: interval.duration };
        Self { span, host, labels, event: name, frequency: event.frequency }
    }

    pub fn end(&self) -> u64 {
        self.span.start + self.span.duration
    }

    /// Writes a batch as this interval's.
    pub fn add(&self, mut batch: Profile, writer: &mut ParquetWriter<impl Write>) -> Result<()> {
        let [host, labels, name] = [&self.host, &self.labels, &self.event].map(|it| batch.text(it));
        batch.events.intern(Event { name, frequency: self.frequency, ..Event::default() });
        batch.unix_offset = Some(0);
        writer.add(&batch, Some(self.span), Thread { host, labels, ..Thread::default() })
    }
}

pub fn pack(head: &impl Serialize, file: &[u8]) -> Result<Vec<u8>> {
    Ok([&serde_json::to_vec(head)?[..], b"\n", file].concat())
}

pub fn unpack<T: DeserializeOwned>(body: Vec<u8>) -> Result<(T, Bytes)> {
    let end = memchr::memchr(b'\n', &body).context("the first line has no end")?;
    Ok((serde_json::from_slice(&body[..end])?, Bytes::from(body).slice(end + 1..)))
}

pub fn pack_interval(origin: &Origin, interval: &Interval) -> Result<Vec<u8>> {
    let mut writer = ParquetWriter::new(Vec::new(), Purpose::Spool)?;
    writer.add(&interval.profile, Some(origin.span), interval.nobody())?;
    pack(origin, &writer.close()?)
}

pub fn unpack_interval(body: Vec<u8>) -> Result<(Origin, Vec<Profile>)> {
    let ((origin, file), mut batches) = (unpack(body)?, Vec::new());
    parquet::read(file, &mut |batch| {
        batches.push(batch);
        Ok(())
    })?;
    Ok((origin, batches))
}
