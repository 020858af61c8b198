//! Samples whose callers in user space come in a later record: `--call-graph fp,defer`.

use perf_event_open_sys::bindings as abi;

use super::attr::word;
use crate::profile::Map;
use crate::sources::perf_data::CONTEXT_USER_DEFERRED;

pub const RECORD_CALLCHAIN_DEFERRED: u32 = 22;
/// Past this, the samples that wait go on without their callers.
const MAX_BYTES: usize = 64 << 20;
const OVERHEAD: usize = 128;

/// A sample record, and the events and periods that it stands for.
pub struct Waiting {
    pub event: usize,
    pub misc: u16,
    pub body: Box<[u8]>,
    pub periods: Vec<(usize, u64)>,
}

#[derive(Default)]
pub struct Deferred {
    /// By thread.
    waiting: Map<u32, Vec<Waiting>>,
    /// Each thread's last cookie and callers. A sample on its last steps out of the kernel has
    /// that cookie too, and no record of its own.
    last: Map<u32, (u64, Box<[u8]>)>,
    bytes: usize,
}

/// The cookie at the end of a chain.
pub fn cookie(chain: &[u8]) -> Option<u64> {
    let end = chain.last_chunk::<16>()?;
    word(end, 1).filter(|_| word(end, 0) == Some(CONTEXT_USER_DEFERRED))
}

impl Deferred {
    /// A chain with its callers in place of its cookie, if they have come.
    pub fn joined(&self, tid: u32, chain: &[u8]) -> Option<Vec<u8>> {
        let (_, callers) = self.last.get(&tid).filter(|(last, _)| cookie(chain) == Some(*last))?;
        let context = abi::PERF_CONTEXT_USER.to_le_bytes();
        (!callers.is_empty()).then(|| [&chain[..chain.len() - 16], &context, callers].concat())
    }

    /// Holds a sample, and returns those that can wait no longer.
    pub fn hold(&mut self, tid: u32, sample: Waiting) -> Vec<Waiting> {
        self.bytes += sample.body.len() + OVERHEAD;
        self.waiting.entry(tid).or_default().push(sample);
        if self.bytes > MAX_BYTES { self.take_all() } else { Vec::new() }
    }

    /// Notes a thread's callers, and returns its samples. The kernel has lost those of any sample
    /// with another cookie.
    pub fn arrived(&mut self, tid: u32, cookie: u64, callers: &[u8]) -> Vec<Waiting> {
        self.last.insert(tid, (cookie, callers.into()));
        self.take(tid)
    }

    pub fn exited(&mut self, tid: u32) -> Vec<Waiting> {
        self.last.remove(&tid);
        self.take(tid)
    }

    pub fn take_all(&mut self) -> Vec<Waiting> {
        let mut tids = Vec::from_iter(self.waiting.keys().copied());
        tids.sort_unstable();
        tids.into_iter().flat_map(|tid| self.take(tid)).collect()
    }

    fn take(&mut self, tid: u32) -> Vec<Waiting> {
        let samples = self.waiting.remove(&tid).unwrap_or_default();
        self.bytes -= samples.iter().map(|it| it.body.len() + OVERHEAD).sum::<usize>();
        samples
    }
}
