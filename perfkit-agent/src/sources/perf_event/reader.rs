//! Empties the kernel's buffers on a thread of its own.
//!
//! A sample takes the room of a whole copy however short its stack, so a buffer lasts only
//! milliseconds, and compiling one unwind table can take longer.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use rustix::event::{EventfdFlags, Timespec, epoll, eventfd};

use super::record::Entry;
use crate::profile::Map;
use crate::sources::buffers::{BufferOptions, Buffers};
use crate::sys::perf_event::PerfEvent;

/// Past this, records stay in the kernel, which counts those that find no room.
const MOST_QUEUED_BYTES: usize = 128 << 20;
/// A sample loses its copy unless so many of that size still fit. Thus the largest go first, and
/// there is room for the side-band records, which later stacks need.
const COPIES_IN_RESERVE: usize = 1024;
/// A short-lived program must be opened before it is gone, however few samples come.
const LONGEST_WAIT: Timespec = Timespec { tv_sec: 0, tv_nsec: 25_000_000 };

/// What an event was opened for.
#[derive(Clone, Copy)]
pub struct Origin {
    /// Its place in the list of sampled events.
    pub event: usize,
    /// The thread, unless it is an event of a CPU.
    pub task: Option<u32>,
    pub has_period: bool,
}

pub struct Reader {
    queue: Mutex<Queue>,
    /// Readable when a buffer is filling.
    filling: OwnedFd,
    /// Signalled when the queue has entries.
    queued: OwnedFd,
    is_stopped: AtomicBool,
}

struct Queue {
    buffers: Buffers,
    /// By the events' ids.
    origins: Map<u64, Origin>,
    entries: Vec<(u64, Entry)>,
    bytes: usize,
}

impl Reader {
    pub fn start(options: BufferOptions) -> Result<Arc<Self>> {
        let queue = Queue {
            buffers: Buffers::open(options)?,
            origins: Map::default(),
            entries: Vec::new(),
            bytes: 0,
        };
        let reader = Arc::new(Self {
            queue: Mutex::new(queue),
            filling: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            queued: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            is_stopped: AtomicBool::new(false),
        });
        reader
            .queue()
            .buffers
            .by_cpu
            .values()
            .try_for_each(|buffer| reader.watch(&buffer.event))?;
        let own = reader.clone();
        std::thread::Builder::new().spawn(move || own.run()).context("cannot start a thread")?;
        Ok(reader)
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn watch(&self, event: impl AsFd) -> Result<()> {
        let edge = epoll::EventFlags::IN | epoll::EventFlags::ET;
        Ok(epoll::add(&self.filling, event, epoll::EventData::new_u64(0), edge)?)
    }

    fn run(&self) {
        crate::sys::process::raise_priority();
        let mut ready = Vec::with_capacity(256);
        while !self.is_stopped.load(Relaxed) {
            ready.clear();
            let _ = epoll::wait(
                &self.filling,
                rustix::buffer::spare_capacity(&mut ready),
                Some(&LONGEST_WAIT),
            );
            let mut queue = self.queue();
            if queue.bytes < MOST_QUEUED_BYTES {
                queue.fill();
            }
            if !queue.entries.is_empty() {
                // An eventfd refuses a write only when its count would overflow.
                let _ = rustix::io::write(&self.queued, &1_u64.to_ne_bytes());
            }
        }
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    pub fn wake(&self) -> Result<OwnedFd> {
        Ok(self.queued.try_clone()?)
    }

    pub fn buffer_bytes(&self) -> usize {
        self.queue().buffers.options.bytes
    }

    pub fn cpus(&self) -> Vec<u32> {
        self.queue().buffers.by_cpu.keys().copied().collect()
    }

    /// Gives a new buffer to a CPU that has come online.
    pub fn add_cpu(&self, cpu: u32) -> Result<()> {
        let mut queue = self.queue();
        queue.buffers.add(cpu)?;
        self.watch(&queue.buffers.by_cpu[&cpu].event)
    }

    /// Sends an event's records to its CPU's buffer. One that takes no samples has no origin.
    pub fn connect(&self, event: &PerfEvent, cpu: u32, origin: Option<Origin>) -> Result<()> {
        let (id, mut queue) = (event.id()?, self.queue());
        queue.origins.extend(origin.map(|origin| (id, origin)));
        let buffer = queue
            .buffers
            .by_cpu
            .get(&cpu)
            .with_context(|| format!("CPU {cpu} has gone offline"))?;
        event.set_output(&buffer.event).context("cannot share a perf buffer")
    }

    pub fn origin(&self, id: u64) -> Option<Origin> {
        self.queue().origins.get(&id).copied()
    }

    /// Adds all that the kernel has written so far.
    pub fn take(&self, into: &mut Vec<(u64, Entry)>) {
        let mut queue = self.queue();
        queue.fill();
        into.append(&mut queue.entries);
        queue.bytes = 0;
    }
}

impl Queue {
    fn fill(&mut self) {
        let has_period = |id| self.origins.get(&id).is_some_and(|origin| origin.has_period);
        self.buffers.drain(|cpu, kind, misc, bytes| {
            if let Some((time, mut entry)) = Entry::parse(cpu, kind, misc, bytes, has_period) {
                if self.bytes + COPIES_IN_RESERVE * entry.bytes() > MOST_QUEUED_BYTES {
                    entry.drop_stack();
                }
                self.bytes += entry.bytes();
                self.entries.push((time, entry));
            }
        });
    }
}
