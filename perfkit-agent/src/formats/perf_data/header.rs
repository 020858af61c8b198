//! What a perf.data file says about its events and its machine, in file mode and in pipe mode.

use std::collections::BTreeSet;
use std::io::{self, Write};

use bytes::BufMut;
use perf_event_open_sys::bindings as abi;

use super::record::{self, Records, event_id, put_name, put_pair};
use crate::formats::OutputFile;
use crate::profile::{Event, EventId, Profile};

const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
const FILE_HEADER: u64 = 104;
/// The first version of `perf_event_attr` has all that is needed, and every perf reads it.
const FILE_ATTR: u32 = abi::PERF_ATTR_SIZE_VER0;
/// Older releases of perf look for a piped event's ids after an attr of their own size.
const PIPE_ATTR: u32 = abi::PERF_ATTR_SIZE_VER7;
/// Events are known only at the end, but a reader that cannot seek needs them first. This leaves
/// room for 21; more go after the features.
const DATA_START: u64 = 2048;

/// The bits of the header's feature set.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    BuildId = 2,
    Hostname = 3,
    OsRelease = 4,
    Arch = 6,
    NrCpus = 7,
    EventDesc = 12,
    SampleTime = 21,
    ClockData = 29,
}

impl Feature {
    pub fn of(bit: u64) -> Option<Self> {
        use Feature::*;
        let all = [BuildId, Hostname, OsRelease, Arch, NrCpus, EventDesc, SampleTime, ClockData];
        all.into_iter().find(|&feature| feature as u64 == bit)
    }
}

/// What the samples have told about the recording as a whole.
#[derive(Default)]
pub struct Facts {
    pub host: Option<String>,
    pub last_cpu: u32,
    pub span: Option<(u64, u64)>,
    pub unix_offset: Option<i64>,
    /// Every event after its rank, which is the order that perf is to list them in.
    pub events: BTreeSet<(u32, EventId)>,
}

impl Facts {
    fn features(&self) -> Vec<(Feature, Vec<u8>)> {
        let machine = rustix::system::uname();
        let host = self.host.clone().unwrap_or_else(|| machine.nodename().to_string_lossy().into());
        let cpus = std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32);
        let cpus = cpus.max(self.last_cpu.saturating_add(1));
        let mut features = vec![
            (Feature::Hostname, string(&host)),
            (Feature::OsRelease, string(&machine.release().to_string_lossy())),
            (Feature::Arch, string(&machine.machine().to_string_lossy())),
            (Feature::NrCpus, [cpus, cpus].map(u32::to_ne_bytes).concat()),
        ];
        if let Some(offset) = self.unix_offset {
            let time = self.span.map_or(0, |(first, _)| first);
            let mut clock = Vec::new();
            put_pair(&mut clock, 1, libc::CLOCK_MONOTONIC as u32);
            clock.put_u64_ne(time.saturating_add_signed(offset));
            clock.put_u64_ne(time);
            features.push((Feature::ClockData, clock));
        }
        features
    }
}

/// Writes what comes before the first record.
pub fn begin(file: &mut OutputFile) -> io::Result<()> {
    if file.is_stream() {
        file.write_all(bytemuck::cast_slice(&[MAGIC, 16]))
    } else {
        file.write_all(&[0; DATA_START as usize])
    }
}

/// Describes an event in pipe mode.
pub fn pipe_event(records: &mut Records, profile: &Profile, event: EventId) {
    let id = event_id(event.into());
    records.push(record::HEADER_ATTR, 0, |out| {
        put_attr(out, profile, event, PIPE_ATTR);
        // perf 6.3 takes the first for the end of its longer attr.
        out.put_slice(bytemuck::cast_slice(&[id, id]));
    });
    records.push(record::EVENT_UPDATE, 0, |out| {
        out.put_u64_ne(record::EVENT_UPDATE_NAME);
        out.put_u64_ne(id);
        put_name(out, &profile.texts[profile.events[event].name]);
    });
}

/// Describes the machine in pipe mode.
pub fn pipe_features(records: &mut Records, facts: &Facts) {
    for (feature, bytes) in facts.features() {
        records.push(record::HEADER_FEATURE, 0, |out| {
            out.put_u64_ne(feature as u64);
            out.put_slice(&bytes);
        });
    }
}

/// Writes what follows the last record in file mode, and then the header.
pub fn finish_file(
    file: &mut OutputFile,
    profile: &Profile,
    facts: &Facts,
    build_ids: Records,
) -> io::Result<()> {
    let data_size = file.position() - DATA_START;
    let order = Vec::from_iter(facts.events.iter().map(|&(_, event)| event));
    let mut features = facts.features();
    features.push((Feature::BuildId, build_ids.bytes));
    features.push((Feature::EventDesc, event_descriptions(profile, &order)));
    if let Some((first, last)) = facts.span {
        features.push((Feature::SampleTime, [first, last].map(u64::to_ne_bytes).concat()));
    }
    features.sort();
    let mut position = file.position() + 16 * features.len() as u64;
    for (_, bytes) in &features {
        file.write_all(bytemuck::cast_slice(&[position, bytes.len() as u64]))?;
        position += bytes.len() as u64;
    }
    features.iter().try_for_each(|(_, bytes)| file.write_all(bytes))?;

    let (events, entry) = (profile.events.len() as u64, u64::from(FILE_ATTR) + 16);
    let fits = FILE_HEADER + events * (8 + entry) <= DATA_START;
    let ids = if fits { FILE_HEADER } else { file.position() };
    let attrs = ids_and_attrs(profile, &order, ids);
    if fits { file.overwrite(ids, &attrs) } else { file.write_all(&attrs) }?;

    let bits = features.iter().fold(0, |bits, &(feature, _)| bits | 1 << feature as u64);
    let header: [&[u64]; 5] = [
        &[MAGIC, FILE_HEADER, entry],
        &[ids + 8 * events, entry * events],
        &[DATA_START, data_size],
        &[0, 0],
        &[bits, 0, 0, 0],
    ];
    file.overwrite(0, bytemuck::cast_slice(&header.concat()))
}

/// Every event's id, and then every attr with the place of its id, for writing at `position`.
fn ids_and_attrs(profile: &Profile, order: &[EventId], position: u64) -> Vec<u8> {
    let mut out = Vec::new();
    (0..profile.events.len()).for_each(|index| out.put_u64_ne(event_id(index)));
    for &event in order {
        put_attr(&mut out, profile, event, FILE_ATTR);
        out.put_u64_ne(position + 8 * u64::from(event.0));
        out.put_u64_ne(8);
    }
    out
}

fn event_descriptions(profile: &Profile, order: &[EventId]) -> Vec<u8> {
    let mut out = Vec::new();
    put_pair(&mut out, profile.events.len() as u32, FILE_ATTR);
    for &id in order {
        put_attr(&mut out, profile, id, FILE_ATTR);
        out.put_u32_ne(1);
        out.put_slice(&string(&profile.texts[profile.events[id].name]));
        out.put_u64_ne(event_id(id.into()));
    }
    out
}

fn put_attr(out: &mut Vec<u8>, profile: &Profile, event: EventId, size: u32) {
    let event = &profile.events[event];
    let (kind, config) = match event.code {
        // perf refuses a tracepoint without its format, which a profile does not hold.
        Some(code) if code.0 != abi::PERF_TYPE_TRACEPOINT => code,
        _ if Event::is_clock(&profile.texts[event.name]) => {
            (abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_CPU_CLOCK.into())
        }
        _ => (abi::PERF_TYPE_RAW, 0),
    };
    let mut flags = abi::perf_event_attr::default();
    flags.set_freq((event.frequency != 0).into());
    flags.set_mmap(1);
    flags.set_mmap2(1);
    flags.set_comm(1);
    flags.set_comm_exec(1);
    flags.set_task(1);
    flags.set_sample_id_all(1);

    let end = out.len() + size as usize;
    put_pair(out, kind, size);
    out.put_u64_ne(config);
    out.put_u64_ne(event.frequency.max(1));
    out.put_u64_ne(record::SAMPLE_TYPE);
    let read_format = 0;
    out.put_u64_ne(read_format);
    out.put_u64_ne(flags._bitfield_1.get(0, 64));
    out.resize(end, 0);
}

/// A `perf_header_string`.
fn string(text: &str) -> Vec<u8> {
    let mut name = Vec::new();
    put_name(&mut name, text);
    [&(name.len() as u32).to_ne_bytes()[..], &name].concat()
}
