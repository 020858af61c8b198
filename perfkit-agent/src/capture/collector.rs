//! Takes samples and side-band records in the order of their times, and gathers them into a batch.

use std::collections::HashSet;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use perfkit_common::frame::{CodeId, FileId, Frame};
use perfkit_common::maps::{Count, SampleKey};
use perfkit_common::message::{self, Notification};
use perfkit_common::reason::{End, Loss, Truncation};
use perfkit_common::wait::state;

use super::batch::{Batch, RawStack, Tally};
use super::cgroups::CgroupPaths;
use super::chains::{Chain, Chains, files_of};
use super::codes::codes_of;
use super::finish::{Stores, finish};
use super::hosts::RuntimeProcesses;
use super::losses::Losses;
use super::processes::Processes;
use super::ring::Message;
use super::rules::CgroupFilter;
use super::side_band::{Record, text};
use super::targets::Targets;
use super::waits::SeenWaits;
use crate::events::{Rate, live_thread};
use crate::profile::{
    self, Change, Event, EventId, Map, ModuleId, Pid, Sample, StackId, TaskChange, Thread,
    ThreadId, Tid,
};
use crate::sys::unix_offset;

/// How many processes are asked for the names of some code: a sampled one, and its ancestors.
const MAX_ANCESTORS: usize = 4;

pub struct Collector {
    pub targets: Arc<Targets>,
    pub chains: Chains,
    pub stores: Stores,
    pub runtimes: RuntimeProcesses,
    pub losses: Losses,
    pub cgroup_rules: Option<CgroupFilter>,
    /// Whether samples keep their time and CPU.
    pub timeline: bool,
    pub max_kernel_frames: usize,
    pub task_pattern: Option<regex::bytes::Regex>,
    pub state: State,
}

/// What starts empty.
pub struct State {
    pub tally: Tally,
    pub processes: Processes,
    pub waits: SeenWaits,
    cgroups: CgroupPaths,
    batch: Batch,
    /// The batch's threads, by keys without a stack.
    threads: Map<SampleKey, ThreadId>,
    /// The batch's stacks, by chain, leaf, and the process if it has addresses of its own to name.
    stacks: Map<(u64, Frame, Option<u32>), StackId>,
    /// The runtimes' code in those that had not been read. A later try may succeed.
    unread_codes: HashSet<CodeId>,
}

impl State {
    pub fn new() -> Self {
        Self {
            tally: Tally::default(),
            processes: Processes::default(),
            waits: SeenWaits::default(),
            cgroups: CgroupPaths::new(),
            batch: Batch::default(),
            threads: Map::default(),
            stacks: Map::default(),
            unread_codes: HashSet::new(),
        }
    }
}

impl Collector {
    pub fn record(&mut self, time: u64, record: Record) {
        self.stores.files.now = time;
        if let Record::Fork { pid, tid, parent, parent_thread } = record
            && pid == tid
            && self.targets.may_include(parent)
        {
            self.inspect(parent, parent_thread, time);
        }
        let State { processes, cgroups, batch, threads, .. } = &mut self.state;
        let pattern = self.task_pattern.as_ref();
        let wanted = |pid| self.targets.may_include(pid);
        let (pid, tid, change) = match record {
            Record::Fork { pid, tid, parent, parent_thread }
                if self.targets.may_include_child(pid, parent) =>
            {
                if pid == tid {
                    processes.get(parent).task.read(pattern, parent_thread);
                    processes.fork(pid, parent, parent_thread, time);
                    self.runtimes.fork(pid, parent, processes, &mut self.stores.files);
                }
                (pid, tid, Change::Fork { parent: Pid(parent), parent_thread: Tid(parent_thread) })
            }
            Record::Exec { pid, name } if wanted(pid) => {
                processes.exec(pid);
                if pattern.is_some() {
                    processes.get(pid).task.read(pattern, pid);
                    threads.retain(|key, _| key.pid != pid);
                }
                (pid, pid, Change::Exec { name: batch.profile.text(&text(&name)) })
            }
            Record::Exit { pid, tid, parent } if wanted(pid) => {
                if pid == tid {
                    processes.main_thread_exited(pid);
                    self.runtimes.main_thread_exited(pid);
                }
                (pid, tid, Change::Exit { parent: Pid(parent) })
            }
            Record::Map { pid, tid, region } if wanted(pid) => {
                self.stores.files.hold(tid, &region);
                let process = processes.get(pid);
                process.task.read(pattern, tid);
                self.runtimes.inspect_region(pid, tid, &region, process, &mut self.stores.files);
                return process.map(region);
            }
            Record::KernelSymbol(symbol) => return batch.kernel_symbols.push(symbol),
            Record::Cgroup { id, path } => {
                self.cgroup_rules.iter_mut().for_each(|rules| rules.created(&path));
                return cgroups.created(id, &path);
            }
            Record::Throttle { cpu, on } => return self.losses.throttle(cpu, on, time),
            Record::Gap => {
                log::debug!("the kernel dropped side-band records; mappings will be read again");
                self.stores.codes.ask_again();
                processes.forget_mappings();
                return self.runtimes.remove_unknown(processes);
            }
            _ => return,
        };
        if self.timeline {
            batch.profile.changes.push(TaskChange { time, pid: Pid(pid), tid: Tid(tid), change });
        }
    }

    pub fn message(&mut self, time: u64, message: Message) {
        self.stores.files.now = time;
        let (sample, stack) = match message {
            Message::Sample(sample) => (sample, self.stack_of(&sample.key)),
            Message::NewProcess(notification) => {
                self.state.processes.sampled(notification.pid, notification.code.hash);
                return self.inspect(notification.pid, notification.tid, time);
            }
            Message::NewCode(notification) => return self.read_code(&notification),
            Message::RuntimesReset(notification) => {
                let host =
                    self.state.processes.find(notification.pid).and_then(|it| it.runtime.as_ref());
                return host.into_iter().for_each(|host| _ = self.runtimes.publish(host));
            }
            Message::Unfinished(mut parts) => {
                let (unfinished, copy) = &mut *parts;
                let pid = unfinished.sample.key.pid;
                let process = self.state.processes.get(pid);
                let (leaf, chain) = finish(unfinished, copy, None, process, &mut self.stores);
                (unfinished.sample, self.add_stack(pid, leaf, Arc::new(chain)))
            }
        };
        self.add_sample(&sample, stack);
    }

    /// A forked worker may be gone by now, and its parent most often has the same code.
    fn read_code(&mut self, notification: &Notification) {
        let mut next = Some(notification.pid);
        for _ in 0..MAX_ANCESTORS {
            let Some(process) = next.and_then(|pid| self.state.processes.find(pid)) else { return };
            process
                .runtime
                .iter_mut()
                .for_each(|host| self.stores.codes.meet(notification.code, host));
            next = process.forked_from;
        }
    }

    /// Looks for runtimes in a process, unless all its mappings were looked at as they came.
    pub fn inspect(&mut self, pid: u32, tid: u32, time: u64) {
        let process = self.state.processes.get(pid);
        if !process.is_inspected {
            let tid = live_thread(pid, tid).unwrap_or(pid);
            process.complete(tid, time);
            process.is_inspected = process.is_complete();
            self.runtimes.inspect(pid, tid, process, &mut self.stores.files);
        }
    }

    pub fn add_sample(&mut self, sample: &message::Sample, stack: StackId) {
        let cpu = self.timeline.then_some(sample.header.cpu);
        let (time, parts) = if sample.key.state == state::RUNNING {
            (sample.header.time, [(state::RUNNING, 1), (state::RUNNING, 0)])
        } else {
            let [blocked, runnable] = self.state.waits.take_rest(sample);
            (sample.waited.until, [(sample.key.state, blocked), (state::RUNNABLE, runnable)])
        };
        for (state, samples) in parts.into_iter().filter(|&(_, samples)| samples > 0) {
            let count = Count { samples, period: sample.period * samples, time };
            self.add(&SampleKey { state, ..sample.key }, stack, count, cpu);
        }
    }

    /// Adds an entry of the map of counts.
    pub fn counted(&mut self, key: &SampleKey, count: Count) {
        let stack = self.stack_of(key);
        self.add(key, stack, count, None);
    }

    fn stack_of(&mut self, key: &SampleKey) -> StackId {
        let has_jit = self.state.processes.find(key.pid).is_some_and(|it| it.jit.is_some());
        let id = (key.chain, key.leaf, has_jit.then_some(key.pid));
        if let Some(&stack) = self.state.stacks.get(&id) {
            return stack;
        }
        let stack = self.add_stack(key.pid, key.leaf, self.chains.get(key.chain));
        self.state.stacks.insert(id, stack);
        stack
    }

    pub fn add_stack(&mut self, pid: u32, leaf: Frame, mut chain: Arc<Chain>) -> StackId {
        if chain.end == End::COMPLETE
            && let Some(reason) = self.inner_gap(pid, leaf, &chain)
        {
            Arc::make_mut(&mut chain).end = End::truncated(reason);
        }
        let batch = &mut self.state.batch;
        let frames = || chain.frames.iter().copied().chain([leaf]);
        for file in files_of(frames()) {
            if let Entry::Vacant(place) = batch.binaries.entry(file)
                && let Some(binary) = self.stores.files.binary(file)
            {
                place.insert(binary.clone());
            }
        }
        for id in codes_of(frames()) {
            if let Entry::Vacant(place) = batch.codes.entry(id) {
                match self.stores.codes.get(id).flatten() {
                    Some(code) => _ = place.insert(code.clone()),
                    None => _ = self.state.unread_codes.insert(id),
                }
            }
        }
        let jit = self.state.processes.find(pid).and_then(|process| process.jit.clone());
        batch.stacks.push(RawStack { leaf, chain, jit });
        StackId::from(batch.stacks.len() - 1)
    }

    /// Why a stack lacks frames although it reaches its thread's entry, if it does.
    fn inner_gap(&mut self, pid: u32, leaf: Frame, chain: &Chain) -> Option<Truncation> {
        if chain.reaches_kernel_limit(self.max_kernel_frames) {
            return Some(Truncation::TooDeep);
        }
        let (process, files) = (self.state.processes.find(pid), &mut self.stores.files);
        let lacks = self.runtimes.lacks_frames(leaf, chain, process.as_deref(), files);
        lacks.then_some(Truncation::RuntimeNotReady)
    }

    fn add(&mut self, key: &SampleKey, stack: StackId, count: Count, cpu: Option<u32>) {
        let thread = self.thread(key, count.time);
        if self.timeline {
            self.announce_mappings(key, stack, count.time);
        }
        let State { tally, batch, .. } = &mut self.state;
        tally.samples += count.samples;
        if let Some(reason) = batch.stacks[usize::from(stack)].chain.end.truncation() {
            *tally.truncated.entry(reason).or_default() += count.samples;
        }
        batch.profile.samples.push(Sample {
            time: self.timeline.then_some(count.time),
            cpu,
            thread,
            event: EventId(0),
            state: profile::State::ALL[key.state as usize % profile::State::ALL.len()],
            stack,
            count: count.samples,
            period: count.period,
            ..Sample::default()
        });
    }

    fn thread(&mut self, key: &SampleKey, time: u64) -> ThreadId {
        let State { threads, cgroups, batch, processes, .. } = &mut self.state;
        *threads.entry(SampleKey { state: 0, chain: 0, leaf: Frame(0), ..*key }).or_insert_with(
            || {
                let profile = &mut batch.profile;
                let (pattern, cgroup) =
                    (self.task_pattern.as_ref(), cgroups.path(key.cgroup, time));
                let task = &mut processes.get(key.pid).task;
                task.read(pattern, key.tid);
                // perf gives the idle tasks of all CPUs one name.
                let mut name =
                    |comm| profile.text(&text(if key.tid == 0 { b"swapper" } else { comm }));
                let thread = Thread {
                    pid: Some(Pid(key.pid)),
                    tid: Some(Tid(key.tid)),
                    name: name(&key.comm),
                    process: name(&key.process),
                    cgroup: profile.text(cgroup),
                    task: profile.text(&task.name(pattern, cgroup, key.pid)),
                    host: profile.text(&rustix::system::uname().nodename().to_string_lossy()),
                    ..Thread::default()
                };
                profile.threads.intern(thread)
            },
        )
    }

    /// Notes where the process has the files of a stack, so that perf.data gets real addresses.
    fn announce_mappings(&mut self, key: &SampleKey, stack: StackId, time: u64) {
        let Batch { profile, stacks, binaries, .. } = &mut self.state.batch;
        let RawStack { leaf, chain, .. } = &stacks[usize::from(stack)];
        let mut used = files_of(chain.frames.iter().copied().chain([*leaf])).peekable();
        if used.peek().is_none() {
            return;
        }
        let process = self.state.processes.get(key.pid);
        process.complete(key.tid, time);
        for file in used {
            if process.announced.contains(&file) {
                continue;
            }
            process.announced.push(file);
            let Some(binary) = binaries.get(&file) else { continue };
            let regions = process.mappings.iter().filter(|region| {
                let named =
                    region.file.as_ref().is_some_and(|f| *f.path == *binary.path.as_bytes());
                self.stores.files.known(region).map_or(named, |known| known == file)
            });
            profile.changes.extend(regions.map(|region| {
                let FileId(module) = file;
                let (start, len, offset) = (region.start, region.end - region.start, region.offset);
                let change = Change::Map { module: ModuleId(module), start, len, offset };
                TaskChange { time, pid: Pid(key.pid), tid: Tid(key.tid), change }
            }));
        }
    }

    /// Hands over what has been gathered, and frees what is no longer needed. Every sample from
    /// before the last call must have been added.
    pub fn take_batch(&mut self, now: u64) -> Batch {
        let mut batch = std::mem::take(&mut self.state.batch);
        let read_since = |id| Some((id, self.stores.codes.get(id)??.clone()));
        batch.codes.extend(self.state.unread_codes.drain().filter_map(read_since));
        let (profile, sampler) = (&mut batch.profile, &self.targets.sampler);
        let (name, attr) = (profile.text(&sampler.event.name), &sampler.event.attr);
        let frequency = if let Rate::Frequency(frequency) = sampler.rate { frequency } else { 0 };
        profile.events.intern(Event {
            name,
            code: Some((attr.type_, attr.config)),
            frequency,
            ..Event::default()
        });
        // A wait is stamped with its end, which comes a moment before its stack is taken.
        profile.samples.sort_by_key(|sample| sample.time);
        profile.unix_offset = Some(unix_offset());
        for (loss, count) in self.losses.take(sampler, now) {
            *self.state.tally.lost.entry(loss).or_default() += count;
            let reason = profile.text(Loss::name(loss));
            profile.losses.push(profile::Loss { reason, count });
        }
        self.state.threads.clear();
        self.state.stacks.clear();
        self.state.processes.sweep();
        self.cgroup_rules.iter_mut().for_each(CgroupFilter::refresh);
        self.chains.sweep();
        self.stores.codes.sweep();
        self.stores.files.now = now;
        self.stores.files.sweep();
        batch
    }
}
