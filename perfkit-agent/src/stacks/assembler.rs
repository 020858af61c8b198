//! Takes a source's messages in the order of their times, and finds the stack of each sample.

use std::hash::BuildHasher;
use std::sync::Arc;

use perfkit_common::frame::Frame;
use perfkit_common::maps::{Count, SampleKey};
use perfkit_common::message::{Notification, Sample, Subject, Unfinished};
use perfkit_common::reason::{End, Loss, Truncation};
use perfkit_common::wait::state;
use regex::bytes::Regex;

use super::batch::Batch;
use super::builder::BatchBuilder;
use super::completeness::{inner_gap, is_unresponsive};
use super::finish::{Unwinder, finish};
use super::heap::Heap;
use super::waits::SeenWaits;
use super::wakers::Wakers;
use crate::binaries::Unwinding;
use crate::events::SampledEvent;
use crate::processes::{Processes, Record};
use crate::profile::{Map, StackId};
use crate::sources::{CallGraph, Chain, Message, Options, StackCopy, UnwinderMaps, kernel_limits};

/// How many processes are asked for the names of some code: a sampled one, and its ancestors.
const MAX_ANCESTORS: usize = 4;

pub struct Assembler {
    pub processes: Processes,
    pub builder: BatchBuilder,
    pub(super) unwinder: Unwinder,
    pub(super) waits: SeenWaits,
    wakers: Wakers,
    /// Present if allocations are sampled.
    pub(super) heap: Option<Heap>,
    /// The batch's stacks, by chain, leaf, and the process if it has addresses of its own to name.
    stacks: Map<(u64, Frame, Option<u32>), StackId>,
    max_kernel_frames: usize,
}

impl Assembler {
    pub fn new(maps: UnwinderMaps, options: &Options, task_pattern: Option<Regex>) -> Self {
        let unwinding = match options.call_graph {
            CallGraph::FramePointers => Unwinding::FramePointers,
            _ => Unwinding::Tables,
        };
        let (unwinder, mut processes) = Unwinder::new(maps, unwinding, task_pattern);
        processes.runtimes.want(options.wanted.clone());
        Self {
            processes,
            builder: BatchBuilder::new(!options.counting),
            unwinder,
            waits: SeenWaits::default(),
            wakers: Wakers::default(),
            heap: None,
            stacks: Map::default(),
            max_kernel_frames: kernel_limits::kernel_frames(),
        }
    }

    pub fn handle(&mut self, time: u64, message: Message) {
        self.processes.files.now = time;
        let (sample, stack) = match message {
            Message::SideBand(record) => return self.side_band(time, record),
            Message::Sample(sample, chain) => (sample, self.stack_of(&sample.key, chain)),
            Message::Unfinished(mut parts) => {
                let (leaf, chain) =
                    finish(&parts.0, &mut parts.1, None, &mut self.processes, &mut self.unwinder);
                (parts.0.sample, self.add_stack(parts.0.sample.key.pid, leaf, Arc::new(chain)))
            }
            Message::Copied(parts) => (parts.0.sample, self.unwind_copy(parts.0, parts.1)),
            Message::NewProcess(Notification { pid, tid, code, .. }) => {
                self.processes.table.sampled(pid, code.hash);
                self.processes.inspect(pid, tid, time);
                self.heap
                    .iter_mut()
                    .for_each(|it| it.admit_later(pid, tid, time, &mut self.processes));
                return self.processes.describe(pid, tid, time);
            }
            Message::Unmapped(_) | Message::LastBucket(_) | Message::OutOfMemory(_) => {
                return self.heap.as_mut().map_or((), |heap| heap.handle(message));
            }
            Message::NewCode(notification) => return self.read_code(&notification),
            Message::CodeWithTexts(code) => return self.unwinder.codes.meet_copied(&code),
            Message::NewThread(notification) => return self.read_thread_name(&notification),
            Message::RuntimesKnown(Notification { pid, .. }) => {
                return self.processes.runtimes.take_over(pid, self.processes.table.get(pid));
            }
            Message::RuntimesReset(Notification { pid, .. }) => {
                let Processes { table, runtimes, .. } = &mut self.processes;
                let runtime = table.find(pid).and_then(|process| process.runtime.as_ref());
                return runtime.into_iter().for_each(|runtime| _ = runtimes.publish(runtime));
            }
        };
        self.add_sample(&sample, stack);
    }

    fn side_band(&mut self, time: u64, record: Record) {
        match record {
            Record::KernelSymbol(symbol) => return self.builder.add_kernel_symbol(symbol),
            Record::Exec { pid, .. } if self.processes.reads_programs() => {
                self.builder.forget_threads(pid)
            }
            Record::Gap(_) => self.unwinder.codes.ask_again(),
            _ => {}
        }
        self.builder.add_change(time, &record);
        let Some(heap) = &mut self.heap else { return self.processes.apply(time, record) };
        self.processes.apply(time, record.clone());
        heap.follow(time, &record, &mut self.builder, &mut self.processes);
    }

    /// No program has looked at this sample, so nothing may be known of its process.
    fn unwind_copy(&mut self, mut state: Unfinished, mut copy: StackCopy) -> StackId {
        let (key, time) = (state.sample.key, state.sample.header.time);
        self.processes.inspect(key.pid, key.tid, time);
        let process = self.processes.table.get(key.pid);
        // What a thread that is not followed has mapped is not reported.
        if process.mappings.find(state.walk.ip).is_none() {
            process.read_again(key.tid, time);
        }
        state.epoch = process.runtime.as_mut().map_or(0, |runtime| runtime.epoch_at(time));
        let (leaf, chain) =
            finish(&state, &mut copy, None, &mut self.processes, &mut self.unwinder);
        let hash = self.stacks.hasher().hash_one((&chain.frames, chain.end.0));
        self.stack_of(&SampleKey { leaf, chain: hash, ..key }, Arc::new(chain))
    }

    /// A forked worker may be gone by now, and its parent most often has the same code.
    pub fn read_code(&mut self, notification: &Notification) {
        let mut next = Some(notification.pid);
        for _ in 0..MAX_ANCESTORS {
            let Some(process) = next.and_then(|pid| self.processes.table.find(pid)) else { return };
            process.runtime.iter_mut().for_each(|it| {
                self.unwinder.codes.meet(notification.code, notification.header.time, it)
            });
            next = process.forked_from;
        }
    }

    pub fn read_thread_name(&mut self, Notification { pid, tid, header, .. }: &Notification) {
        self.processes
            .table
            .find(*pid)
            .into_iter()
            .for_each(|it| it.read_thread_name(*tid, header.time));
    }

    pub(super) fn add_sample(&mut self, sample: &Sample, stack: StackId) {
        let Self { builder, processes, .. } = self;
        match (sample.subject.kind, &mut self.heap) {
            (Subject::WAKER..=Subject::INTERRUPT_WAKER, _) => {
                return self.wakers.add(sample, stack);
            }
            (Subject::BLOCK..=Subject::OBJECT, Some(heap)) => {
                return heap.add_sample(sample, stack, builder, processes);
            }
            _ => {}
        }
        let (time, counts) = match sample.key.state {
            state::RUNNING => (sample.header.time, [1, 0, 0]),
            _ => (sample.waited.until, self.waits.take_rest(sample)),
        };
        // Once it is woken, it waits only for a CPU.
        let states = [sample.key.state, state::THROTTLED, state::RUNNABLE];
        let stacks = [builder.reshape(stack, self.wakers.shape(sample)), stack, stack];
        for ((state, stack), samples) in states.into_iter().zip(stacks).zip(counts) {
            if samples > 0 {
                let count = Count { samples, period: sample.period * samples, time };
                let key = SampleKey { state, ..sample.key };
                builder.add(&key, stack, count, Some(sample.header.cpu), processes);
            }
        }
    }

    /// Adds an entry of the kernel's map of counts.
    pub fn add_count(&mut self, key: &SampleKey, chain: Arc<Chain>, count: Count) {
        let stack = self.stack_of(key, chain);
        self.builder.add(key, stack, count, None, &mut self.processes);
    }

    fn stack_of(&mut self, key: &SampleKey, chain: Arc<Chain>) -> StackId {
        let has_jit = self.processes.table.find(key.pid).is_some_and(|it| it.jit.is_some());
        let id = (key.chain, key.leaf, has_jit.then_some(key.pid));
        if let Some(&stack) = self.stacks.get(&id) {
            return stack;
        }
        let stack = self.add_stack(key.pid, key.leaf, chain);
        self.stacks.insert(id, stack);
        stack
    }

    pub(super) fn add_stack(&mut self, pid: u32, leaf: Frame, mut chain: Arc<Chain>) -> StackId {
        if chain.end == End::COMPLETE
            && let Some(reason) =
                inner_gap(pid, leaf, &chain, self.max_kernel_frames, &mut self.processes)
        {
            Arc::make_mut(&mut chain).end = End::truncated(reason);
        }
        if is_unresponsive(pid, leaf, &chain, &mut self.processes) {
            Arc::make_mut(&mut chain).end = End::truncated(Truncation::Unresponsive);
        }
        self.builder.add_stack(pid, leaf, chain, &mut self.processes, &self.unwinder.codes)
    }

    /// Hands over what has been gathered, and frees what is no longer needed. Every sample from
    /// before the last call must have been added.
    pub fn take_batch(
        &mut self,
        events: &[SampledEvent],
        losses: Vec<(Loss, u64)>,
        now: u64,
    ) -> Batch {
        self.wakers.sweep(now);
        let raw = Vec::from_iter(
            self.wakers.0.values().map(|it| self.builder.raw(it.waker.stack).clone()),
        );
        let batch = self.builder.take(events, losses);
        self.stacks.clear();
        // Their waits will be in a later batch.
        for (pending, raw) in self.wakers.0.values_mut().zip(raw) {
            let (processes, codes) = (&mut self.processes, &self.unwinder.codes);
            pending.waker.stack =
                self.builder.add_stack(pending.pid, raw.leaf, raw.chain, processes, codes);
        }
        self.unwinder.codes.sweep(now);
        self.processes.sweep(now);
        batch
    }
}
