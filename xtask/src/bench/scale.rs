//! The agent under as many samples and processes as a very large host has.
//!
//! A clock that fast would leave a small machine no time for the agent, so the samples are page faults.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::agent::{SECONDS, Usage};
use super::table::Table;
use super::{Benchmark, Running, Setting};
use crate::install::debian;

pub(super) const BENCHMARK: Benchmark =
    Benchmark { name: "scale", tools: &[debian("gcc", "gcc")], run };

/// That of 512 CPUs at 99 Hz.
const RATE: u64 = 512 * 99;
const PROCESSES: usize = 5000;
/// In seconds. The faults begin after the agent has, and end before it does.
const DELAY: u64 = 2;
const LENGTH: u64 = SECONDS - DELAY - 1;

fn run(setting: &Setting) -> Result<()> {
    println!("{RATE} samples a second from {PROCESSES} processes, for {LENGTH} s.\n");
    setting.compile("bench_crowd", "-O2 -fomit-frame-pointer")?;
    let arguments = format!("{PROCESSES} {RATE} {DELAY} {LENGTH}");
    let mut load =
        Running::start(&mut setting.command(setting.scratch.join("bench_crowd"), &arguments))?;
    while !setting.scratch.join("started").exists() {
        ensure!(load.goes_on()?, "the load did not start");
        std::thread::sleep(Duration::from_millis(20));
    }
    let agent = setting.command(setting.perfkit, "agent -e page-faults -c 1 --store store");
    let usage = Usage::of(setting, "scale", &agent)?;
    drop(load);

    let stacks =
        setting.script("$PERFKIT -q convert store --format folded --weight samples -o -")?;
    let percent = |is_it: fn(&str) -> bool| {
        let counts = stacks.lines().filter_map(|line| line.rsplit_once(' '));
        let counts = counts.filter(|(stack, _)| is_it(stack)).flat_map(|it| it.1.parse::<f64>());
        100.0 * counts.sum::<f64>() / (RATE * LENGTH) as f64
    };
    let stored = percent(|stack| stack.ends_with(";touch"));
    let whole = percent(|stack| stack.ends_with(";touch") && stack.contains(";_start;"));
    let mut table =
        Table::new(["", "own, cores", "eBPF, cores", "memory, MB", "stored, %", "whole, %"]);
    table.figures("agent", [usage.own, usage.ebpf, usage.megabytes, stored, whole].map(Some));
    table.print();
    println!("{}\n", setting.script("$PERFKIT report store 2>&1 | grep lost || :")?);
    let mut targets = Table::of_targets();
    targets.at_most("own CPU, cores", Some(usage.own), 1.0);
    targets.at_most("memory, MB", Some(usage.megabytes), 500.0);
    targets.print();
    Ok(())
}
