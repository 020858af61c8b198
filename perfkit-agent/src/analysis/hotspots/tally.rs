//! Samples counted by owner and by stack of names, which is all that ranking needs of them.

use super::{BEFORE_FILE, GroupBy, Job, Owner};
use crate::profile::{
    Census, ClassId, FrameId, FrameKind, Map, Profile, StackId, Table, TextId, Thread, ThreadId,
};

/// Its size follows the distinct pairs of owner and stack, whatever the number of samples.
#[derive(Default)]
pub struct Tally {
    pub(super) names: Table<TextId, Box<str>>,
    /// Each is leaf first.
    pub(super) stacks: Table<StackId, Box<[TextId]>>,
    pub(super) owners: Table<ThreadId, Owner>,
    /// The samples, and the sum of their weights.
    pub(super) counts: Map<(ThreadId, StackId, ClassId), [u64; 2]>,
    pub census: Census,
}

impl Tally {
    pub fn of(batch: &Profile, job: &Job) -> Self {
        let mut tally = Self::default();
        let classes = tally.census.add(batch);
        let mut owners = vec![None; batch.threads.len()];
        let mut stacks = vec![None; batch.stacks.len()];
        let mut names = vec![None; batch.frames.len()];
        for sample in batch.samples.iter().filter(|it| it.count > 0 || it.weight() > 0) {
            let owner = *owners[usize::from(sample.thread)].get_or_insert_with(|| {
                tally.owners.intern(owner(batch, &batch.threads[sample.thread], job.group_by))
            });
            let stack = *stacks[usize::from(sample.stack)].get_or_insert_with(|| {
                let frames = &batch.stacks[sample.stack];
                let is_kernel = |&frame: &_| batch.frames[frame].kind == FrameKind::Kernel;
                let keeps_all = job.kernel || frames.iter().all(is_kernel);
                let kept = frames.iter().rev().filter(|frame| keeps_all || !is_kernel(frame));
                let named = kept.map(|&frame| {
                    *names[usize::from(frame)].get_or_insert_with(|| tally.name(batch, frame))
                });
                let named = named.collect();
                tally.stacks.intern(named)
            });
            tally.add((owner, stack, classes.of(sample)), [sample.count, sample.weight()]);
        }
        tally
    }

    /// Both must come from the same job.
    pub fn merge(&mut self, other: &Self) {
        let names = Vec::from_iter(other.names.iter().map(|it| self.names.intern_ref(&**it.1)));
        let owners = Vec::from_iter(other.owners.iter().map(|it| self.owners.intern(it.1.clone())));
        let stacks = Vec::from_iter(other.stacks.iter().map(|(_, stack)| {
            self.stacks.intern(stack.iter().map(|&name| names[usize::from(name)]).collect())
        }));
        let classes = self.census.merge(&other.census);
        for (&(owner, stack, class), &sums) in &other.counts {
            let (owner, stack) = (owners[usize::from(owner)], stacks[usize::from(stack)]);
            self.add((owner, stack, classes[class as usize]), sums);
        }
    }

    fn name(&mut self, batch: &Profile, frame: FrameId) -> TextId {
        match (batch.frame_name(frame), batch.source_file(frame)) {
            (name, "") => self.names.intern_ref(&*name),
            (name, file) => self.names.intern(format!("{name}{BEFORE_FILE}{file}").into()),
        }
    }

    fn add(&mut self, key: (ThreadId, StackId, ClassId), [count, weight]: [u64; 2]) {
        let sums = self.counts.entry(key).or_default();
        *sums = [sums[0].saturating_add(count), sums[1].saturating_add(weight)];
    }
}

fn owner(batch: &Profile, thread: &Thread, by: GroupBy) -> Owner {
    let text = |id: TextId| batch.texts[id].to_string();
    // `perf script` prints only one number unless it is asked for both.
    let (pid, tid) = (thread.pid.map(|pid| pid.0), thread.tid.map(|tid| tid.0));
    let mut owner = Owner::default();
    if by.host {
        owner.host = text(thread.host);
    }
    if by.task {
        let pid = pid.or(tid).filter(|_| thread.task.is_empty());
        owner.task = pid.map_or_else(|| text(thread.task), |pid| pid.to_string());
    }
    if by.thread {
        (owner.thread_id, owner.thread_name) = (tid.or(pid), text(thread.name));
    }
    owner
}
