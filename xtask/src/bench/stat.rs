//! `perfkit stat` beside `perf stat --for-each-cgroup`, in many cgroups.

use std::fs::{self, File};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::cgroups::Tree;
use super::cost::Cost;
use super::table::{Table, median};
use super::{Benchmark, Setting};
use crate::install::debian;

pub(super) const BENCHMARK: Benchmark =
    Benchmark { name: "stat", tools: &[debian("gcc", "gcc"), debian("perf", "linux-perf")], run };

const CGROUPS: usize = 500;
const EVENTS: &str = "task-clock,context-switches,cpu-migrations,page-faults";
const INTERVALS: usize = 10;
const ROUNDS: usize = 3;
const ROUND_TRIPS: usize = 20_000;

fn run(setting: &Setting) -> Result<()> {
    setting.compile("bench_pingpong", "-O2")?;
    let name = format!("perfkit-bench-{}", std::process::id());
    let tree = Tree::new(&name, CGROUPS)?;
    let list = Vec::from_iter((0..CGROUPS).map(|index| format!("{name}/{index}"))).join(",");
    let counted = format!("stat -e {EVENTS} --for-each-cgroup {list} -x, -o counts");
    let perfkit = || {
        let mut command = setting.command("prlimit", "--nofile=1024");
        command.arg(setting.perfkit).args(counted.split(' ')).args(["--backend", "native"]);
        command
    };
    let perf = || setting.command("perf", &format!("{counted} -a"));

    let cpu_ms = |mut command: Command, end: String| -> Result<f64> {
        let cost = Cost::of(command.args(["-I", "1000"]).args(end.split(' ')))?;
        let rows =
            fs::read_to_string(setting.scratch.join("counts"))?.matches(",task-clock,").count();
        ensure!(rows == CGROUPS * INTERVALS, "{rows} rows of task-clock were printed");
        Ok(cost.cpu.as_secs_f64() * 1e3)
    };
    let own = cpu_ms(perfkit(), format!("--duration {INTERVALS}"))?;
    let perfs = cpu_ms(perf(), format!("--interval-count {INTERVALS}"))?;

    let mut trips = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        for (times, mut command) in
            trips.iter_mut().zip([setting.command("env", ""), perfkit(), perf()])
        {
            let report = setting.scratch.join("report");
            command.args(["--", "./bench_pingpong", &ROUND_TRIPS.to_string()]);
            command.args([0, 1].map(|index| tree.child(index).join("cgroup.procs")));
            let status = command
                .stdout(File::create(&report)?)
                .stderr(File::options().append(true).open(&report)?)
                .status()?;
            let text = fs::read_to_string(report)?;
            ensure!(status.success(), "the ping-pong failed: {text}");
            let time = text.lines().find_map(|line| line.strip_prefix("round "));
            times.push(time.context("the ping-pong reported no time")?.parse::<f64>()? / 1e3);
        }
    }
    let trips = trips.map(median);

    let mut table = Table::new(["", "nothing", "perfkit", "perf"]);
    table.figures("own CPU, ms", [None, Some(own), Some(perfs)]);
    table.figures("round trip, µs", trips);
    table.print();
    let mut targets = Table::of_targets();
    targets.at_most("own CPU, over perf's", Some(own / perfs), 0.2);
    targets.at_most(
        "round trip, over that under perf",
        trips[1].zip(trips[2]).map(|(a, b)| a / b),
        1.0,
    );
    targets.print();
    Ok(())
}
