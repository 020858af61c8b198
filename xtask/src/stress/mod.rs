//! `cargo xtask stress`: the agent on its worst days. Every sample must be accounted for, its memory
//! and descriptors must stay bounded, and its stacks must be whole again afterwards.

mod agent;
mod cases;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use crate::bench::{self, Running, Setting, Table, Tree};
use crate::tools;
use agent::{Agent, Usage};
use cases::{Case, PRELUDE};

const MOST_MEGABYTES: f64 = 250.0;
/// Each of the 4,096 binaries that may be open has one for its root too.
const MOST_DESCRIPTORS: f64 = 9000.0;
/// Caches take minutes to fill, so only a longer case can show that they have stopped growing.
const LONG: u64 = 600;

/// Runs the cases that are named, or all.
pub fn run(root: &Path, names: &[OsString]) -> Result<()> {
    let chosen = bench::choose(&cases::ALL, |case| case.name, names)?;
    let Some(perfkit) = bench::prepared() else {
        return bench::again_as_root(
            root,
            "stress",
            names,
            std::env::var_os("PATH").unwrap_or_default(),
        );
    };
    let mut all_met = true;
    for case in chosen {
        println!("\n## {}\n", case.name);
        let scratch = tempfile::tempdir()?;
        let setting = Setting { root, perfkit: &perfkit, scratch: scratch.path() };
        all_met &= strain(&setting, case).with_context(|| format!("{} failed", case.name))?;
    }
    ensure!(all_met, "the agent missed a target");
    Ok(())
}

fn strain(setting: &Setting, case: &Case) -> Result<bool> {
    for name in ["forks", "split", "sprawl", "strain", "plugin"] {
        setting.compile(name, if name == "plugin" { "-O2 -shared -fPIC" } else { "-O2" })?;
    }
    // With --idle, every tick is a sample.
    let flags = format!("--idle --interval 2s -F {} {}", case.hz, case.flags);
    let agent = Agent::start(setting, &flags)?;
    let usages = under_load(setting, case, &agent)?;
    std::thread::sleep(Duration::from_secs(5));
    let calm = tools::output(setting.command("sh", "-c").arg("cp split calm; ./calm 2000"))?;
    let calm = calm.lines().find_map(|line| line.strip_prefix("main ")).context("no time")?;
    let calm = calm.parse::<f64>()? / 1e9 * f64::from(case.hz);
    let due = agent.finish()?.as_secs_f64() * f64::from(case.hz);
    let counts = Counts::of(&setting.scratch.join("rows"))?;

    let Counts { running, truncated, lost, .. } = &counts;
    println!("{due:.0} due, {running} delivered, {truncated} of them truncated; lost: {lost:?}\n");
    let unexplained = due - (running + lost.values().sum::<u64>()) as f64;
    let peak =
        |part: &[Usage], of: fn(&Usage) -> u64| part.iter().map(of).max().map(|it| it as f64);
    let mut targets = Table::of_targets();
    // A tick may be under way on each CPU at either end.
    let slack = 2.0 * std::thread::available_parallelism()?.get() as f64;
    targets.at_most("due, and neither delivered nor lost", Some(unexplained), slack);
    // The waits that are lost are among the losses too.
    if !["--off-cpu", "--wakers"].iter().any(|flag| case.flags.contains(flag)) {
        targets.at_most("delivered or lost, and not due", Some(-unexplained), slack);
    }
    targets.at_most("memory, MB", peak(&usages, |it| it.bytes).map(|it| it / 1e6), MOST_MEGABYTES);
    targets.at_most("descriptors", peak(&usages, |it| it.descriptors), MOST_DESCRIPTORS);
    if case.seconds >= LONG {
        let quarters = usages.chunks(usages.len().div_ceil(4));
        let peaks = quarters.filter_map(|quarter| peak(quarter, |it| it.bytes));
        println!("MB in each quarter: {:.0?}\n", Vec::from_iter(peaks.map(|it| it / 1e6)));
        let (earlier, last) = usages.split_at(usages.len() / 4);
        let growth =
            |of| peak(last, of).zip(peak(earlier, of)).map(|(last, earlier)| last / earlier);
        targets.at_most("memory, over that of the first quarter", growth(|it| it.bytes), 1.1);
        targets.at_most(
            "descriptors, over those of the first quarter",
            growth(|it| it.descriptors),
            1.1,
        );
    }
    targets.at_most(
        "afterwards: not whole and named, %",
        Some(100.0 * (1.0 - counts.calm as f64 / calm)),
        5.0,
    );
    targets.print();
    Ok(targets.all_met())
}

fn under_load(setting: &Setting, case: &Case, agent: &Agent) -> Result<Vec<Usage>> {
    let tree = Tree::new(&format!("perfkit-stress-{}", std::process::id()), 0)?;
    let mut shell = setting.command("sh", "-ec");
    shell
        .env("TOOLS", tools::folder(setting.root))
        .env("PROGRAMS", setting.root.join("tests/programs"));
    let mut load =
        Running::start(shell.arg([PRELUDE, case.script].concat()).env("TREE", &tree.folder))?;
    let (start, mut usages) = (Instant::now(), Vec::new());
    while start.elapsed().as_secs() < case.seconds {
        std::thread::sleep(Duration::from_secs(1));
        usages.push(agent.usage()?);
        if case.stopped > 0 && usages.len() == 3 {
            agent.signal(Signal::STOP)?;
            std::thread::sleep(Duration::from_secs(case.stopped));
            agent.signal(Signal::CONT)?;
        }
    }
    ensure!(load.goes_on()?, "the load ended early");
    Ok(usages)
}

/// Samples in the agent's lines.
#[derive(Default)]
struct Counts {
    running: u64,
    truncated: u64,
    lost: BTreeMap<String, u64>,
    /// Whole and named, of the program that runs after the load.
    calm: u64,
}

impl Counts {
    /// There can be gigabytes, so the lines are searched and not parsed.
    fn of(rows: &Path) -> Result<Self> {
        let mut counts = Self::default();
        for line in BufReader::new(File::open(rows)?).lines() {
            let line = line?;
            let after =
                |key| Some(line.split_once(key)?.1.split([',', '"', ']', '}']).next()?.to_owned());
            let count: u64 = after(r#""count":"#).context("a line has no count")?.parse()?;
            if let Some(reason) = after(r#""stack":["[lost: "#) {
                *counts.lost.entry(reason).or_default() += count;
            } else if [r#""state":"running""#, r#""event":"cpu-clock""#]
                .iter()
                .all(|it| line.contains(it))
            {
                counts.running += count;
                counts.truncated += count * u64::from(line.contains(r#"["[truncated]""#));
                let is_calm = [r#""process":"calm""#, r#"["_start","#, r#","main","#];
                counts.calm += count * u64::from(is_calm.iter().all(|part| line.contains(part)));
            }
        }
        Ok(counts)
    }
}
