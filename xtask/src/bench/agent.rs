//! What `perfkit agent` costs at its defaults, once it has settled, on a fully busy machine.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

use super::cgroups::Tree;
use super::cost::Cost;
use super::table::Table;
use super::{Benchmark, Running, Setting, bee};
use crate::install::debian;

pub(super) const BENCHMARK: Benchmark =
    Benchmark { name: "agent", tools: &[debian("gcc", "gcc")], run };

/// The agent's defaults.
const HZ: f64 = 99.0;
const INTERVAL: u64 = 10;
/// The seconds past a drain at which the agent starts.
const START: u64 = 3;
/// The seconds that are measured. They start midway between drains, and so hold exactly three.
const WINDOW: u64 = 30;

struct Load {
    name: &'static str,
    /// Keeps `$CPUS` CPUs busy for longer than the agent runs.
    script: &'static str,
    /// The seconds at which windows open. The targets are for the first.
    windows: &'static [u64],
    most_cpu_percent: f64,
    most_with_ebpf: Option<f64>,
    most_megabytes: f64,
    beside_bee: bool,
}

impl Load {
    /// The seconds at which each window opens and closes.
    fn marks(&self) -> impl Iterator<Item = u64> {
        self.windows.iter().flat_map(|&start| [start, start + WINDOW])
    }

    fn duration(&self) -> u64 {
        self.marks().last().unwrap_or_default() + 1
    }
}

const LOADS: [Load; 2] = [
    Load {
        name: "steady",
        script: "for cpu in $(seq $CPUS); do ./bench_deep 120000 & done; wait",
        windows: &[12],
        most_cpu_percent: 0.1,
        most_with_ebpf: Some(0.2),
        most_megabytes: 100.0,
        beside_bee: true,
    },
    Load {
        name: "cargo build",
        script: r#"
            mkdir -p src/bin
            printf '[package]\nname = "orbits"\nedition = "2024"\n[workspace]\n' > Cargo.toml
            for copy in $(seq $((CPUS * 16))); do cp "$PROGRAMS/orbits.rs" src/bin/o$copy.rs; done
            export RUSTC="$TOOLCHAIN/rustc"
            for round in $(seq 2000); do
                "$TOOLCHAIN/cargo" build --quiet --offline --release --target-dir target
                rm -r target
            done"#,
        windows: &[12, 122],
        most_cpu_percent: 1.0,
        most_with_ebpf: None,
        most_megabytes: 250.0,
        beside_bee: false,
    },
];

fn run(setting: &Setting) -> Result<()> {
    println!("The agent at its defaults, for {WINDOW} s from second 12 unless said otherwise.\n");
    setting.compile("bench_deep", "-O2 -fomit-frame-pointer")?;
    let cpus = std::thread::available_parallelism()?.get();
    let mut table = Table::new([
        "load",
        "own CPU, %",
        "with eBPF, %",
        "memory, MB",
        "of it maps, MB",
        "sampled, %",
        "lost, %",
    ]);
    let mut targets = Table::of_targets();
    for load in &LOADS {
        let duration = load.duration();
        let agent = format!("agent --duration {duration}");
        let usage = measure(setting, load, cpus, setting.command(setting.perfkit, &agent))?;
        let (own, ebpf) = usage.percents(0, cpus)?;
        let [memory, maps] = [usage.peak_bytes, usage.map_bytes].map(|bytes| bytes as f64 / 1e6);
        let due = duration as f64 * HZ * cpus as f64;
        let [sampled, lost] = samples(&setting.scratch.join("rows"))?.map(|n| 100.0 * n / due);
        table.figures(load.name, [own, own + ebpf, memory, maps, sampled, lost].map(Some));
        for (index, start) in load.windows.iter().enumerate().skip(1) {
            let (own, ebpf) = usage.percents(index, cpus)?;
            let figures = [Some(own), Some(own + ebpf), None, None, None, None];
            table.figures(&format!("the same, from second {start}"), figures);
        }
        targets.at_most(&format!("{}: own CPU, %", load.name), Some(own), load.most_cpu_percent);
        if let Some(most) = load.most_with_ebpf {
            targets.at_most(&format!("{}: with eBPF, %", load.name), Some(own + ebpf), most);
        }
        targets.at_most(&format!("{}: memory, MB", load.name), Some(memory), load.most_megabytes);
        if load.beside_bee && bee::is_here() {
            let flags =
                format!("--frequency {HZ} --flush-interval {INTERVAL}000 --time {duration}000");
            let mut command = setting.command(bee::COMMAND[0], "");
            command.args(&bee::COMMAND[1..]).args(flags.split(' '));
            let usage = measure(setting, load, cpus, command)?;
            bee::check(setting)?;
            let (its_own, its_ebpf) = usage.percents(0, cpus)?;
            let [memory, maps] = [usage.peak_bytes, usage.map_bytes].map(|it| it as f64 / 1e6);
            let figures = [its_own, its_own + its_ebpf, memory, maps].map(Some);
            table.figures("the same, profile-bee", figures.into_iter().chain([None, None]));
            let ratio = (own + ebpf) / (its_own + its_ebpf);
            targets.at_most("with eBPF, over profile-bee's", Some(ratio), 0.1);
        }
    }
    table.print();
    targets.print();
    Ok(())
}

#[derive(Default)]
struct Usage {
    /// At the two ends of each window.
    marks: Vec<Mark>,
    peak_bytes: u64,
    map_bytes: u64,
}

impl Usage {
    /// Its own CPU time and that of its eBPF programs, as shares of the machine.
    fn percents(&self, window: usize, cpus: usize) -> Result<(f64, f64)> {
        let [first, last] = self.marks.as_chunks().0.get(window).context("it ended early")?;
        let machine = (last.time - first.time).as_secs_f64() * cpus as f64;
        let percent = |time: Duration| 100.0 * time.as_secs_f64() / machine;
        Ok((percent(last.cpu - first.cpu), percent(last.ebpf - first.ebpf)))
    }
}

/// Totals since the agent's start.
#[derive(Clone, Copy)]
struct Mark {
    time: Duration,
    cpu: Duration,
    ebpf: Duration,
}

fn measure(setting: &Setting, load: &Load, cpus: usize, profiler: Command) -> Result<Usage> {
    // A cgroup's account is exact, and includes the threads and workers that have exited.
    let tree = Tree::new(&format!("perfkit-bench-{}", std::process::id()), 1)?;
    let cgroup = tree.child(0);
    let mut agent = setting.command("sh", "-ec");
    agent.arg(r#"echo $$ > "$0/cgroup.procs"; exec "$@""#).arg(&cgroup);
    agent.arg(profiler.get_program()).args(profiler.get_args());
    agent.stdout(File::create(setting.scratch.join("rows"))?);

    while UNIX_EPOCH.elapsed()?.as_secs() % INTERVAL != START {
        std::thread::sleep(Duration::from_millis(20));
    }
    let mut running = start(setting, load, cpus)?;
    let (start, mut usage) = (Instant::now(), Usage::default());
    let cost = Cost::watching(&mut agent, |held| {
        let time = start.elapsed();
        if load.marks().nth(usage.marks.len()).is_some_and(|due| time.as_secs() >= due) {
            usage.marks.push(Mark { time, cpu: tree.cpu_time(0)?, ebpf: held.ebpf() });
        }
        usage.map_bytes = held.peak_bytes;
        Ok(())
    })?;
    ensure!(running.goes_on()?, "the {} load ended early", load.name);
    Ok(Usage { peak_bytes: cost.peak_bytes, ..usage })
}

/// How many samples the agent printed with a stack, and how many as lost.
fn samples(rows: &Path) -> Result<[f64; 2]> {
    let mut totals = [0.0; 2];
    for line in fs::read_to_string(rows)?.lines() {
        let row: serde_json::Value = serde_json::from_str(line)?;
        let is_lost = row["stack"][0].as_str().is_some_and(|root| root.starts_with("[lost"));
        totals[usize::from(is_lost)] += row["count"].as_f64().unwrap_or_default();
    }
    ensure!(totals[0] > 0.0, "the agent printed no samples");
    Ok(totals)
}

fn start(setting: &Setting, load: &Load, cpus: usize) -> Result<Running> {
    let mut shell = setting.command("sh", "-ec");
    shell.arg(load.script).env("CPUS", cpus.to_string());
    shell.env("PROGRAMS", setting.root.join("tests/programs"));
    Running::start(shell.env("TOOLCHAIN", Path::new(env!("CARGO")).with_file_name("")))
}
