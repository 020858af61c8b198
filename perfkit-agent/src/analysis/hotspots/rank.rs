//! Sorts stacks into phases, and keeps the top of each group.

use std::cmp::Reverse;

use super::{BEFORE_FILE, Hotspot, Job, PhaseGroup, Tally, finish};
use crate::profile::{Amount, Map, Table, TextId, Total, Weighing};

type Names = Table<TextId, Box<str>>;

/// What a stack counts for in one phase.
struct Share {
    phase: usize,
    /// Each occurs once.
    funcs: Vec<TextId>,
    leaf: Option<TextId>,
}

#[derive(Default)]
struct Sum {
    amount: Amount,
    /// The total and the own amount of each.
    funcs: Map<TextId, (Amount, Amount)>,
}

/// Every group that has a sample, in order.
pub fn rank(tally: Tally, job: &Job, weighing: &Weighing) -> Vec<PhaseGroup> {
    let Tally { mut names, stacks, owners, counts, .. } = tally;
    let shares = Vec::from_iter(stacks.iter().map(|(_, stack)| shares(stack, &mut names, job)));
    let mut counts = Vec::from_iter(counts);
    counts.sort_unstable();
    let mut groups = Vec::new();
    // One owner at a time, so that only the rows that survive the limit pile up.
    for counts in counts.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
        let ((owner, ..), _) = counts[0];
        let mut sums = Map::<usize, Sum>::default();
        for &((_, stack, class), [count, period]) in counts {
            let Some(amount) = weighing.weigh(class, Total { count, period, time: 0 }) else {
                continue;
            };
            for share in &shares[usize::from(stack)] {
                sums.entry(share.phase).or_default().add(share, amount);
            }
        }
        groups.extend(sums.into_iter().map(|(phase, sum)| PhaseGroup {
            owner: owners[owner].clone(),
            phase_name: job.phases[phase].name.clone(),
            phase_stack: job.phases[phase].stack.text.clone(),
            amount: sum.amount,
            hotspots: sum.top(&names, job.limit),
        }));
    }
    finish(groups)
}

fn shares(stack: &[TextId], names: &mut Names, job: &Job) -> Vec<Share> {
    let plain = stack.iter().filter_map(|&name| names[name].split(BEFORE_FILE).next());
    let joined = Vec::from_iter(plain).join("#");
    let searched = joined.replace(' ', "");
    let phases = job.phases.iter().enumerate().filter(|it| it.1.stack.regex.is_match(&searched));
    let shares = phases.map(|(index, phase)| {
        let pattern = phase.functions.iter().rfind(|it| it.regex.is_match(&searched));
        let pattern = pattern.map(|it| names.intern_ref(&*it.text));
        if job.stacks {
            let whole = pattern.unwrap_or_else(|| names.intern_ref(&*joined));
            return Share { phase: index, funcs: vec![whole], leaf: Some(whole) };
        }
        let mut funcs = Vec::from_iter(stack.iter().copied().chain(pattern));
        funcs.sort_unstable();
        funcs.dedup();
        Share { phase: index, funcs, leaf: stack.first().copied() }
    });
    shares.collect()
}

impl Sum {
    fn add(&mut self, share: &Share, amount: Amount) {
        self.amount += amount;
        for &func in &share.funcs {
            let (total, own) = self.funcs.entry(func).or_default();
            *total += amount;
            if share.leaf == Some(func) {
                *own += amount;
            }
        }
    }

    fn top(self, names: &Names, limit: usize) -> Vec<Hotspot> {
        let mut funcs = Vec::from_iter(self.funcs);
        funcs.sort_unstable_by_key(|&(func, (total, _))| Reverse((total.weight, &names[func])));
        let top = funcs.into_iter().take(limit);
        top.map(|(func, (total, own))| Hotspot { func: names[func].to_string(), total, own })
            .collect()
    }
}
