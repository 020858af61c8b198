//! Names that a JIT compiler publishes for perf: `/tmp/perf-PID.map`, and jitdump.
//!
//! The files are found while the process lives, and read as they grow, when a frame needs them.

mod advice;
mod jitdump;
mod names;
mod perf_map;
mod recorded;
mod source;

use std::sync::Mutex;

pub use advice::Advice;
use names::Names;
pub use names::{Lookup, TimeRange};
pub use recorded::RecordedJit;
use rustix::fs::ResolveFlags;
use source::Source;

use crate::binaries::Root;
use crate::binaries::access::{ForeignFile, Handle, Stat, Subject, read_of_process};
use crate::binaries::mappings::Mappings;
use crate::sys::monotonic_now;
use crate::sys::status::Status;

pub const MODULE: &str = "[jit]";
/// File times come from a coarse clock, and start times in ticks.
const TIME_SLACK: i64 = 2;

/// What one process has published.
pub struct Jit {
    pub advice: &'static Advice,
    /// The process's own `/tmp`, which stays open after its container has gone.
    folder: Option<Handle>,
    paths: Subject,
    /// In its own namespace.
    pid: u32,
    users: Vec<u32>,
    /// In Unix seconds. An older file is that of another process with the same pid.
    started: i64,
    /// The monotonic time at which perfkit met the process, and so began to sample it.
    pub found_at: u64,
    /// Not in `state`, which is held for as long as a file is read.
    new_dump: Mutex<Option<ForeignFile>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    map: Option<Source>,
    dump: Option<Source>,
    map_names: Names,
    dump_names: Names,
}

/// Whether a file that a process has mapped is its jitdump.
pub fn is_dump(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    name.starts_with(b"jit-") && name.ends_with(b".dump")
}

impl Jit {
    pub fn of(pid: u32, tid: u32, mappings: &Mappings) -> Option<Self> {
        let (status, paths) = (Status::read(tid)?, Subject::Paths(pid));
        let stat = read_of_process(pid, "stat", 4096).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let ticks: u64 = stat.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()?;
        let seconds = |clock| rustix::time::clock_gettime(clock).tv_sec;
        let boot =
            seconds(rustix::time::ClockId::Realtime) - seconds(rustix::time::ClockId::Boottime);
        let mut jit = Self {
            advice: Advice::for_process(mappings),
            folder: Root::of(tid).and_then(|root| root.find("/tmp".as_ref(), paths)).ok(),
            paths,
            pid: status.numbers("NStgid:").next_back().unwrap_or(pid),
            users: status.numbers("Uid:").chain([0]).collect(),
            started: boot + (ticks / rustix::param::clock_ticks_per_second()) as i64,
            found_at: 0,
            new_dump: Mutex::default(),
            state: Mutex::default(),
        };
        jit.state.lock().ok()?.map = jit.open_map();
        jit.found_at = monotonic_now();
        Some(jit)
    }

    pub fn add_dump(&self, file: ForeignFile, stat: &Stat) {
        if let Ok(mut new_dump) = self.new_dump.lock()
            && self.trusts(stat)
        {
            new_dump.get_or_insert(file);
        }
    }

    /// A second link could make another user's file look like the process's own.
    fn trusts(&self, file: &Stat) -> bool {
        self.users.contains(&file.user)
            && file.links <= 1
            && file.version.seconds >= self.started - TIME_SLACK
    }

    fn open_map(&self) -> Option<Source> {
        let name = format!("perf-{}.map", self.pid);
        // The process could mount a file there that it may not read.
        let direct = ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
        let handle = Handle::find(Some(self.folder.as_ref()?), name.as_bytes(), direct, self.paths);
        let (file, _) = handle.ok()?.open(|found| self.trusts(found)).ok()?;
        Some(Source::new(file, perf_map::parse))
    }

    /// Reads what has been added to the files. No sample is to come from before `horizon`.
    pub fn refresh(&self, horizon: u64) {
        let Ok(mut state) = self.state.lock() else { return };
        let State { map, dump, map_names, dump_names } = &mut *state;
        let is_deleted = |map: &Source| map.file.stat().is_ok_and(|it| it.links == 0);
        if map.as_ref().is_none_or(is_deleted) {
            *map = self.open_map().or(map.take());
        }
        if dump.is_none() {
            let file = self.new_dump.lock().ok().and_then(|mut file| file.take());
            *dump = file.map(|file| Source::new(file, jitdump::parse));
        }
        for (source, names) in [(map, map_names), (dump, dump_names)] {
            names.forget_before(horizon);
            source.as_mut().and_then(|source| source.read(names));
        }
    }

    /// What was at an address when a sample was taken. A jitdump knows that better than a map.
    pub fn name(&self, address: u64, sampled: TimeRange) -> Lookup {
        let Ok(state) = self.state.lock() else { return Lookup::Unnamed };
        match state.dump_names.find(address, sampled) {
            Lookup::Unnamed => state.map_names.find(address, sampled),
            found => found,
        }
    }
}

#[cfg(any(test, feature = "fuzz"))]
pub fn fuzz(file: &std::fs::File) {
    let mut names = Names::default();
    for parse in [perf_map::parse as source::Parse, jitdump::parse] {
        Source::new(file.try_clone().expect("a descriptor").into(), parse).read(&mut names);
    }
    for address in [0, 0x1010, u64::MAX] {
        names.find(address, TimeRange::UNKNOWN);
    }
}
