//! Random jobs, beside an implementation that looks at one sample at a time.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use regex::Regex;

use super::*;
use crate::profile::{Amount, Pid, Profile, Thread, Tid, Weight, example};

const FRAMES: [&str; 8] = ["a", "b", "ab", "B", "é", "new x", "k_[k]", "a_[k]"];
const PATTERNS: [&str; 9] = ["", "a", "^a", "b#a", "a # b$", "new x", "k", "b.*b", "B|é"];

struct Row {
    host: &'static str,
    task: &'static str,
    pid: u32,
    tid: u32,
    comm: &'static str,
    /// Root first.
    frames: Vec<&'static str>,
    count: u64,
    /// Of each sample.
    period: u64,
}

type PlainPhase = (String, &'static str, Vec<&'static str>);

fn some(rng: &mut Rng, from: &[&'static str], most: usize) -> Vec<&'static str> {
    (0..rng.usize(0..=most)).map(|_| from[rng.usize(..from.len())]).collect()
}

fn row(rng: &mut Rng) -> Row {
    Row {
        host: ["h1", "h2"][rng.usize(..2)],
        task: ["", "", "job"][rng.usize(..3)],
        pid: rng.u32(9..=10),
        tid: rng.u32(99..=100),
        comm: ["x", "x", "y"][rng.usize(..3)],
        frames: some(rng, &FRAMES, 5),
        count: rng.u64(1..=3),
        period: rng.u64(1..=3),
    }
}

fn batch(rows: &[Row]) -> Profile {
    let lines = Vec::from_iter(rows.iter().map(|it| [&[it.comm], &*it.frames].concat().join(";")));
    let counted = lines.iter().zip(rows).map(|(line, row)| (line.as_str(), row.count));
    let mut batch = example(&Vec::from_iter(counted));
    for (index, row) in rows.iter().enumerate() {
        let [host, task, name] = [row.host, row.task, row.comm].map(|text| batch.text(text));
        let (pid, tid) = (Some(Pid(row.pid)), Some(Tid(row.tid)));
        let thread = Thread { host, task, name, pid, tid, ..Thread::default() };
        batch.samples[index].period = row.count * row.period;
        batch.samples[index].thread = batch.threads.intern(thread);
    }
    batch
}

fn plainly(rows: &[Row], phases: &[PlainPhase], job: &Job) -> Vec<PhaseGroup> {
    let regexes =
        BTreeMap::from(PATTERNS.map(|it| (it, Regex::new(&it.replace(' ', "")).unwrap())));
    let mut groups = BTreeMap::<_, Vec<(BTreeSet<String>, Option<String>, u64)>>::new();
    for row in rows.iter().flat_map(|row| (0..row.count).map(move |_| row)) {
        let mut frames = row.frames.clone();
        if !job.kernel && frames.iter().any(|it| !it.ends_with("_[k]")) {
            frames.retain(|it| !it.ends_with("_[k]"));
        }
        let frames = Vec::from_iter(frames.iter().rev().map(|it| it.replace("_[k]", "")));
        let matches = |pattern: &str| regexes[pattern].is_match(&frames.join("#").replace(' ', ""));
        for (name, stack, functions) in phases.iter().filter(|phase| matches(phase.1)) {
            let mut last = None;
            for function in functions.iter().filter(|it| !it.is_empty() && matches(it)) {
                last = Some(function.to_string());
            }
            let held = if job.stacks {
                vec![last.take().unwrap_or(frames.join("#"))]
            } else {
                frames.clone()
            };
            let (by, pid) = (job.group_by, row.pid.to_string());
            let task = if row.task.is_empty() { &pid } else { row.task };
            let kept = |is_kept, text: &str| if is_kept { text.to_owned() } else { String::new() };
            let thread = (by.thread.then_some(row.tid), kept(by.thread, row.comm));
            let key = (kept(by.host, row.host), kept(by.task, task), name, thread, stack);
            let leaf = held.first().cloned();
            groups.entry(key).or_default().push((
                held.into_iter().chain(last).collect(),
                leaf,
                row.period,
            ));
        }
    }
    let mut result = Vec::new();
    for ((host, task, name, (thread_id, thread_name), stack), samples) in groups {
        let funcs = BTreeSet::from_iter(samples.iter().flat_map(|it| &it.0));
        let amount = |holds: &dyn Fn(&BTreeSet<String>, Option<&String>) -> bool| {
            let periods = samples.iter().filter(|it| holds(&it.0, it.1.as_ref())).map(|it| it.2);
            Amount { count: periods.clone().count() as u64, weight: periods.sum() }
        };
        let mut hotspots = Vec::from_iter(funcs.into_iter().map(|func| Hotspot {
            func: func.clone(),
            total: amount(&|held, _| held.contains(func)),
            own: amount(&|_, leaf| leaf == Some(func)),
        }));
        hotspots.sort_by_key(|it| it.total.weight);
        result.push(PhaseGroup {
            owner: Owner { host, task, thread_id, thread_name },
            phase_name: name.clone(),
            phase_stack: stack.to_string(),
            amount: amount(&|_, _| true),
            hotspots: hotspots.into_iter().rev().take(job.limit).collect(),
        });
    }
    result
}

fn file(phases: &[PlainPhase], is_xml: bool) -> String {
    String::from_iter(phases.iter().map(|(name, stack, functions)| match is_xml {
        true => format!(
            "<phase><phasename>{name}</phasename><stack>{stack}</stack>\
             <functions>{}</functions></phase>",
            functions.join(", ")
        ),
        false => format!("[[phase]]\nname='{name}'\nstack='{stack}'\nfunctions={functions:?}\n"),
    }))
}

#[test]
fn any_split_of_the_input_ranks_as_the_plain_implementation_does() {
    let (mut ties, mut overlaps) = (0, 0);
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let rows = Vec::from_iter((0..rng.usize(1..80)).map(|_| row(rng)));
        let phases = Vec::from_iter((0..rng.usize(1..5)).rev().map(|index| {
            (format!("p{index}"), PATTERNS[rng.usize(..PATTERNS.len())], some(rng, &PATTERNS, 3))
        }));
        let job = Job {
            phases: Phase::parse(&file(&phases, rng.bool())).unwrap(),
            group_by: GroupBy { host: rng.bool(), task: rng.bool(), thread: rng.bool() },
            limit: rng.usize(1..10),
            stacks: rng.bool(),
            kernel: rng.bool(),
            weight: Weight::Auto,
        };
        let batches = rows.chunks(rng.usize(1..40));
        let mut parts = Vec::from_iter(batches.map(|rows| Tally::of(&batch(rows), &job)));
        while parts.len() > 1 {
            rng.shuffle(&mut parts);
            let part = parts.pop().unwrap();
            parts[0].merge(&part);
        }
        let weighing = parts[0].census.weighing(job.weight);
        let groups = rank(parts.remove(0), &job, &weighing);
        assert_eq!(groups, plainly(&rows, &phases, &job), "seed {seed}");
        let pairs = groups.iter().flat_map(|group| group.hotspots.windows(2));
        ties += pairs.filter(|pair| pair[0].total == pair[1].total).count();
        let counted: u64 = groups.iter().map(|it| it.amount.count).sum();
        overlaps += usize::from(counted > rows.iter().map(|it| it.count).sum());
    }
    assert!(ties > 100 && overlaps > 30, "only {ties} ties and {overlaps} overlaps");
}
