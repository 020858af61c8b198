//! Reads a source, in the order of its times, into batches.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use anyhow::Result;
use regex::bytes::Regex;
use tokio::io::unix::AsyncFd;

use super::assembler::Assembler;
use super::batch::{Batch, Tally};
use super::heap::{Heap, HeapOutcome};
use crate::binaries::access;
use crate::events::{Hotplug, SampledEvent, Switch, Target};
use crate::processes::{Containers, Record};
use crate::sources::{self, Backend, Message, Opened, Options, Source};
use crate::sys::monotonic_now;

/// Between two drains the agent rests this long, which bounds its wake-ups on a machine that forks a lot.
const REST: Duration = Duration::from_millis(1);
/// At a low frequency, a process that ends within a longer rest is seldom sampled anyway.
const SLOW_REST: Duration = Duration::from_millis(8);
/// While messages keep coming, drains follow one another for so many rests without waiting to be woken.
const UNWOKEN_RESTS: u32 = 4;
/// For a file or a process that does not answer. New processes have to wait meanwhile.
const LONGEST_WAIT: Duration = Duration::from_millis(250);
/// A backlog of copies is worked on for this long before the source is read again.
const TURN: Duration = Duration::from_millis(10);
/// Beyond so many messages, samples stay in the source's buffers, which count what is lost.
const MAX_PENDING: usize = 2048;
/// Beyond so many, side-band records stay there too.
const MAX_PENDING_RECORDS: usize = 8 * MAX_PENDING;

pub struct Capture {
    pub backend: Backend,
    /// Whether the batches make one profile. A wait that outlasts one is then left for its end,
    /// when its waker is known.
    pub is_one_profile: bool,
    source: Box<dyn Source>,
    wake: AsyncFd<OwnedFd>,
    hotplug: Hotplug,
    /// Read, and too recent to be sure that nothing earlier is still to come.
    pending: Vec<(u64, Message)>,
    assembler: Assembler,
}

impl Capture {
    /// Sets everything up, and leaves the events disabled. It needs tokio's I/O.
    pub fn open(
        events: Vec<SampledEvent>,
        target: &Target,
        options: &Options,
        task_pattern: Option<Regex>,
    ) -> Result<Self> {
        // Before any event is open, which a child could inherit.
        access::start();
        access::limit_waits(LONGEST_WAIT);
        let hotplug = Hotplug::watch();
        let (Opened { source, maps, wake, processes, heap }, backend) =
            sources::open(events, target, options)?;
        let mut assembler = Assembler::new(maps, options, task_pattern);
        for pid in processes {
            assembler.processes.inspect(pid, pid, monotonic_now());
        }
        if let Some((maps, alloc)) = heap.zip(options.alloc) {
            let heap = Heap::new(maps, alloc, source.events(), target, &options.filter);
            assembler.heap.insert(heap).start(&mut assembler.processes)?;
        }
        // Loading the programs took more than all that stays.
        crate::sys::process::release_freed_memory();
        Ok(Self {
            backend,
            is_one_profile: false,
            source,
            wake: crate::sys::watch(wake)?,
            hotplug,
            pending: Vec::new(),
            assembler,
        })
    }

    /// Gives each thread its executable and its service, and has new containers looked up.
    pub fn find_labels(&mut self, containers: Arc<Containers>) {
        self.assembler.processes.find_labels(containers);
    }

    /// What a run turns on and off.
    pub fn switch(&self) -> Arc<dyn Switch> {
        self.source.switch()
    }

    /// The totals of all batches so far.
    pub fn tally(&self) -> &Tally {
        &self.assembler.builder.tally
    }

    /// For a memory profile, after its last batch.
    pub fn heap_outcome(&self) -> Result<Option<HeapOutcome>> {
        self.assembler.heap.as_ref().map(Heap::outcome).transpose()
    }

    /// Follows processes and finishes stacks until `done` resolves.
    pub async fn follow<T>(&mut self, done: impl Future<Output = T>) -> T {
        // Not at set-up, since a launched command gets the priority that this thread has then.
        static RAISED: Once = Once::new();
        RAISED.call_once(crate::sys::process::raise_priority);
        let is_slow = self.source.events().iter().all(SampledEvent::is_slow);
        let (rest, mut drained) = (if is_slow { SLOW_REST } else { REST }, None::<Instant>);
        let work = async {
            loop {
                let is_idle = self.pending.is_empty() && !self.source.has_backlog();
                let has_new_cpu = is_idle
                    && tokio::select! {
                        biased;
                        () = self.hotplug.announced() => true,
                        ready = self.wake.readable() => {
                            ready.into_iter().for_each(|mut ready| ready.clear_ready());
                            false
                        }
                    };
                if has_new_cpu {
                    self.admit_cpus();
                }
                // In tokio's sleep, each record would still wake the thread, for nothing.
                let pause = drained.map_or(Duration::ZERO, |at| rest.saturating_sub(at.elapsed()));
                std::thread::sleep(pause);
                let until = Instant::now() + rest * UNWOKEN_RESTS;
                while self.drain(monotonic_now()) && !pause.is_zero() && Instant::now() < until {
                    std::thread::sleep(rest);
                }
                drained = Some(Instant::now());
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            biased;
            outcome = done => outcome,
            never = work => never,
        }
    }

    /// The samples since the last batch. Once the events are disabled, that is all of them.
    pub async fn batch(&mut self, is_last: bool) -> Result<Batch> {
        self.admit_cpus();
        if self.source.has_waits() && (is_last || !self.is_one_profile) {
            self.drain(monotonic_now());
            self.assembler.add_parked(&mut *self.source)?;
        }
        let (mut counted, swapped_at) = (Vec::new(), monotonic_now());
        if let Some(take) = self.source.counts() {
            counted = self.follow(tokio::task::spawn_blocking(take)).await??;
        }
        let now = monotonic_now();
        self.drain(now);
        let map_entries = counted.len();
        for (key, count) in counted {
            if let Some(chain) = self.source.chain(key.chain) {
                self.assembler.add_count(&key, chain, count);
            }
        }
        let mut losses = self.source.end_batch(now);
        if let Assembler { heap: Some(heap), builder, processes, .. } = &mut self.assembler {
            losses.extend(heap.end_batch(is_last.then_some(now), builder, processes));
        }
        let batch = self.assembler.take_batch(self.source.events(), losses, now);
        Ok(Batch { map_entries, ended: (swapped_at, now), ..batch })
    }

    /// Starts on the CPUs that have come online.
    fn admit_cpus(&mut self) {
        for cpu in self.hotplug.arrivals() {
            self.drain(monotonic_now());
            match self.source.admit_cpu(cpu) {
                Ok(()) => log::warn!("CPU {cpu} has come online, and is followed from now on"),
                Err(error) => {
                    log::warn!("CPU {cpu} has come online, and has no samples: {error:#}")
                }
            }
            self.assembler.handle(monotonic_now(), Message::SideBand(Record::Gap(0)));
        }
    }

    /// Handles everything up to the time `horizon`, which has passed. Returns whether there was anything.
    fn drain(&mut self, horizon: u64) -> bool {
        let mut old = self.pending.len();
        self.source.read(horizon, &mut self.pending);
        let has_messages = !self.pending.is_empty();
        while !self.drain_some(horizon, old) {
            old = self.pending.len();
            match old {
                ..MAX_PENDING => self.source.read(horizon, &mut self.pending),
                MAX_PENDING..MAX_PENDING_RECORDS => self.source.read_side_band(&mut self.pending),
                _ => {}
            }
        }
        self.assembler.processes.poll();
        has_messages
    }

    /// The messages after the first `old` have just been read. Returns whether that was all.
    fn drain_some(&mut self, horizon: u64, old: usize) -> bool {
        let Self { source, pending, assembler, .. } = self;
        // Finishing a stack may wait for a disk or a worker. The kernel's buffer must not, nor may
        // a runtime's code, a thread, a new program or a container's name, which could be gone by then.
        let may_stall = pending.iter().any(|(_, it)| matches!(it, Message::Unfinished(_)));
        if may_stall {
            for (_, message) in &pending[old..] {
                match message {
                    Message::NewCode(notification) => assembler.read_code(notification),
                    Message::NewThread(notification) => assembler.read_thread_name(notification),
                    Message::SideBand(record) => assembler.processes.prefetch(record),
                    _ => {}
                }
            }
        }
        pending.sort_by_key(|&(time, _)| time);
        let due = pending.partition_point(|&(time, _)| time <= horizon);
        if !may_stall || due == 0 {
            pending.drain(..due).for_each(|(time, message)| assembler.handle(time, message));
            return true;
        }
        let (start, mut left) = (Instant::now(), due);
        source.keep_reading_during(&mut || {
            let mut messages = std::mem::take(pending).into_iter();
            for (time, message) in messages.by_ref().take(due) {
                assembler.handle(time, message);
                left -= 1;
                if start.elapsed() > TURN {
                    break;
                }
            }
            pending.extend(messages);
        });
        left == 0
    }
}
