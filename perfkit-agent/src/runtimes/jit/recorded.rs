//! The names that a process published, for a recording that perf made of it.

use std::path::Path;

use rustix::fs::{Mode, OFlags, open};

use super::names::{Lookup, Names, TimeRange};
use super::source::{Parse, Source};
use super::{Jit, jitdump, perf_map};
use crate::binaries::mappings::Mappings;
use crate::binaries::{NAME_ONLY, regular};

#[derive(Default)]
pub struct RecordedJit {
    dump: Names,
    map: Names,
}

/// Anyone can write to `/tmp`, so a link to another file does not count.
fn source(path: &Path, parse: Parse) -> Option<Source> {
    let handle = open(path, NAME_ONLY | OFlags::NOFOLLOW, Mode::empty()).ok()?;
    let (file, _) = regular(handle, |it| std::os::unix::fs::MetadataExt::nlink(it) == 1)?;
    Some(Source::new(file.into(), parse))
}

impl RecordedJit {
    /// `dump` is the jitdump that the process had mapped.
    pub fn of(pid: u32, dump: Option<&Path>) -> Self {
        let read = |source: Option<Source>| {
            let mut names = Names::default();
            source?.read_untimed(&mut names).map(|()| names)
        };
        // A process that still runs in a container has a `/tmp` and a pid of its own.
        let in_container = || Jit::of(pid, pid, &Mappings::default())?.open_map();
        let map = source(format!("/tmp/perf-{pid}.map").as_ref(), perf_map::parse);
        Self {
            dump: read(dump.and_then(|path| source(path, jitdump::parse))).unwrap_or_default(),
            map: read(map.or_else(in_container)).unwrap_or_default(),
        }
    }

    pub fn name(&self, address: u64, sampled: TimeRange) -> Lookup {
        match self.dump.find(address, sampled) {
            Lookup::Unnamed => self.map.find(address, TimeRange::UNKNOWN),
            found => found,
        }
    }
}
