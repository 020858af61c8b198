//! Sums by function: the flat profile, one function's callers, and the change between two runs.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::{Amount, Group, Sums};
use crate::profile::{Map, Profile};

/// Stands for the leaf of a sample that has no frames.
const UNKNOWN: &str = "[unknown]";

pub struct Function<'a> {
    pub name: &'a str,
    pub module: &'a str,
    /// The samples of which it is the leaf.
    pub own: Amount,
    /// The samples that hold it, each once even under recursion.
    pub total: Amount,
    /// The weight of all samples.
    all: u64,
}

impl Function<'_> {
    /// `own` or `total`, in percent of all samples.
    pub fn share(&self, part: Amount) -> f64 {
        percent(part.weight, self.all)
    }
}

/// A function's share of each run's samples, in percent.
pub struct Change<'a> {
    pub name: &'a str,
    pub before: f64,
    pub after: f64,
}

pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}

/// The hottest first. Without `by_module`, namesakes in different modules are one function.
pub fn functions(sums: &Sums, by_module: bool) -> Vec<Function<'_>> {
    let profile = &sums.profile;
    let (mut counts, mut all) = (vec![Amount::default(); profile.stacks.len()], Amount::default());
    for (stack, amount) in sums.shares() {
        counts[usize::from(stack)] += amount;
        all += amount;
    }
    let (mut rows, mut places) = (Vec::new(), Map::default());
    let mut place = |name, module| {
        *places.entry((name, module)).or_insert_with(|| {
            let (own, total) = Default::default();
            rows.push(Function { name, module, own, total, all: all.weight });
            rows.len() - 1
        })
    };
    let unknown = [place(UNKNOWN, "")];
    let row_of = Vec::from_iter(profile.frames.iter().map(|(_, frame)| {
        let module =
            if by_module { &*profile.texts[profile.modules[frame.module].path] } else { "" };
        place(&*profile.texts[frame.function], module)
    }));
    let mut last_seen = vec![None; rows.len()];
    for ((id, stack), count) in profile.stacks.iter().zip(counts) {
        let frames = stack.iter().rev().map(|&frame| row_of[usize::from(frame)]);
        for (depth, row) in
            frames.chain(unknown.into_iter().filter(|_| stack.is_empty())).enumerate()
        {
            if depth == 0 {
                rows[row].own += count;
            }
            if last_seen[row].replace(id) != Some(id) {
                rows[row].total += count;
            }
        }
    }
    rows.retain(|row| row.total.count > 0);
    rows.sort_unstable_by_key(|it| (Reverse((it.own, it.total)), it.name, it.module));
    rows
}

/// The ways to the innermost call of `function`, each from it outwards.
pub fn callers<'a>(sums: &'a Sums, function: &'a str) -> Result<Group<'a>> {
    let (mut ways, mut amount) = (Map::<_, Amount>::default(), Amount::default());
    for (mut names, sum) in sums.groups(|_| true).into_iter().flat_map(|group| group.stacks) {
        let Some(depth) = names.iter().rposition(|&name| name == function) else { continue };
        names.truncate(depth + 1);
        names.reverse();
        *ways.entry(names).or_default() += sum;
        amount += sum;
    }
    if ways.is_empty() {
        bail!(
            "no selected sample holds a function named {function}; {}",
            hint(&sums.profile, function)
        );
    }
    let mut stacks = Vec::from_iter(ways);
    stacks.sort_unstable_by(|a, b| b.1.count.cmp(&a.1.count).then_with(|| a.0.cmp(&b.0)));
    Ok(Group { amount, stacks, ..Group::default() })
}

fn hint(profile: &Profile, function: &str) -> String {
    let names = profile.frames.iter().map(|(_, frame)| &*profile.texts[frame.function]);
    let near = BTreeSet::from_iter(names.filter(|name| name.contains(function)));
    match Vec::from_iter(near.into_iter().take(3)) {
        near if near.is_empty() => "--view functions lists the names".into(),
        near => format!("try {}", near.join(" or ")),
    }
}

/// The greatest change first. A share is of a function's own samples, or with `total` of all
/// that hold it.
pub fn changes<'a>(runs: [&'a Sums; 2], total: bool) -> Vec<Change<'a>> {
    let mut shares = Map::<_, [f64; 2]>::default();
    for (side, sums) in runs.into_iter().enumerate() {
        for function in functions(sums, false) {
            let count = if total { function.total } else { function.own };
            if count.count > 0 {
                shares.entry(function.name).or_default()[side] = function.share(count);
            }
        }
    }
    let change = |(name, [before, after]): (_, [f64; 2])| Change { name, before, after };
    let mut changes = Vec::from_iter(shares.into_iter().map(change));
    // Rounding keeps equal changes in the order of their names.
    changes.sort_unstable_by_key(|it| {
        (Reverse(((it.after - it.before).abs() * 1e9).round() as u64), it.name)
    });
    changes
}
