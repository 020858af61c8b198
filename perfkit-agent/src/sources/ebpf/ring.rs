//! Reads the messages of the kernel programs, and puts together those that belong to one sample.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use aya::maps::{MapData, RingBuf};
use bytemuck::{Pod, pod_read_unaligned};
use bytes::Bytes;
use perfkit_common::frame::Frame;
use perfkit_common::message::{Header, Page, Sample, StackHead, kind};

use super::chains::Chains;
use crate::profile::Map;
use crate::sources::{Chain, Message, StackCopy, StackMemory};
use crate::sys::monotonic_now;

const READ_AHEAD_EVERY: Duration = Duration::from_millis(2);
const MAX_READ_AHEAD: usize = 32 << 20;

pub struct Ring {
    pub buffer: RingBuf<MapData>,
    size: usize,
    /// Messages that have left the buffer and have not been looked at.
    ahead: Vec<Bytes>,
    cpus: Map<u32, Cpu>,
}

#[derive(Default)]
struct Cpu {
    /// The one that is arriving.
    copy: StackCopy,
    copied_pages: Map<u64, Bytes>,
    /// The last page in each slot.
    pages: Map<usize, Bytes>,
    last_time: u64,
}

impl Ring {
    pub fn new(buffer: RingBuf<MapData>, size: usize) -> Self {
        Self { buffer, size, ahead: Vec::new(), cpus: Map::default() }
    }

    pub fn has_read_ahead(&self) -> bool {
        !self.ahead.is_empty()
    }

    /// Keeps the buffer empty, from another thread, for as long as `work` takes.
    pub fn read_ahead_during(&mut self, work: impl FnOnce()) {
        let (working, done) = mpsc::channel::<()>();
        let read_ahead = move || {
            crate::sys::process::raise_priority();
            let mut read = 0;
            while done.recv_timeout(READ_AHEAD_EVERY) == Err(RecvTimeoutError::Timeout) {
                while read < MAX_READ_AHEAD
                    && let Some(bytes) = self.buffer.next()
                {
                    read += bytes.len();
                    self.ahead.push(Bytes::copy_from_slice(&bytes));
                }
            }
        };
        std::thread::scope(|scope| {
            // Without the thread, the buffer only fills sooner.
            let _ = std::thread::Builder::new().spawn_scoped(scope, read_ahead);
            work();
            drop(working);
        });
    }

    /// Reads at least all that is there now. Chains are stored, and `each` gets the samples.
    pub fn drain(&mut self, chains: &mut Chains, mut each: impl FnMut(u64, Message)) {
        let epoch = Page::epoch(monotonic_now());
        let mut take = |bytes: &[u8]| {
            if let Some((time, message)) = assemble(bytes, &mut self.cpus, chains) {
                each(time, message);
            }
        };
        std::mem::take(&mut self.ahead).into_iter().for_each(|bytes| take(&bytes));
        let mut read = 0;
        while read < self.size
            && let Some(bytes) = self.buffer.next()
        {
            read += bytes.len();
            take(&bytes);
        }
        self.cpus.retain(|_, cpu| Page::epoch(cpu.last_time) + 1 >= epoch);
    }
}

/// Stores a message, or returns the sample that it completes.
fn assemble(bytes: &[u8], cpus: &mut Map<u32, Cpu>, chains: &mut Chains) -> Option<(u64, Message)> {
    let (header, body) = split::<Header>(bytes);
    match header.kind {
        kind::SAMPLE => {
            let sample: Sample = split(bytes).0;
            return Some((header.time, Message::Sample(sample, chains.get(sample.key.chain))));
        }
        kind::NEW_PROCESS => return Some((header.time, Message::NewProcess(split(bytes).0))),
        kind::NEW_CODE => return Some((header.time, Message::NewCode(split(bytes).0))),
        kind::RUNTIMES_RESET => return Some((header.time, Message::RuntimesReset(split(bytes).0))),
        kind::CHAIN => {
            let (StackHead { hash, end, flags, .. }, rest) = split(bytes);
            chains.insert(hash, Chain { frames: frames(rest).skip(1).collect(), end, flags });
            return None;
        }
        _ => {}
    }
    let Cpu { copy, copied_pages, pages, last_time } = cpus.entry(header.cpu).or_default();
    // The rest of an earlier sample found no room, and it was counted as lost.
    if std::mem::replace(last_time, header.time) != header.time {
        (*copy, *copied_pages) = Default::default();
    }
    match header.kind {
        kind::PAGE => {
            let (address, page) = split(body);
            if !page.is_empty() {
                pages.insert(Page::slot(address), Bytes::copy_from_slice(page));
            }
            copied_pages.insert(address, pages.get(&Page::slot(address))?.clone());
        }
        kind::INTERPRETER_FRAMES => copy.interpreted = Some(Box::new(split(bytes).0)),
        kind::PARTIAL_STACK => {
            let (head, rest) = split::<StackHead>(bytes);
            (copy.frames, copy.flags) = (frames(rest).collect(), head.flags);
        }
        _ => {
            copy.memory = StackMemory::Pages(std::mem::take(copied_pages));
            let parts = (split(bytes).0, std::mem::take(copy));
            return Some((header.time, Message::Unfinished(Box::new(parts))));
        }
    }
    None
}

pub fn split<T: Pod>(bytes: &[u8]) -> (T, &[u8]) {
    let (head, rest) = bytes.split_at(size_of::<T>());
    (pod_read_unaligned(head), rest)
}

pub fn frames(bytes: &[u8]) -> impl Iterator<Item = Frame> {
    bytes.as_chunks().0.iter().map(|&word| Frame(u64::from_ne_bytes(word)))
}
