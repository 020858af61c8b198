//! The viewer in Chromium, on a million samples.

use std::fs;
use std::io::{BufWriter, Write};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::table::{Table, median};
use super::{Benchmark, Setting};
use crate::install::{conda, debian};
use crate::tools;

pub(super) const BENCHMARK: Benchmark = Benchmark {
    name: "viewer",
    tools: &[debian("chromium", "chromium"), conda("npm", "nodejs")],
    run,
};

const SAMPLES: usize = 1_000_000;
const STACKS: usize = 20_000;
const CPUS: usize = 16;
const PROCESSES: usize = 40;

fn run(setting: &Setting) -> Result<()> {
    let mut convert = setting.command(setting.perfkit, "-q convert - -o million.html");
    let mut convert = convert.stdin(Stdio::piped()).spawn()?;
    write_samples(BufWriter::new(convert.stdin.take().context("convert has no input")?))?;
    ensure!(convert.wait()?.success(), "perfkit convert failed");

    let mut node = setting.command("node", "");
    node.arg(setting.root.join("tests/browser/bench.mjs")).arg("million.html");
    let times: Value = serde_json::from_str(&tools::output(&mut node)?)?;
    let mut table = Table::new(["a step of a drag, ms", "median", "slowest"]);
    let mut medians = Vec::new();
    for drag in times["drags"].as_array().into_iter().flatten() {
        let steps = drag[1].as_array().into_iter().flatten().filter_map(Value::as_f64);
        let (middle, slowest) = (median(steps.clone()), steps.reduce(f64::max));
        table.figures(drag[0].as_str().unwrap_or_default(), [middle, slowest]);
        medians.extend(middle);
    }
    table.print();
    let bytes = fs::metadata(setting.scratch.join("million.html"))?.len();
    println!("The file has {:.1} MB.\n", bytes as f64 / 1e6);
    let mut targets = Table::of_targets();
    targets.at_most("opening, ms", times["open"].as_f64(), 3000.0);
    targets.at_most("a step in the slowest view, ms", medians.into_iter().reduce(f64::max), 200.0);
    targets.print();
    Ok(())
}

/// Writes `perf script` text, in which each sample has a stack drawn at random.
fn write_samples(mut out: impl Write) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let stack = |_| {
        let mut function = 0;
        let frame = |_| {
            function = (function * 3 + 1 + random.usize(..4) / 3) % 5003;
            format!("\t{function:x} f{function} (/bin/app)\n")
        };
        let frames: Vec<_> = (0..24).map(frame).collect();
        frames.into_iter().rev().collect::<String>()
    };
    let stacks: Vec<_> = (0..STACKS).map(stack).collect();
    for sample in 0..SAMPLES {
        let (cpu, stack) = (sample % CPUS, random.usize(..STACKS));
        let (pid, time) = (100 + stack % PROCESSES, 1.0 + sample as f64 / (CPUS * 1000) as f64);
        writeln!(out, "app{pid} {pid}/{pid} [{cpu:03}] {time:.6}: 1000000 cpu-clock:")?;
        writeln!(out, "{}", stacks[stack])?;
    }
    Ok(out.flush()?)
}
