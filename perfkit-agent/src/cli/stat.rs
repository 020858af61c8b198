//! `perfkit stat`

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser;

use super::schedule::ScheduleArgs;
use super::target::TargetArgs;
use super::time;
use crate::counters::{self, Backend, Event, Reading, Request};
use crate::formats::OutputFile;
use crate::render::counts::{Layout, Printer};

#[derive(clap::Args)]
// Here -i is --input.
#[command(mut_arg("no_inherit", |flag| flag.short(None)))]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,

    #[command(flatten)]
    schedule: ScheduleArgs,

    /// Print the counts of each interval; a bare number is milliseconds
    #[arg(short = 'I', long, alias = "interval-print", value_name = "TIME", value_parser = interval)]
    interval: Option<Duration>,

    /// The events to count, in every cgroup; may be repeated [default: perf's set]
    #[arg(short, long, value_name = "EVENT,…", help_heading = "Counting")]
    event: Vec<String>,

    /// Keep the CPUs apart
    #[arg(short = 'A', long, help_heading = "Counting")]
    no_aggr: bool,

    /// Who counts
    #[arg(long, value_enum, default_value = "auto", help_heading = "Counting")]
    backend: Backend,

    /// Count nothing, and read what `perf stat` printed from this file, or - for stdin
    #[arg(short, long, value_name = "FILE", help_heading = "Counting")]
    #[arg(conflicts_with_all = ["TargetArgs", "ScheduleArgs", "interval", "event", "no_aggr", "backend"])]
    input: Option<PathBuf>,

    /// Print the rows of `perf stat -x` to stdout, with this separator
    #[arg(short = 'x', long, value_name = "SEP", value_parser = NonEmptyStringValueParser::new())]
    #[arg(help_heading = "Output")]
    field_separator: Option<String>,

    /// Print one JSON object for each interval, cgroup and CPU to stdout
    #[arg(short, long, conflicts_with = "field_separator", help_heading = "Output")]
    json: bool,

    /// Write to this file, or - for stdout
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,

    /// Write to this open descriptor
    #[arg(long, value_name = "FD", conflicts_with = "output", help_heading = "Output")]
    log_fd: Option<i32>,
}

fn interval(text: &str) -> Result<Duration> {
    let interval = time::milliseconds(text)?;
    ensure!(interval >= Duration::from_millis(1), "the shortest interval is 1ms");
    Ok(interval)
}

pub fn run(args: Args) -> Result<ExitCode> {
    let is_table = !args.json && args.field_separator.is_none();
    let layout = |title| match &args.field_separator {
        Some(separator) => Layout::Separated(separator.replace("\\t", "\t")),
        None if args.json => Layout::Json,
        None => Layout::Table(title),
    };
    let descriptor = args.log_fd.unwrap_or(if is_table { 2 } else { 1 });
    let stream = crate::sys::duplicate(descriptor);
    let mut stream =
        File::from(stream.with_context(|| format!("cannot use --log-fd {descriptor}"))?);
    let mut file = args.output.as_deref().map(OutputFile::create).transpose()?;
    let out: &mut dyn Write = match &mut file {
        Some(file) => file,
        None => &mut stream,
    };
    let mut ending = None;
    if let Some(path) = &args.input {
        let readings = read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut printer = Printer::new(layout(path.display().to_string()));
        for interval in
            readings.chunk_by(|a, b| (a.interval, a.duration) == (b.interval, b.duration))
        {
            printer.print(interval, out)?;
        }
    } else {
        let target = args.target.resolve()?;
        let mut printer = Printer::new(layout(target.title()));
        let request = Request {
            events: Event::parse_all(&args.event, &target)?,
            target,
            schedule: args.schedule.into(),
            interval: args.interval,
            per_cpu: args.no_aggr,
            child_stdout_to_stderr: args.output.map_or(descriptor == 1, |path| path == *"-"),
        };
        let mut sink =
            |readings: &[Reading]| printer.print(readings, out).context("cannot print the counts");
        let ended = super::block_on(counters::count(&request, args.backend, &mut sink))?;
        ended.explain_if_never_enabled()?;
        ending = Some(ended);
    }
    file.map(OutputFile::commit).transpose()?;
    Ok(ending.map_or(ExitCode::SUCCESS, |ending| ending.finish()))
}

fn read(path: &Path) -> Result<Vec<Reading>> {
    if path == "-" {
        return counters::text::read(io::stdin().lock());
    }
    counters::text::read(BufReader::new(File::open(path)?))
}
