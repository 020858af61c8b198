//! Names that a JIT compiler publishes for perf: `/tmp/perf-PID.map`, and jitdump.
//!
//! The files are found while the process lives, and read as they grow, when a frame needs them.

mod advice;
mod jitdump;
mod names;
mod perf_map;

use std::fs::{File, Metadata};
use std::io::{BufReader, Seek, SeekFrom};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;

pub use advice::Advice;
use names::Names;
use rustix::fs::{Mode, OFlags, openat};

use crate::binary::mappings::Mappings;
use crate::binary::{NAME_ONLY, Root, regular};

pub const MODULE: &str = "[jit]";
/// The most that is read of a file at once.
const MAX_READ: u64 = 64 << 20;
/// File times come from a coarse clock, and start times in ticks.
const TIME_SLACK: i64 = 2;

/// Reads the whole entries among `len` bytes at a position, and returns how many bytes they took.
type Parse = fn(&mut BufReader<&File>, u64, u64, &mut Names) -> Option<u64>;

/// What one process has published.
pub struct Jit {
    pub advice: &'static Advice,
    /// The process's own `/tmp`, which stays open after its container has gone.
    folder: Option<OwnedFd>,
    /// In its own namespace.
    pid: u32,
    users: Vec<u32>,
    /// In Unix seconds. An older file is that of another process with the same pid.
    started: i64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    map: Option<Source>,
    dump: Option<Source>,
    names: Names,
}

struct Source {
    file: File,
    position: u64,
}

/// Whether a file that a process has mapped is its jitdump.
pub fn is_dump(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    name.starts_with(b"jit-") && name.ends_with(b".dump")
}

impl Jit {
    pub fn of(pid: u32, tid: u32, mappings: &Mappings) -> Option<Self> {
        let read =
            |path: String| Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned());
        let (status, stat) =
            (read(format!("/proc/{tid}/status"))?, read(format!("/proc/{pid}/stat"))?);
        let numbers = |key| {
            let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
            line.split_whitespace().filter_map(|number| number.parse().ok())
        };
        let ticks: u64 = stat.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()?;
        let seconds = |clock| rustix::time::clock_gettime(clock).tv_sec;
        let boot =
            seconds(rustix::time::ClockId::Realtime) - seconds(rustix::time::ClockId::Boottime);
        let jit = Self {
            advice: Advice::for_process(mappings),
            folder: Root::at(&format!("/proc/{tid}/root"))
                .and_then(|root| root.handle("/tmp".as_ref())),
            pid: numbers("NStgid:").next_back().unwrap_or(pid),
            users: numbers("Uid:").chain([0]).collect(),
            started: boot + (ticks / rustix::param::clock_ticks_per_second()) as i64,
            state: Mutex::default(),
        };
        jit.state.lock().ok()?.map = jit.open_map();
        Some(jit)
    }

    pub fn add_dump(&self, file: File, metadata: &Metadata) {
        if let Ok(mut state) = self.state.lock()
            && self.trusts(metadata)
        {
            state.dump = Some(Source { file, position: 0 });
        }
    }

    /// A second link could make another user's file look like the process's own.
    fn trusts(&self, file: &Metadata) -> bool {
        self.users.contains(&file.uid())
            && file.nlink() <= 1
            && file.mtime() >= self.started - TIME_SLACK
    }

    fn open_map(&self) -> Option<Source> {
        let name = format!("perf-{}.map", self.pid);
        let handle =
            openat(self.folder.as_ref()?, name, NAME_ONLY | OFlags::NOFOLLOW, Mode::empty());
        let (file, _) = regular(handle.ok()?, |found| self.trusts(found))?;
        Some(Source { file, position: 0 })
    }

    /// Reads what has been added to the files.
    pub fn refresh(&self) {
        let Ok(mut state) = self.state.lock() else { return };
        let State { map, dump, names } = &mut *state;
        if map.is_none() {
            *map = self.open_map();
        }
        for (source, parse) in [(map, perf_map::parse as Parse), (dump, jitdump::parse)] {
            source.as_mut().and_then(|source| source.read(parse, names));
        }
    }

    /// The function at an address, and the distance from its start.
    pub fn name(&self, address: u64) -> Option<(String, u64)> {
        let state = self.state.lock().ok()?;
        state.names.find(address).map(|(name, distance)| (name.to_owned(), distance))
    }
}

impl Source {
    fn read(&mut self, parse: Parse, names: &mut Names) -> Option<()> {
        let size = self.file.metadata().ok()?.len();
        if size < self.position {
            (self.position, *names) = Default::default();
        }
        let len = Some(size - self.position).filter(|&len| len > 0)?.min(MAX_READ);
        let mut reader = BufReader::new(&self.file);
        reader.seek(SeekFrom::Start(self.position)).ok()?;
        self.position += parse(&mut reader, self.position, len, names)?;
        Some(())
    }
}
