//! Every view gives the same shares on any selection: those that the input's construction gives.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::Value;

use crate::harness::{Lab, objects};

const MS: u64 = 1_000_000;
const COMMS: [&str; 3] = ["app", "db", "sh"];
const LEAVES: [&str; 4] = ["parse", "sort", "hash", "copy"];
/// As the input spells each, and the event that it counts as.
const EVENTS: [(&str, &str); 6] = [
    ("cpu-clock", "cpu-clock"),
    ("offcpu-time/sleeping/", "cpu-clock"),
    ("page-faults", "page-faults"),
    ("cpu_core/cycles/", "cycles"),
    ("cpu_atom/cycles/", "cycles"),
    ("sched:sched_wakeup", "sched:sched_wakeup"),
];

/// Each leaf's share, in percent.
type Shares = BTreeMap<String, f64>;

struct Sample {
    /// In nanoseconds after the first.
    time: u64,
    process: usize,
    event: usize,
    period: u64,
    leaf: &'static str,
}

struct Selection {
    event: Option<&'static str>,
    has_waits: bool,
    process: Option<usize>,
    window: Option<(u64, u64)>,
}

fn samples(rng: &mut Rng) -> Vec<Sample> {
    Vec::from_iter((0..300).map(|index| {
        // The first event is not a wait, which would yield to any other.
        let event = rng.usize(..EVENTS.len());
        let event = if index == 0 && event == 1 { 0 } else { event };
        let period = match event {
            0 => rng.u64(1..=3) * MS,
            1 => rng.u64(1..=90) * MS,
            _ => rng.u64(1..100_000),
        };
        let (process, leaf) = (rng.usize(..COMMS.len()), LEAVES[rng.usize(..LEAVES.len())]);
        Sample { time: index * MS, process, event, period, leaf }
    }))
}

fn script(samples: &[Sample]) -> String {
    let records = samples.iter().map(|&Sample { time, process, event, period, leaf }| {
        let (comm, pid, event) = (COMMS[process], process + 1, EVENTS[event].0);
        let head = format!("{comm} {pid}/{pid} [000] 9.{:06}: {period} {event}:", time / 1000);
        format!("{head}\n\t20 {leaf} (/bin/app)\n\t10 main (/bin/app)\n\n")
    });
    format!("# waits are samples of cpu-clock every {MS} ns\n{}", String::from_iter(records))
}

impl Selection {
    fn random(rng: &mut Rng) -> Self {
        let event = [None, Some("cpu-clock"), Some("page-faults"), Some("cycles")][rng.usize(..4)];
        // Cycles cover the gaps between them, and their windows have a test of their own.
        let may_clip = matches!(event, Some("cpu-clock" | "page-faults"));
        let window = (rng.u64(1..100) * MS + MS / 4, rng.u64(200..400) * MS + MS / 2);
        let process = rng.bool().then(|| rng.usize(..COMMS.len()));
        Self { event, has_waits: rng.bool(), process, window: may_clip.then_some(window) }
    }

    fn flags(&self) -> String {
        let mut flags = format!("--state {}", if self.has_waits { "all" } else { "running" });
        flags.extend(self.event.map(|event| format!(" -e {event}")));
        flags.extend(self.process.map(|process| format!(" --comm {}", COMMS[process])));
        flags.extend(
            self.window.map(|(from, to)| format!(" --from {}us --to {}us", from / 1000, to / 1000)),
        );
        flags
    }

    fn shares(&self, samples: &[Sample]) -> Shares {
        let event = self.event.unwrap_or(EVENTS[samples[0].event].1);
        let chosen = samples.iter().filter(|it| {
            EVENTS[it.event].1 == event
                && (self.has_waits || it.event != 1)
                && self.process.is_none_or(|process| process == it.process)
        });
        shares(chosen.map(|it| {
            let (time, period) = (it.time as f64, it.period as f64);
            let weight = match self.window.map(|(from, to)| (from as f64, to as f64)) {
                None => period,
                Some((from, to)) if event == "cpu-clock" => {
                    (time.min(to) - (time - period).max(from)).max(0.0)
                }
                Some((from, to)) => period * f64::from((from..=to).contains(&time)),
            };
            (it.leaf.to_owned(), weight)
        }))
    }
}

fn shares(weights: impl Iterator<Item = (String, f64)>) -> Shares {
    let mut sums = Shares::new();
    for (leaf, weight) in weights.filter(|it| it.1 > 0.0 && LEAVES.contains(&&*it.0)) {
        *sums.entry(leaf).or_default() += weight;
    }
    let all: f64 = sums.values().sum();
    sums.into_iter().map(|(leaf, weight)| (leaf, 100.0 * weight / all)).collect()
}

fn views(lab: &Lab, flags: &str) -> Vec<(&'static str, Shares)> {
    let run = |command: &str| lab.run(&format!("perfkit -q {command} a.txt {flags}")).stdout;
    let leaf = |stack: &str| stack.rsplit(';').next().unwrap().to_owned();
    let mut views = Vec::from_iter(
        [
            ("report --view functions", "function", "self_pct"),
            ("report --view cpu-stack", "stack", "weight_pct"),
            ("report --view process-stack", "stack", "weight_pct"),
            ("report --view samples", "stack", "weight_pct"),
            ("hotspots --group-by none", "func", "weight_pct"),
            ("diff a.txt", "function", "after_pct"),
        ]
        .map(|(command, name, share)| {
            let pair =
                |row: Value| (leaf(row[name].as_str().unwrap()), row[share].as_f64().unwrap());
            (
                command,
                shares(objects(&run(&format!("{command} --format json"))).into_iter().map(pair)),
            )
        }),
    );
    let callers = views[0].1.keys().map(|leaf| {
        let rows = objects(&run(&format!("report --callers {leaf} --format json")));
        (leaf.to_owned(), rows.iter().map(|row| row["total_pct"].as_f64().unwrap()).sum())
    });
    views.push(("callers", callers.collect()));
    let folded = run("convert -o - --format folded");
    let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    views.push((
        "folded",
        shares(lines.map(|(stack, number)| (leaf(stack), number.parse().unwrap()))),
    ));
    let svg = run("report --format svg");
    let frames = svg.split("data-weight=\"").skip(1).map(|frame| {
        let (weight, rest) = frame.split_once("\"><title>").unwrap();
        (rest.split(' ').next().unwrap().to_owned(), weight.parse().unwrap())
    });
    views.push(("svg", shares(frames)));
    views
}

#[test]
fn every_view_gives_the_shares_of_the_selected_periods() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    for seed in 0..24 {
        let rng = &mut Rng::with_seed(seed);
        let (samples, selection) = (samples(rng), Selection::random(rng));
        lab.write("a.txt", &script(&samples));
        let (expected, flags) = (selection.shares(&samples), selection.flags());
        for (view, shares) in views(&lab, &flags) {
            let is_near = |(a, b): (&f64, &f64)| (a - b).abs() < 0.01;
            let agrees = shares.keys().eq(expected.keys())
                && shares.values().zip(expected.values()).all(is_near);
            assert!(agrees, "seed {seed}, {view} {flags}: {shares:?}, not {expected:?}");
        }
    }
}

#[test]
fn the_viewer_gives_them_too_for_each_event_in_every_tab() {
    let Some(lab) = Lab::for_any_user(&crate::viewer::TOOLS) else { return };
    let rng = &mut Rng::with_seed(1);
    let samples = samples(rng);
    lab.write("a.txt", &script(&samples));
    lab.run("perfkit convert a.txt -o a.html");
    let cases = Vec::from_iter((0..8).map(|_| Selection::random(rng)).map(|selection| {
        let selection = Selection { process: None, ..selection };
        serde_json::json!({
            "event": selection.event.unwrap_or(EVENTS[samples[0].event].1),
            "hasWaits": selection.has_waits,
            "window": selection.window.map_or([const { String::new() }; 2], |(from, to)| {
                [from, to].map(|time| (time as f64 / 1e9).to_string())
            }),
            "shares": selection.shares(&samples),
        })
    }));
    lab.write("cases.json", &Value::from(cases).to_string());
    crate::viewer::browse(&lab, "events");
}
