//! Replays perf's own records, in the order of their times, into samples with named stacks.

use anyhow::{Context, Result};
use bytes::Buf;
use perf_event_open_sys::bindings as abi;

use super::attr::{Attr, Fields, take, word};
use super::batches::Batches;
use super::counts::Counts;
use super::deferred::{self, Deferred, RECORD_CALLCHAIN_DEFERRED, Waiting};
use super::description::Description;
use super::stream::Record;
use crate::arch::{self, NATIVE};
use crate::processes::threads::unnamed;
use crate::processes::{self, RecordedFiles, text};
use crate::profile::{Event, EventId, Map, Pid, Profile, Sample, State, Thread, ThreadId, Tid};
use crate::runtimes::jit::TimeRange;
use crate::sources::perf_data::{self, Recorded, RecordedStack, UserCopy};
use crate::stacks::RecordedStacks;

/// The words of chains and threads that are remembered before the tables start afresh.
const BUDGET: usize = 1 << 21;
const THREAD_WORDS: usize = 24;

/// perf gives its totals of time off the CPU made-up times from here on, to sort them last.
const OFF_CPU_TIMES: u64 = u64::MAX << 32;

pub struct Replay {
    pub stacks: RecordedStacks,
    counts: Counts,
    deferred: Deferred,
    cgroups: Map<u64, String>,
    /// By task and cgroup, until any thread is renamed.
    threads: Map<(Option<(u32, u32)>, u64), ThreadId>,
    events: Map<usize, EventId>,
}

impl Replay {
    /// `time` is when the recording was last written to, if it is a file.
    pub fn new(time: Option<(i64, i64)>) -> Result<Self> {
        let stacks = RecordedStacks::new(RecordedFiles { time, ..RecordedFiles::default() })?;
        let (counts, deferred, cgroups, threads, events) = Default::default();
        Ok(Self { stacks, counts, deferred, cgroups, threads, events })
    }

    /// Takes what the header has said of the machine so far.
    pub fn describe(&mut self, about: &mut Description) {
        let files = self.stacks.files();
        files.build_ids.extend(about.build_ids.drain(..));
        files.is_running_release = about.is_of_running_release();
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
                match perf_data::parse(kind, misc.into(), body)? {
                    Some(Recorded::Process(processes::Record::Cgroup { id, path })) => {
                        self.cgroups.insert(id, path);
                    }
                    recorded => recorded.into_iter().for_each(|it| self.stacks.follow(it)),
                }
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
        if self.stacks.words > BUDGET {
            out.restart()?;
            self.stacks.restart();
            (self.threads, self.events) = Default::default();
        }
        let joined = fields.task.and_then(|(_, tid)| self.deferred.joined(tid, fields.chain));
        let mut fields = *fields;
        fields.chain = joined.as_deref().unwrap_or(fields.chain);
        let Fields { time, cpu, .. } = fields;
        let known = &mut out.known;
        known.unix_offset = about.unix_offset;
        let thread = self.thread(&fields, about, known);
        let sampled = time.filter(|_| attr.is_monotonic).map_or(TimeRange::UNKNOWN, TimeRange::at);
        let stack = self.stacks.name(recorded_stack(misc, &fields, attr, about), sampled, known);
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
            self.stacks.words += THREAD_WORDS;
            let (pid, tid) = fields.task.unzip();
            let mut name = |id: Option<u32>| {
                let name = id.map(|id| self.stacks.threads.name(id).unwrap_or_else(|| unnamed(id)));
                known.text(&text(&name.unwrap_or_default()))
            };
            let (process, name) = (name(pid), name(tid));
            let cgroup = known.text(self.cgroups.get(&fields.cgroup).map_or("", |path| path));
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
}

fn recorded_stack<'a>(
    misc: u16,
    fields: &Fields<'a>,
    attr: &Attr,
    about: &Description,
) -> RecordedStack<'a> {
    let context = match u32::from(misc) & abi::PERF_RECORD_MISC_CPUMODE_MASK {
        abi::PERF_RECORD_MISC_KERNEL => abi::PERF_CONTEXT_KERNEL,
        abi::PERF_RECORD_MISC_USER => abi::PERF_CONTEXT_USER,
        _ => abi::PERF_CONTEXT_GUEST,
    };
    let definition = about.architecture.as_deref().map_or(Some(NATIVE), arch::named);
    let walk = definition.and_then(|it| it.user_registers(fields.registers, attr.user_registers));
    let copy = match definition.zip(walk) {
        _ if !attr.copies_stacks() || fields.registers_abi == 0 => UserCopy::Absent,
        Some((definition, walk))
            if fields.registers_abi == u64::from(abi::PERF_SAMPLE_REGS_ABI_64) =>
        {
            UserCopy::Known(definition.architecture, Box::new(walk), fields.stack)
        }
        _ => UserCopy::Foreign(walk.map(|walk| walk.ip)),
    };
    let pid = fields.task.map(|(pid, _)| pid);
    let link = definition.and_then(|it| {
        Some((it.architecture, it.other_register(fields.registers, attr.user_registers)?))
    });
    RecordedStack { pid, context, ip: fields.ip, chain: fields.chain, link, copy }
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
