//! The flags that say how to sample.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use crate::capture::{self, CallGraph, Capture, TargetFilter};
use crate::doctor::UsercopyDeadlock;
use crate::events::{EventSpec, Rate, Sampler, Target, max_frequency};
use crate::usage::ensure_usage;

#[derive(clap::Args)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingArgs {
    /// The event, as perf names it; `perfkit list` shows them [default: cpu-clock]
    #[arg(short, long)]
    event: Option<String>,

    /// Samples a second on each CPU, or max [default: 999]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = frequency)]
    freq: Option<u64>,

    /// Events between samples; for a clock, nanoseconds
    #[arg(short, long, value_name = "PERIOD", conflicts_with = "freq")]
    count: Option<u64>,

    /// How to unwind: auto (in the kernel), fp (frame pointers only) or dwarf (from copied stacks)
    #[arg(long, value_name = "MODE", value_parser = call_graph, default_value = "auto")]
    call_graph: CallGraph,

    /// Accepted as in perf; stacks are always collected
    #[arg(short = 'g')]
    _stacks: bool,

    /// Add the time that threads spend off the CPU, as one sample for each period
    #[arg(long)]
    off_cpu: bool,

    /// Name each process's task by the first group, or the match, in its command line or cgroup path
    /// [default: its container, else its systemd unit, else its pid]
    #[arg(long, value_name = "REGEX")]
    task: Option<regex::bytes::Regex>,

    /// Sample only these cgroups and their descendants, which need not exist yet
    #[arg(long, value_name = "CGROUP,…", value_delimiter = ',')]
    include_cgroup: Vec<String>,

    /// Leave out these cgroups and their descendants
    #[arg(long, value_name = "CGROUP,…", value_delimiter = ',')]
    exclude_cgroup: Vec<String>,

    /// Sample only the processes with these names
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    include_process: Vec<String>,

    /// Leave out the processes with these names
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    exclude_process: Vec<String>,

    /// Keep the samples of idle CPUs
    #[arg(long)]
    idle: bool,

    /// Sample even on a kernel whose version is known to deadlock, which can freeze the host
    #[arg(long)]
    allow_unsafe_kernel: bool,

    /// Load this eBPF object, and not the built-in one
    #[arg(long, value_name = "FILE", hide = true)]
    ebpf_object: Option<PathBuf>,
}

fn frequency(text: &str) -> Result<u64> {
    if text == "max" {
        return Ok(max_frequency());
    }
    text.parse().ok().context("write a whole number of samples a second, or max")
}

/// perf's sizes are accepted and not needed: a copy is as long as its stack.
fn call_graph(text: &str) -> Result<CallGraph> {
    let (mode, size) = text.split_once(',').unwrap_or((text, "0"));
    Ok(match (mode, size.parse::<u64>()) {
        ("auto", Ok(_)) => CallGraph::Auto,
        ("fp", Ok(_)) => CallGraph::FramePointers,
        ("dwarf", Ok(_)) => CallGraph::Dwarf,
        _ => bail!("write auto, fp, dwarf or dwarf,SIZE"),
    })
}

impl SamplingArgs {
    /// Refuses what needs no privileges to refuse, and returns the event.
    pub fn check(&self) -> Result<EventSpec> {
        let event = EventSpec::parse(self.event.as_deref().unwrap_or("cpu-clock"))?;
        ensure_usage!(
            !self.off_cpu || event.is_clock(),
            "--off-cpu counts time, and {} does not; use -e cpu-clock",
            event.name
        );
        self.rules()?;
        Ok(event)
    }

    fn check_kernel(&self) -> Result<()> {
        let Some(deadlock) = UsercopyDeadlock::of_running_kernel() else { return Ok(()) };
        ensure!(self.allow_unsafe_kernel, "{deadlock}; {}", UsercopyDeadlock::REMEDY);
        log::warn!("{deadlock}; sampling all the same, as --allow-unsafe-kernel asks");
        Ok(())
    }

    pub fn rules(&self) -> Result<TargetFilter> {
        let cgroups = [&self.include_cgroup[..], &self.exclude_cgroup];
        TargetFilter::new([&self.include_process, &self.exclude_process], cgroups)
    }

    /// Opens the event, disabled, and loads the programs.
    pub fn open(&self, target: &Target, counting: bool, default_frequency: u64) -> Result<Capture> {
        let event = self.check()?;
        self.check_kernel()?;
        let rate = match (self.count, self.freq) {
            (Some(period), _) => Rate::Period(period),
            (_, Some(frequency)) => Rate::Frequency(frequency),
            _ if event.is_tracepoint() => Rate::Period(1),
            _ => Rate::Frequency(default_frequency.min(max_frequency())),
        };
        let read = |path: &PathBuf| {
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let object = self.ebpf_object.as_ref().map(read).transpose()?;
        let options = capture::Options {
            call_graph: self.call_graph,
            counting,
            keep_idle: self.idle,
            off_cpu: self.off_cpu,
            task: self.task.clone(),
            rules: self.rules()?,
            object,
        };
        let sampler = Sampler::new(event, rate, target)?;
        Capture::new(sampler, target, &options)
    }
}
