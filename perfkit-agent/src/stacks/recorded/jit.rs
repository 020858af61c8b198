//! The names that recorded processes have published for their compiled code.

use std::path::Path;

use crate::processes::Published;
use crate::profile::Map;
use crate::runtimes::jit::{Lookup, RecordedJit, TimeRange};

/// The most processes whose names are kept at once.
const MAX_PUBLISHERS: usize = 1024;

#[derive(Default)]
pub struct JitNames {
    known: Map<Published, RecordedJit>,
    /// The first process whose compiled code had no name, and the first that had reused an address.
    unnamed_jit: Option<u32>,
    reused_jit: Option<u32>,
}

impl JitNames {
    /// The function at an address, and how far that is from its start.
    pub fn name(
        &mut self,
        published: &Published,
        address: u64,
        time: TimeRange,
    ) -> Option<(String, u64)> {
        if self.known.len() > MAX_PUBLISHERS {
            self.known.clear();
        }
        let pid = published.pid?;
        let read = || RecordedJit::of(pid, published.jitdump.as_deref().map(Path::new));
        match self.known.entry(published.clone()).or_insert_with(read).name(address, time) {
            Lookup::Named(name, distance) => return Some((name, distance)),
            Lookup::Unnamed => self.unnamed_jit.get_or_insert(pid),
            Lookup::Reused => self.reused_jit.get_or_insert(pid),
        };
        None
    }

    /// Says what has no names, and why.
    pub fn warn(&self) {
        if let Some(pid) = self.unnamed_jit {
            log::warn!(
                "some JIT code has no names: /tmp/perf-{pid}.map is missing here or does not list \
                 it; have the runtime write that file, and keep it with the recording"
            );
        }
        if let Some(pid) = self.reused_jit {
            log::warn!(
                "some JIT code has no names: process {pid} put several functions at its address; \
                 have the runtime write a jitdump, which has times, and use `perf record -k mono`"
            );
        }
    }
}
