//! Python and Java: the share of whole stacks in real tools, and the cost beside py-spy.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};

use super::cost::Cost;
use super::table::{Table, median};
use super::{Benchmark, Setting};
use crate::install::{self, JDKS, debian};
use crate::tools;

pub(super) const BENCHMARK: Benchmark =
    Benchmark { name: "runtimes", tools: &[debian("unzip", "unzip")], run };

const ROUNDS: usize = 21;
const SPIED_SECONDS: u32 = 30;

/// Returns the folder with Python's programs, and that of each JDK's.
pub fn install(root: &Path) -> Result<(PathBuf, Vec<PathBuf>)> {
    let jdk = |package| install::runtime(root, "lib/jvm/bin", package);
    Ok((install::python_packages(root)?, JDKS.into_iter().map(jdk).collect::<Result<_>>()?))
}

fn run(setting: &Setting) -> Result<()> {
    let (python, jdks) = install(setting.root)?;
    let mut targets = Table::of_targets();
    whole_stacks(setting, &python, &jdks, &mut targets)?;

    let programs = setting.root.join("tests/programs");
    let jdk = jdks.last().context("there is no JDK")?;
    tools::run(setting.command(jdk.join("javac"), "-d .").arg(programs.join("java/Chain.java")))?;
    let script = format!("{}/python {}/python/chain.py", python.display(), programs.display());
    let java = format!("{}/java demo.Chain 1000", jdk.display());
    let mut table =
        Table::new(["at 99 Hz", "slower, %", "a second run alone, %", "eBPF time a sample, µs"]);
    for (name, line) in [("Python", format!("{script} 1")), ("Java", java)] {
        let [slower, noise, ebpf] = slowdown(setting, &line)?;
        table.figures(name, [slower, noise, ebpf]);
        targets.at_most(&format!("{name}: slower, %"), slower, 1.0);
    }
    table.print();

    let ours = format!("record -q -F 99 -o out.folded --duration {SPIED_SECONDS} -p");
    let theirs = format!("record -r 99 -f raw -o out.folded -d {SPIED_SECONDS} -p");
    let mut table =
        Table::new([&*format!("{SPIED_SECONDS} s at 99 Hz"), "own CPU, ms", "with eBPF, ms"]);
    let mut totals = Vec::new();
    for (name, profiler, flags) in
        [("perfkit", setting.perfkit, ours), ("py-spy", &python.join("py-spy"), theirs)]
    {
        let mut program = setting.command("env", &format!("{script} 100")).spawn()?;
        std::thread::sleep(std::time::Duration::from_secs(1));
        let cost = Cost::of(
            setting.command(profiler, &format!("{flags} {}", program.id())).stdout(Stdio::null()),
        );
        program.kill().and_then(|()| program.wait())?;
        let cost = cost?;
        let times =
            [cost.cpu, cost.cpu + cost.ebpf.unwrap_or_default()].map(|it| it.as_secs_f64() * 1e3);
        table.figures(name, times.map(Some));
        totals.push(times[1]);
    }
    table.print();
    targets.at_most("CPU with eBPF, over py-spy's", Some(totals[0] / totals[1]), 1.0);
    targets.print();
    Ok(())
}

fn whole_stacks(
    setting: &Setting,
    python: &Path,
    jdks: &[PathBuf],
    targets: &mut Table,
) -> Result<()> {
    let mut table = Table::new([
        "at 999 Hz",
        "samples",
        "whole, %",
        "every frame named, %",
        "truncated",
        "peak memory, MB",
    ]);
    let mut measure = |name: &str, script: String| -> Result<()> {
        // The script runs as an orphan, so that its memory is not counted as the profiler's.
        let script = format!("({{ {script} && : > done; }} > /dev/null 2>&1 &) 3>&1 | cat");
        let record = "record -q --annotate -o out.folded --summary summary.json -- sh -c";
        let cost = Cost::of(setting.command(setting.perfkit, record).arg(script))?;
        fs::remove_file(setting.scratch.join("done")).with_context(|| format!("{name} failed"))?;
        let read = |name| fs::read_to_string(setting.scratch.join(name));
        let summary: serde_json::Value = serde_json::from_str(&read("summary.json")?)?;
        let [samples, whole] =
            ["samples", "complete"].map(|it| summary[it].as_f64().unwrap_or(0.0));
        let folded = read("out.folded")?;
        let unnamed = folded.lines().filter(|line| line.contains("[unknown]"));
        let unnamed: f64 =
            unnamed.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum();
        let [whole, named] = [whole, samples - unnamed].map(|count| 100.0 * count / samples);
        let (truncated, megabytes) = (&summary["truncated"], cost.peak_bytes / 1_000_000);
        table.row([
            name.into(),
            samples.to_string(),
            format!("{whole:.2}"),
            format!("{named:.2}"),
            truncated.to_string(),
            megabytes.to_string(),
        ]);
        targets.at_most(&format!("{name}: truncated, %"), Some(100.0 - whole), 2.0);
        Ok(())
    };
    for (package, jdk) in JDKS.iter().zip(jdks) {
        let jdk = jdk.display();
        let unpack = format!(
            "rm -rf java.xml; unzip -q {jdk}/../lib/src.zip 'java.xml/*'; find java.xml/*/ -name '*.java' > files"
        );
        tools::run(setting.command("sh", "-ec").arg(unpack))?;
        let javac =
            format!("{jdk}/javac -nowarn --patch-module java.xml=java.xml -d classes @files");
        measure(&format!("javac, {package}"), javac)?;
    }
    let package = "import asyncio; print(asyncio.__path__[0])";
    let package = tools::output(setting.command(python.join("python"), "-c").arg(package))?;
    measure("pylint", format!("{}/pylint --exit-zero --persistent=n {package}", python.display()))?;
    table.print();
    Ok(())
}

/// Each round is compared with its own run alone, since the machine's speed drifts.
fn slowdown(setting: &Setting, line: &str) -> Result<[Option<f64>; 3]> {
    let speed = |launcher: &Path, flags: &str| -> Result<f64> {
        let text = tools::output(&mut setting.command(launcher, &format!("{flags} {line}")))?;
        Ok(text.strip_prefix("speed ").context("the program gave no speed")?.parse()?)
    };
    let record = "record -q -F 99 -o out.folded --summary summary.json --";
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let profiled = speed(setting.perfkit, record)?;
        let [alone, again] = [speed("env".as_ref(), "")?, speed("env".as_ref(), "")?];
        rounds.push([profiled, again].map(|speed| 100.0 * (alone / speed - 1.0)));
    }
    let cost = Cost::of(
        setting.command(setting.perfkit, &format!("{record} {line}")).stdout(Stdio::null()),
    )?;
    let summary: serde_json::Value =
        serde_json::from_slice(&fs::read(setting.scratch.join("summary.json"))?)?;
    let ebpf = cost
        .ebpf
        .zip(summary["samples"].as_f64())
        .map(|(time, samples)| time.as_secs_f64() * 1e6 / samples);
    let [slower, noise] = [0, 1].map(|column| median(rounds.iter().map(|round| round[column])));
    Ok([slower, noise, ebpf])
}
