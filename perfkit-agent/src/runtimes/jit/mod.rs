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
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{Mutex, OnceLock};

pub use advice::Advice;
use names::Names;
use rustix::fs::{Mode, ResolveFlags, openat2};

use crate::binary::mappings::Mappings;
use crate::binary::{NAME_ONLY, Root, regular};
use crate::sys::status::Status;

pub const MODULE: &str = "[jit]";
/// The most that is read of a file at once.
const MAX_READ: u64 = 64 << 20;
const TAIL: usize = 64;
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
    /// Not in `state`, which is held for as long as a file is read.
    new_dump: OnceLock<File>,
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
    /// The bytes before that, which change if the file is written anew.
    tail: Option<[u8; TAIL]>,
}

/// Whether a file that a process has mapped is its jitdump.
pub fn is_dump(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    name.starts_with(b"jit-") && name.ends_with(b".dump")
}

impl Jit {
    pub fn of(pid: u32, tid: u32, mappings: &Mappings) -> Option<Self> {
        let (status, stat) = (Status::read(tid)?, std::fs::read(format!("/proc/{pid}/stat")).ok()?);
        let stat = String::from_utf8_lossy(&stat);
        let ticks: u64 = stat.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()?;
        let seconds = |clock| rustix::time::clock_gettime(clock).tv_sec;
        let boot =
            seconds(rustix::time::ClockId::Realtime) - seconds(rustix::time::ClockId::Boottime);
        let jit = Self {
            advice: Advice::for_process(mappings),
            folder: Root::at(&format!("/proc/{tid}/root"))
                .and_then(|root| root.handle("/tmp".as_ref())),
            pid: status.numbers("NStgid:").next_back().unwrap_or(pid),
            users: status.numbers("Uid:").chain([0]).collect(),
            started: boot + (ticks / rustix::param::clock_ticks_per_second()) as i64,
            new_dump: OnceLock::new(),
            state: Mutex::default(),
        };
        jit.state.lock().ok()?.map = jit.open_map();
        Some(jit)
    }

    pub fn add_dump(&self, file: File, metadata: &Metadata) {
        if self.trusts(metadata) {
            let _ = self.new_dump.set(file);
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
        // The process could mount a file there that it may not read.
        let direct = ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
        let handle = openat2(self.folder.as_ref()?, name, NAME_ONLY, Mode::empty(), direct);
        let (file, _) = regular(handle.ok()?, |found| self.trusts(found))?;
        Some(Source::new(file))
    }

    /// Reads what has been added to the files.
    pub fn refresh(&self) {
        let Ok(mut state) = self.state.lock() else { return };
        let State { map, dump, names } = &mut *state;
        let is_deleted = |map: &Source| map.file.metadata().is_ok_and(|it| it.nlink() == 0);
        if map.as_ref().is_none_or(is_deleted) {
            *map = self.open_map().or(map.take());
        }
        if dump.is_none() {
            *dump = self.new_dump.get().and_then(|file| file.try_clone().ok()).map(Source::new);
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
    fn new(file: File) -> Self {
        Self { file, position: 0, tail: Some([0; TAIL]) }
    }

    fn tail(&self) -> Option<[u8; TAIL]> {
        let (mut tail, len) = ([0; TAIL], self.position.min(TAIL as u64));
        self.file.read_exact_at(&mut tail[..len as usize], self.position - len).ok().map(|()| tail)
    }

    fn read(&mut self, parse: Parse, names: &mut Names) -> Option<()> {
        let size = self.file.metadata().ok()?.len();
        if size < self.position || self.tail() != self.tail {
            (self.position, *names) = Default::default();
            self.tail = self.tail();
        }
        let len = Some(size - self.position).filter(|&len| len > 0)?.min(MAX_READ);
        let mut reader = BufReader::new(&self.file);
        reader.seek(SeekFrom::Start(self.position)).ok()?;
        self.position += parse(&mut reader, self.position, len, names)?;
        self.tail = self.tail();
        Some(())
    }
}

#[cfg(any(test, feature = "fuzz"))]
pub fn fuzz(file: &File) {
    let mut names = Names::default();
    for parse in [perf_map::parse as Parse, jitdump::parse] {
        Source::new(file.try_clone().expect("a descriptor")).read(parse, &mut names);
    }
    [0, 0x1010, u64::MAX].into_iter().for_each(|address| _ = names.find(address));
}
