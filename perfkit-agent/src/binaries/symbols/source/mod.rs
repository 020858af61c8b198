//! Source lines and inlined functions, from DWARF.
//!
//! The parser's time, memory and depth are the file's to choose, so it runs in a worker process.

mod dwarf;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::worker::{Job, Worker};
use crate::binaries::Binary;
use crate::profile::Map;
use crate::time_budget::TimeBudget;
pub use dwarf::SourceLine;
use dwarf::{Question, SECTIONS};

pub const JOB: Job =
    Job { name: "perfkit-dwarf", timeout: TIMEOUT, memory: 96 << 20, serve: dwarf::serve };
/// For one answer, and for the answers about one file in a short time.
const TIMEOUT: Duration = Duration::from_secs(5);
/// After that, waiting may take one part in this many of the time.
const TIME_SHARE: u32 = 5;
/// The rest of the worker's memory is for what it parses from them.
const MAX_SECTIONS: u64 = 64 << 20;
/// Past this, the answers about one file are forgotten.
const MAX_KNOWN: usize = 8 << 20;
const PLACE_OVERHEAD: usize = 96;

/// The DWARF of one binary.
pub struct Source {
    /// `None` if it is in the binary itself.
    debug: Option<Arc<Binary>>,
    shared: Option<Binary>,
    known: Map<u64, Vec<SourceLine>>,
    known_bytes: usize,
    /// `None` once the file has proved too much.
    time_budget: Option<TimeBudget>,
}

impl Source {
    pub fn new(debug: Option<Arc<Binary>>, shared: Option<Binary>) -> Self {
        let time_budget = Some(TimeBudget::new(TIMEOUT, TIME_SHARE));
        Self { debug, shared, known: Map::default(), known_bytes: 0, time_budget }
    }

    pub fn bytes(&self) -> usize {
        self.known_bytes
    }

    /// Outermost first.
    pub fn places(
        &mut self,
        binary: &Binary,
        address: u64,
        reader: &mut Reader,
        mut demangle: impl FnMut(&str) -> String,
    ) -> &[SourceLine] {
        if self.known_bytes > MAX_KNOWN {
            (self.known, self.known_bytes) = Default::default();
        }
        if !self.known.contains_key(&address)
            && let Some(time_budget) = &self.time_budget
        {
            let (file, shared) = (self.debug.as_deref().unwrap_or(binary), self.shared.as_ref());
            let found = match time_budget.left().is_zero() {
                true => Err(io::Error::other("its debug information takes too long to read")),
                false => time_budget.spend(|| reader.find(file, shared, address)),
            };
            let mut places = found.unwrap_or_else(|error| {
                log::warn!("{} gets no inlined frames or source lines: {error}", binary.path);
                self.time_budget = None;
                Vec::new()
            });
            self.known_bytes += PLACE_OVERHEAD;
            for place in &mut places {
                place.function = demangle(&place.function);
                self.known_bytes += place.function.len() + place.file.len() + PLACE_OVERHEAD;
            }
            self.known.insert(address, places);
        }
        self.known.get(&address).map_or(&[], Vec::as_slice)
    }
}

/// The worker, and the files that it has been given. It frees memory by starting afresh.
#[derive(Default)]
pub struct Reader {
    worker: Option<Worker>,
    files: Vec<u64>,
}

impl Reader {
    fn find(
        &mut self,
        file: &Binary,
        shared: Option<&Binary>,
        at: u64,
    ) -> io::Result<Vec<SourceLine>> {
        let is_new = !self.files.contains(&file.id);
        if is_new && size(file).saturating_add(shared.map_or(0, size)) > MAX_SECTIONS {
            let limit = MAX_SECTIONS >> 20;
            return Err(io::Error::other(format!("it has over {limit} MB of debug information")));
        }
        let was_used = self.worker.is_some();
        let mut ask = || self.ask(file, shared, at).inspect_err(|_| *self = Self::default());
        // What earlier questions left in the worker may be what filled it.
        let answer = ask().or_else(|error| match error.kind() {
            kind if was_used && kind != io::ErrorKind::WouldBlock => ask(),
            _ => Err(error),
        });
        answer.map_err(|error| {
            log::debug!("the reader of {} failed: {error}", file.path);
            io::Error::other("its debug information needs too much memory or time")
        })
    }

    fn ask(
        &mut self,
        file: &Binary,
        shared: Option<&Binary>,
        at: u64,
    ) -> io::Result<Vec<SourceLine>> {
        let worker = self.worker.take().map_or_else(|| Worker::start(&JOB), Ok)?;
        let channel = &mut self.worker.insert(worker).channel;
        if !self.files.contains(&file.id) {
            channel.send(&Question::Load { file: file.id, shared: shared.is_some() })?;
            for part in [file].into_iter().chain(shared) {
                for id in SECTIONS {
                    let section = part.elf().section(id.name());
                    let bytes = section.and_then(|section| part.contents(section, MAX_SECTIONS));
                    channel.send_bytes(&bytes.unwrap_or_default())?;
                }
            }
            self.files.push(file.id);
        }
        channel.ask(&Question::Find { file: file.id, address: at })
    }
}

fn size(file: &Binary) -> u64 {
    let sections = SECTIONS.iter().filter_map(|id| file.elf().section(id.name()));
    sections.map(|section| file.unpacked_size(section)).fold(0, u64::saturating_add)
}
