//! Replays perf's own records, in the order of their times, into samples with named stacks.

use std::rc::Rc;

use anyhow::{Context, Result};
use bytes::Buf;
use perf_event_open_sys::bindings as abi;

use super::attr::{Attr, Fields, take, word};
use super::batches::Batches;
use super::binaries::Binaries;
use super::counts::Counts;
use super::deferred::{self, Deferred, RECORD_CALLCHAIN_DEFERRED, Waiting};
use super::description::Description;
use super::names::{Names, Recording};
use super::stream::Record;
use super::tasks::{Space, Tasks};
use super::unwind::Unwinder;
use crate::arch::ARCHITECTURE;
use crate::profile::{
    Event, EventId, Map, Pid, Profile, Sample, StackId, State, TRUNCATED, Thread, ThreadId, Tid,
};
use crate::runtimes::jit::TimeRange;

/// The words of chains and threads that are remembered before the tables start afresh.
const BUDGET: usize = 1 << 21;
/// What an entry takes beside its own words.
const OVERHEAD: usize = 24;
/// In a chain, stands for callers that are missing, as deferred ones are if their record never came.
const CUT: u64 = deferred::CONTEXT_USER_DEFERRED;

/// perf gives its totals of time off the CPU made-up times from here on, to sort them last.
const OFF_CPU_TIMES: u64 = u64::MAX << 32;

pub struct Replay {
    pub names: Names,
    tasks: Tasks,
    counts: Counts,
    deferred: Deferred,
    unwinder: Option<Unwinder>,
    /// The versions of the kernel's and the process's mappings, and then the addresses, leaf first.
    chain: Vec<u64>,
    stacks: Map<Box<[u64]>, StackId>,
    /// By task and cgroup, until any thread is renamed.
    threads: Map<(Option<(u32, u32)>, u64), ThreadId>,
    events: Map<usize, EventId>,
    words: usize,
}

impl Replay {
    pub fn new(binaries: Binaries) -> Self {
        Self {
            names: Names::new(binaries),
            tasks: Tasks::default(),
            counts: Counts::default(),
            deferred: Deferred::default(),
            unwinder: None,
            chain: Vec::new(),
            stacks: Map::default(),
            threads: Map::default(),
            events: Map::default(),
            words: 0,
        }
    }

    pub fn record(&mut self, record: Record, about: &Description, out: &mut Batches) -> Result<()> {
        let Record { kind, misc, mut body } = record;
        let event = || {
            let index = about.event_of(record.body, kind == abi::PERF_RECORD_SAMPLE);
            index
                .map(|index| (index, &about.events[index].0))
                .context("a record is of no known event")
        };
        let due = match kind {
            abi::PERF_RECORD_SAMPLE => {
                let (index, attr) = event()?;
                let fields = attr.sample(body)?;
                let periods = self.counts.periods((index, attr), &fields, about);
                match fields.task.filter(|_| deferred::cookie(fields.chain).is_some()) {
                    Some((_, tid)) if self.deferred.joined(tid, fields.chain).is_none() => self
                        .deferred
                        .hold(tid, Waiting { event: index, misc, body: body.into(), periods }),
                    _ => return self.sample(misc, (&fields, attr), &periods, about, out),
                }
            }
            RECORD_CALLCHAIN_DEFERRED => {
                let tid = event()?.1.tid(body).context("a deferred call chain has no thread")?;
                let (cookie, len) = (body.try_get_u64_le()?, body.try_get_u64_le()?);
                self.deferred.arrived(tid, cookie, take(&mut body, len.saturating_mul(8))?)
            }
            _ => {
                if matches!(kind, abi::PERF_RECORD_COMM | abi::PERF_RECORD_FORK) {
                    self.threads = Map::default();
                }
                self.tasks.follow(record)?;
                let exited = word(body, 1).filter(|_| kind == abi::PERF_RECORD_EXIT);
                exited.map_or(Vec::new(), |tids| self.deferred.exited(tids as u32))
            }
        };
        self.release(due, about, out)
    }

    /// Hands over the samples whose deferred callers never came.
    pub fn finish(&mut self, about: &Description, out: &mut Batches) -> Result<()> {
        let due = self.deferred.take_all();
        self.release(due, about, out)
    }

    fn release(&mut self, due: Vec<Waiting>, about: &Description, out: &mut Batches) -> Result<()> {
        due.into_iter().try_for_each(|Waiting { event, misc, body, periods }| {
            let attr = &about.events[event].0;
            self.sample(misc, (&attr.sample(&body)?, attr), &periods, about, out)
        })
    }

    /// Adds a sample for each event and period.
    fn sample(
        &mut self,
        misc: u16,
        (fields, attr): (&Fields, &Attr),
        periods: &[(usize, u64)],
        about: &Description,
        out: &mut Batches,
    ) -> Result<()> {
        if self.words > BUDGET {
            out.restart()?;
            self.names.restart();
            (self.stacks, self.threads, self.events, self.words) = Default::default();
        }
        let joined = fields.task.and_then(|(_, tid)| self.deferred.joined(tid, fields.chain));
        let mut fields = *fields;
        fields.chain = joined.as_deref().unwrap_or(fields.chain);
        let Fields { time, cpu, .. } = fields;
        let known = &mut out.known;
        known.unix_offset = about.unix_offset;
        let thread = self.thread(&fields, about, known);
        let space = fields.task.and_then(|(pid, _)| self.tasks.space(pid)).cloned();
        let space = space.unwrap_or_default();
        self.gather(misc, (&fields, attr), &space, about);
        let sampled = time.filter(|_| attr.is_monotonic).map_or(TimeRange::UNKNOWN, TimeRange::at);
        let stack = match self.stacks.get(&*self.chain) {
            Some(&stack) => stack,
            None => self.resolve(&space, (about, sampled), known),
        };
        for &(index, period) in periods {
            let event =
                *self.events.entry(index).or_insert_with(|| event(index, about, &mut out.known));
            let sample =
                Sample { time, cpu, thread, event, stack, count: 1, period, ..Sample::default() };
            out.push(if is_wait(index, about) { as_wait(sample, about) } else { sample })?;
        }
        Ok(())
    }

    fn thread(&mut self, fields: &Fields, about: &Description, known: &mut Profile) -> ThreadId {
        *self.threads.entry((fields.task, fields.cgroup)).or_insert_with(|| {
            self.words += OVERHEAD;
            let (pid, tid) = fields.task.unzip();
            let mut name =
                |id: Option<u32>| known.text(&id.map_or(Rc::from(""), |id| self.tasks.name(id)));
            let (process, name) = (name(pid), name(tid));
            let cgroup = known.text(self.tasks.cgroups.get(&fields.cgroup).map_or("", |path| path));
            let (host, pid, tid) = (known.text(&about.host), pid.map(Pid), tid.map(Tid));
            known.threads.intern(Thread {
                host,
                cgroup,
                pid,
                tid,
                process,
                name,
                ..Thread::default()
            })
        })
    }

    /// Fills `chain`. A caller in user space gets an address inside its call instruction.
    fn gather(
        &mut self,
        misc: u16,
        (fields, attr): (&Fields, &Attr),
        space: &Space,
        about: &Description,
    ) {
        let mut context = match u32::from(misc) & abi::PERF_RECORD_MISC_CPUMODE_MASK {
            abi::PERF_RECORD_MISC_KERNEL => abi::PERF_CONTEXT_KERNEL,
            abi::PERF_RECORD_MISC_USER => abi::PERF_CONTEXT_USER,
            _ => abi::PERF_CONTEXT_GUEST,
        };
        let chain = &mut self.chain;
        chain.clear();
        chain.extend([self.tasks.kernel.version, space.version, context]);
        let (start, mut is_caller, mut has_user) = (chain.len(), false, false);
        for address in fields.chain.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)) {
            if address >= abi::PERF_CONTEXT_MAX {
                (context, is_caller) = (address, false);
                chain.push(address);
                if address == CUT {
                    break;
                }
            } else {
                let is_user = context == abi::PERF_CONTEXT_USER;
                chain.push(address.saturating_sub((is_user && is_caller).into()));
                (is_caller, has_user) = (true, has_user || is_user);
            }
        }
        let has_copy = attr.copies_stacks() && fields.registers_abi != 0 && !has_user;
        let can_unwind =
            has_copy && about.architecture.as_ref().is_none_or(|it| it == ARCHITECTURE);
        if chain[start..].iter().all(|&address| address >= abi::PERF_CONTEXT_MAX)
            && !(can_unwind && chain[start - 1] == abi::PERF_CONTEXT_USER)
        {
            chain.splice(start..start, fields.ip);
        }
        let is_whole = !has_copy
            || can_unwind && {
                chain.push(abi::PERF_CONTEXT_USER);
                let binary =
                    &mut |index| self.names.binaries.get(index, &self.tasks.images[index], about);
                let (unwinder, sample) = (
                    self.unwinder.get_or_insert_with(Unwinder::new),
                    (fields, attr.user_registers),
                );
                unwinder.unwind(sample, space, binary, |address| chain.push(address))
            };
        if !is_whole {
            chain.push(CUT);
        }
    }

    fn resolve(
        &mut self,
        space: &Space,
        (description, time): (&Description, TimeRange),
        known: &mut Profile,
    ) -> StackId {
        let recording = Recording { tasks: &self.tasks, description, time };
        let (mut frames, mut context, nowhere) = (Vec::new(), 0, Space::default());
        for &address in &self.chain[2..] {
            let before = frames.len();
            match (address, context) {
                (CUT, _) => frames.push(known.marker(TRUNCATED)),
                (abi::PERF_CONTEXT_MAX.., _) => context = address,
                (_, abi::PERF_CONTEXT_KERNEL) => {
                    frames.push(self.names.kernel(recording, address, known))
                }
                _ => {
                    let space = if context == abi::PERF_CONTEXT_USER { space } else { &nowhere };
                    self.names.user(recording, (space, address), known, &mut frames);
                }
            }
            frames[before..].reverse();
        }
        frames.reverse();
        let stack = known.stack(&frames);
        self.words += self.chain.len() + OVERHEAD;
        // With a jitdump's times, the same addresses may have other names at the next sample.
        if space.jitdump.is_none() || time == TimeRange::UNKNOWN {
            self.stacks.insert(self.chain.as_slice().into(), stack);
        }
        stack
    }
}

fn is_wait(event: usize, about: &Description) -> bool {
    about.events[event].1.as_deref() == Some(Event::OFF_CPU)
}

fn event(index: usize, about: &Description, known: &mut Profile) -> EventId {
    let (attr, name) = &about.events[index];
    let mut event = Event { rank: index as u32, ..Event::default() };
    if is_wait(index, about) {
        event.name = known.text(Event::WAIT_CLOCK);
    } else {
        event.name = known.text(&name.clone().unwrap_or_else(|| crate::events::name_of(attr.code)));
        (event.code, event.frequency) = (Some(attr.code), attr.frequency);
    }
    known.events.intern(event)
}

/// Puts one of perf's `offcpu-time` samples on the scale of the others. It has no state of its own.
fn as_wait(sample: Sample, about: &Description) -> Sample {
    let frequency = about.events.iter().map(|(attr, _)| attr.frequency).max().unwrap_or(0);
    let count = (sample.period as f64 * frequency as f64 / 1e9).round().max(1.0) as u64;
    let time = sample.time.filter(|&time| time < OFF_CPU_TIMES);
    Sample { state: State::Sleeping, count, time, cpu: time.and(sample.cpu), ..sample }
}
