//! Samples added up by group and by stack of function names, as batches stream by.

use std::cmp::Reverse;
use std::ops::AddAssign;

use super::rates::Rates;
use super::{Selected, Window};
use crate::profile::{
    Frame, Map, Module, Pid, Profile, Sample, StackId, State, TRUNCATED, TextId, Thread, ThreadId,
};

/// What keeps sums apart.
#[derive(Clone, Copy, Default)]
pub struct Grouping {
    pub cpu: bool,
    pub process: bool,
    pub stack: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount {
    /// Nanoseconds inside the window.
    pub weight: u64,
    pub count: u64,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.weight = self.weight.saturating_add(other.weight);
        self.count = self.count.saturating_add(other.count);
    }
}

/// A CPU or a process.
#[derive(Default)]
pub struct Group<'a> {
    pub cpu: Option<u32>,
    pub process: &'a str,
    pub pid: Option<u32>,
    pub amount: Amount,
    /// Names, root first. The heaviest stack comes first.
    pub stacks: Vec<(Vec<&'a str>, Amount)>,
}

#[derive(Default)]
pub struct Sums {
    /// A sample here is one sum, with its weight as its period. Every frame has a name, and none
    /// has an address.
    pub profile: Profile,
    /// How many of the samples have a stack that was cut short.
    pub truncated: u64,
    rates: Rates,
    /// For each sum, the nanoseconds that its samples stand for at their rates.
    nominal: Vec<u64>,
    grouping: Grouping,
    rows: Map<(Option<u32>, ThreadId, State, StackId), usize>,
    /// For input that names only threads: each process's main thread, or else its first.
    names: Map<(TextId, Option<Pid>), TextId>,
}

impl Sums {
    pub fn new(grouping: Grouping) -> Self {
        Self { grouping, ..Self::default() }
    }

    pub fn add(&mut self, Selected { batch, weights, limits }: &Selected) {
        let mut threads = vec![None; batch.threads.len()];
        let mut stacks = vec![None; batch.stacks.len()];
        let mut frames = vec![None; batch.frames.len()];
        self.rates.add(batch);
        let each = batch.events.iter().map(|it| 1_000_000_000_u64.checked_div(it.1.frequency));
        let each = Vec::from_iter(each.map(Option::unwrap_or_default));
        for (sample, &weight) in batch.samples.iter().zip(weights) {
            let thread = *threads[usize::from(sample.thread)]
                .get_or_insert_with(|| self.process(batch, sample.thread));
            let (stack, is_truncated) =
                *stacks[usize::from(sample.stack)].get_or_insert_with(|| {
                    let all = &batch.stacks[sample.stack];
                    let named = all.iter().filter(|_| self.grouping.stack).map(|&id| {
                        *frames[usize::from(id)].get_or_insert_with(|| {
                            let Frame { module, .. } = batch.frames[id];
                            let path = self.profile.text(batch.module_name(module));
                            let module =
                                self.profile.modules.intern(Module { path, ..Module::default() });
                            let function = self.profile.text(&batch.frame_name(id));
                            self.profile.frames.intern(Frame {
                                function,
                                module,
                                ..Frame::default()
                            })
                        })
                    });
                    let named: Vec<_> = named.collect();
                    let is_truncated =
                        all.iter().any(|&id| &*batch.texts[batch.frames[id].function] == TRUNCATED);
                    (self.profile.stack(&named), is_truncated)
                });
            let stack = self.lone_name(batch, sample).unwrap_or(stack);
            if is_truncated {
                self.truncated = self.truncated.saturating_add(sample.count);
            }
            let (cpu, state) = (sample.cpu.filter(|_| self.grouping.cpu), sample.state);
            let sums = &mut self.profile.samples;
            let row = *self.rows.entry((cpu, thread, state, stack)).or_insert_with(|| {
                sums.push(Sample { cpu, thread, state, stack, ..Sample::default() });
                sums.len() - 1
            });
            self.nominal.resize(sums.len(), 0);
            let nominal = each[usize::from(sample.event)].saturating_mul(sample.count);
            self.nominal[row] = self.nominal[row].saturating_add(nominal);
            let inside = sample.time.and_then(|time| limits.clip(Window::of(time, weight)));
            sums[row].count = sums[row].count.saturating_add(sample.count);
            sums[row].period = sums[row].period.saturating_add(inside.map_or(0, Window::length));
        }
    }

    /// A folded line of one name reads as a thread with no frames, yet that name is all it tells.
    fn lone_name(&mut self, batch: &Profile, sample: &Sample) -> Option<StackId> {
        if !self.grouping.stack || sample.time.is_some() || !batch.stacks[sample.stack].is_empty() {
            return None;
        }
        let thread = &batch.threads[sample.thread];
        (thread.tid.is_none() && !thread.name.is_empty()).then(|| {
            let function = self.profile.text(&batch.texts[thread.name]);
            let frame = self.profile.frames.intern(Frame { function, ..Frame::default() });
            self.profile.stack(&[frame])
        })
    }

    fn process(&mut self, batch: &Profile, id: ThreadId) -> ThreadId {
        let mut process = Thread::default();
        if self.grouping.process {
            let thread = &batch.threads[id];
            let mut text = |id: TextId| self.profile.text(&batch.texts[id]);
            let (host, name, main) = (text(thread.host), text(thread.name), text(thread.process));
            let pid = thread.pid.or(thread.tid.map(|tid| Pid(tid.0)));
            let main = if main.is_empty() { name } else { main };
            let known = self.names.entry((host, pid)).or_insert(main);
            // Text gives a thread's own name to its process until the main thread is seen.
            let is_sure = main != name || thread.tid.is_none_or(|tid| Some(Pid(tid.0)) == pid);
            if is_sure {
                *known = main;
            }
            let main = if is_sure { main } else { TextId::default() };
            process = Thread { host, pid, process: main, ..process };
        }
        self.profile.threads.intern(process)
    }

    /// The host, pid and name of what `process` returned, once every thread has been seen.
    fn named(&self, process: ThreadId) -> (TextId, Option<Pid>, &str) {
        let Thread { host, pid, process, .. } = self.profile.threads[process];
        let fallback = self.names.get(&(host, pid)).filter(|_| process.is_empty() && pid.is_some());
        (host, pid, &self.profile.texts[*fallback.unwrap_or(&process)])
    }

    /// For each thread of a profile, the host, pid and name of the process that reports count it in.
    pub fn processes(profile: &Profile) -> Vec<(TextId, Option<Pid>, String)> {
        let mut sums = Self::new(Grouping { process: true, ..Grouping::default() });
        let ids = Vec::from_iter(profile.threads.iter().map(|(id, _)| sums.process(profile, id)));
        ids.into_iter()
            .map(|id| sums.named(id))
            .map(|(host, pid, name)| (host, pid, name.into()))
            .collect()
    }

    /// Each sum's stack and count, with the weight that shares go by: time where rates are mixed,
    /// and otherwise the count again.
    pub fn shares(&self) -> impl Iterator<Item = (StackId, Amount)> {
        let is_mixed = self.rates.mix().is_some();
        self.profile.samples.iter().zip(&self.nominal).map(move |(sum, &time)| {
            (
                sum.stack,
                Amount { weight: if is_mixed { time } else { sum.count }, count: sum.count },
            )
        })
    }

    pub fn count(&self) -> u64 {
        self.profile.samples.iter().map(|sum| sum.count).fold(0, u64::saturating_add)
    }

    /// CPUs in the order of their numbers, or processes with the heaviest first.
    pub fn groups(&self, keep: impl Fn(State) -> bool) -> Vec<Group<'_>> {
        let Profile { texts, frames, stacks, samples, .. } = &self.profile;
        let mut sums = Map::<_, Map<Vec<&str>, Amount>>::default();
        for sum in samples.iter().filter(|sum| keep(sum.state)) {
            let (host, pid, process) = self.named(sum.thread);
            let names = stacks[sum.stack].iter().map(|&id| &*texts[frames[id].function]).collect();
            let group = sums.entry((sum.cpu, host, pid, process)).or_default();
            *group.entry(names).or_default() += Amount { weight: sum.period, count: sum.count };
        }
        let mut groups = Vec::new();
        for ((cpu, _, pid, process), stacks) in sums {
            let (mut stacks, mut amount) = (Vec::from_iter(stacks), Amount::default());
            stacks.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
            stacks.iter().for_each(|stack| amount += stack.1);
            groups.push(Group { cpu, process, pid: pid.map(|pid| pid.0), amount, stacks });
        }
        groups.sort_unstable_by_key(|it| (it.cpu, Reverse(it.amount), it.process, it.pid));
        groups
    }
}
