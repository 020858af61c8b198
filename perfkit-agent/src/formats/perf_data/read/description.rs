//! What a recording says about its events, its machine and its binaries.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use bytes::Buf;

use super::super::header::Feature;
use super::super::record::{self, MISC_BUILD_ID_SIZE};
use super::attr::{Attr, name, take, word};
use super::stream::Record;
use crate::profile::Map;

const MAX_EVENTS: usize = 1 << 14;
const MAX_IDS: usize = 1 << 22;
const MAX_SECTION: u64 = 64 << 20;
const DIRECTORY_FORMAT: u32 = 24;

#[derive(Default)]
pub struct Description {
    /// Each with its name, where the file gives one.
    pub events: Vec<(Attr, Option<String>)>,
    ids: Map<u64, usize>,
    pub host: String,
    release: Option<String>,
    pub architecture: Option<String>,
    pub unix_offset: Option<i64>,
    /// Whether its records are in other files of its folder.
    pub has_parts: bool,
    /// Each with its path, until the replay takes them.
    pub build_ids: Vec<(String, Vec<u8>)>,
}

fn section(file: &File, offset: u64, len: u64) -> Result<Vec<u8>> {
    ensure!(len <= MAX_SECTION, "a part of its header is larger than {} MiB", MAX_SECTION >> 20);
    let mut bytes = vec![0; len as usize];
    file.read_exact_at(&mut bytes, offset).context("its header is cut off or damaged")?;
    Ok(bytes)
}

/// The section whose offset and size are these two words.
fn section_at(file: &File, words: &[u8], index: usize) -> Result<Vec<u8>> {
    let (offset, len) = word(words, index).zip(word(words, index + 1)).context("no section")?;
    section(file, offset, len)
}

/// A `perf_header_string`.
fn string(bytes: &mut &[u8]) -> Result<String> {
    let len = bytes.try_get_u32_le()?;
    take(bytes, len.into()).map(name)
}

impl Description {
    /// Reads the header of a file that is not in pipe mode. Also returns where its records lie, and
    /// whether all that follows them is there.
    pub fn of_file(file: &File) -> Result<(Self, Range<u64>, bool)> {
        let mut this = Self::default();
        let header = section(file, 0, 80)?;
        let [entry, start, size, features] = [2, 5, 6, 9].map(|at| word(&header, at).unwrap_or(0));
        ensure!(entry >= 80, "its header is damaged");
        this.has_parts = features >> DIRECTORY_FORMAT & 1 != 0;
        for entry in section_at(file, &header, 3)?.chunks_exact(entry as usize) {
            let (attr, ids) = entry.split_at(entry.len() - 16);
            this.add_event(attr, &section_at(file, ids, 0)?)?;
        }
        // perf fills in the size when it ends in good order.
        if size == 0 {
            return Ok((this, start..u64::MAX, false));
        }
        let end = start.saturating_add(size);
        let mut read_features = || {
            let table = section(file, end, 16 * u64::from(features.count_ones()))?;
            let present = (0..64).filter(|bit| features >> bit & 1 != 0).enumerate();
            for (index, feature) in present.filter_map(|(at, bit)| Some((at, Feature::of(bit)?))) {
                this.feature(feature, &section_at(file, &table, 2 * index)?)?;
            }
            anyhow::Ok(())
        };
        let whole = read_features().is_ok();
        Ok((this, start..end, whole))
    }

    /// Follows one of the records that stand for the header in pipe mode.
    pub fn record(&mut self, record: Record) -> Result<()> {
        let mut body = record.body;
        match record.kind {
            record::HEADER_ATTR => {
                let size = word(body, 0).unwrap_or(0) >> 32;
                let attr = take(&mut body, size)?;
                self.add_event(attr, body)?;
            }
            record::HEADER_FEATURE => {
                if let Some(feature) = Feature::of(body.try_get_u64_le()?) {
                    self.feature(feature, body)?;
                }
            }
            record::EVENT_UPDATE if body.try_get_u64_le()? == record::EVENT_UPDATE_NAME => {
                if let Some(&index) = self.ids.get(&body.try_get_u64_le()?) {
                    self.events[index].1 = Some(name(body));
                }
            }
            record::HEADER_BUILD_ID => {
                let id = &take(&mut body, 28)?[4..];
                let has_size = u32::from(record.misc) & MISC_BUILD_ID_SIZE != 0;
                let size = if has_size { id[20].min(20) } else { 20 };
                self.build_ids.push((name(body), id[..size.into()].to_vec()));
            }
            _ => {}
        }
        Ok(())
    }

    pub fn is_of_running_release(&self) -> Option<bool> {
        let here = rustix::system::uname();
        let release = self.release.as_ref()?.as_bytes() == here.release().to_bytes();
        Some(release && self.architecture.as_ref()?.as_bytes() == here.machine().to_bytes())
    }

    /// The index of a record's event. Records that perf made up have the id 0.
    pub fn event_of(&self, body: &[u8], is_sample: bool) -> Option<usize> {
        let (first, _) = self.events.first()?;
        match first.id(body, is_sample) {
            Some(id @ 1..) if self.events.len() > 1 => self.ids.get(&id).copied(),
            _ => Some(0),
        }
    }

    pub fn event_with(&self, id: u64) -> Option<usize> {
        if self.events.len() == 1 { Some(0) } else { self.ids.get(&id).copied() }
    }

    fn add_event(&mut self, attr: &[u8], ids: &[u8]) -> Result<()> {
        let index = self.events.len();
        ensure!(index < MAX_EVENTS, "it has more than {MAX_EVENTS} events");
        ensure!(self.ids.len() + ids.len() / 8 <= MAX_IDS, "it has more than {MAX_IDS} event ids");
        self.events.push((Attr::parse(attr), None));
        self.ids.extend(ids.as_chunks().0.iter().map(|&id| (u64::from_le_bytes(id), index)));
        Ok(())
    }

    fn feature(&mut self, feature: Feature, mut bytes: &[u8]) -> Result<()> {
        let bytes = &mut bytes;
        match feature {
            _ if bytes.is_empty() => {}
            Feature::BuildId => {
                while let Some(record) = Record::split_off(bytes)? {
                    self.record(Record { kind: record::HEADER_BUILD_ID, ..record })?;
                }
            }
            Feature::Hostname => self.host = string(bytes)?,
            Feature::OsRelease => self.release = Some(string(bytes)?),
            Feature::Arch => self.architecture = Some(string(bytes)?),
            Feature::EventDesc => {
                let (count, size) = (bytes.try_get_u32_le()?, bytes.try_get_u32_le()?);
                for (_, name) in self.events.iter_mut().take(count as usize) {
                    take(bytes, size.into())?;
                    let ids = bytes.try_get_u32_le()?;
                    *name = Some(string(bytes)?);
                    take(bytes, 8 * u64::from(ids))?;
                }
            }
            Feature::ClockData => {
                let times = word(bytes, 1).zip(word(bytes, 2));
                self.unix_offset = times.map(|(wall, own)| wall.wrapping_sub(own) as i64);
            }
            Feature::NrCpus | Feature::SampleTime => {}
        }
        Ok(())
    }
}
