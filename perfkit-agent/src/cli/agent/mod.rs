//! `perfkit agent`

mod config;
mod listen;
mod remote;
mod sinks;
mod store;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser;

use super::sampling::SamplingArgs;
use super::schedule::ScheduleArgs;
use super::target::TargetArgs;
use super::time;
use crate::agent::counters;
use crate::agent::{Drains, Health, Labels, Setup};
use crate::counters::Event;
use crate::events::{Run, Schedule};
use crate::serve::Server;
use crate::sys::process::{reserve_hangup, was_interrupted};
use listen::ListenArgs;
use sinks::SinkArgs;

pub const DEFAULT_FREQUENCY: u64 = 99;

/// Every long flag here is also a key of the config file.
#[derive(clap::Args)]
#[command(mut_arg("freq", |arg| arg.help("Samples a second on each CPU, or max [default: 99]")))]
pub struct Args {
    /// Read settings from this TOML file, whose keys are the long flags; flags win
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Check the settings, and exit
    #[arg(long)]
    check: bool,

    #[command(flatten)]
    target: TargetArgs,

    #[command(flatten)]
    schedule: ScheduleArgs,

    /// How often to send the counts, with a unit
    #[arg(long, value_name = "TIME", value_parser = interval, default_value = "10s")]
    interval: Duration,

    #[command(flatten)]
    sampling: SamplingArgs,

    /// Add inlined functions and source lines, which takes memory and time to read debug information
    #[arg(long)]
    inline: bool,

    /// Also count these events for each container and systemd unit, for /metrics
    #[arg(long, value_name = "EVENT,…")]
    counters: Vec<String>,

    /// The host's name in every sample [default: the machine's own]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    #[arg(help_heading = "Labels")]
    host: Option<String>,

    /// A label for every sample; may be repeated
    #[arg(long, alias = "labels", value_name = "K=V", value_parser = label)]
    #[arg(help_heading = "Labels")]
    label: Vec<(String, String)>,

    #[command(flatten)]
    sinks: SinkArgs,

    #[command(flatten)]
    listen: ListenArgs,
}

fn interval(text: &str) -> Result<Duration> {
    let interval = time::with_unit(text)?;
    let allowed = Duration::from_millis(50)..=Duration::from_secs(3600);
    ensure!(allowed.contains(&interval), "an interval is from 50ms to 1h");
    Ok(interval)
}

fn label(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    let (key, value) = pair.context("write KEY=VALUE, such as region=eu")?;
    Ok((key.to_owned(), value.to_owned()))
}

pub fn run(flags: Args) -> Result<ExitCode> {
    reserve_hangup().context("cannot catch SIGHUP")?;
    let path = flags.config.clone();
    let load = || config::load(path.as_deref());
    let args = load()?;
    let target = args.target.resolve()?;
    let events = args.sampling.check(1)?;
    args.sinks.check()?;
    let counted = (!args.counters.is_empty()).then(|| Event::parse_all(&args.counters, &target));
    let counted = counted.transpose()?;
    let access = args.listen.access()?;
    if args.check {
        log::info!("the settings are valid");
        return Ok(ExitCode::SUCCESS);
    }

    let health = Arc::new(Health::default());
    let setup = |host, labels: Vec<_>, sinks: SinkArgs| {
        let (labels, health) = (Labels { host, own: labels.into_iter().collect() }, health.clone());
        Setup { labels, open_sinks: Box::new(move || sinks.open(&health)) }
    };
    let reload = || {
        let args = load()?;
        args.sinks.check()?;
        if args.listen.access()? != access {
            log::warn!("a new --listen or token takes a restart; the old ones stay in use");
        }
        Ok(setup(args.host, args.label, args.sinks))
    };
    let uses_stdout = args.sinks.uses_stdout();
    let ending = super::block_on(async {
        let mut capture = args.sampling.open(events, &target, true, DEFAULT_FREQUENCY)?;
        let serve = |access| Server::start(access, health.clone(), args.interval);
        let server = access.map(serve).transpose()?;
        let drains = Drains {
            every: args.interval,
            inline: args.inline,
            health: health.clone(),
            setup: setup(args.host, args.label, args.sinks),
            lasting: server.iter().map(Server::sink).collect(),
            reload: Some(&reload),
            stop: Arc::default(),
        };
        let (schedule, switch) = (Schedule::from(args.schedule), capture.switch());
        let start = || {
            if let Some(events) = counted {
                let (rules, times) = (args.sampling.rules()?, (schedule.delay, args.interval));
                counters::start(events, &target, rules, times, health.clone())?;
            }
            let run = Run::start(schedule, target.command.as_deref(), uses_stdout, switch)?;
            Ok(run.until_gone(&target.scope))
        };
        drains.run(&mut capture, start).await
    })?;
    for (name, sink) in &*health.sinks.lock() {
        log::debug!("{name}: {}", sink.summary());
        for (reason, count) in &*sink.lost.lock() {
            log::warn!("{name}: {count} samples were lost: {reason}");
        }
    }
    log::debug!("the counters' totals: {:?}", health.counters.lock());
    // Unlike a recording, a service may well be stopped before it has anything to show.
    if let Err(error) = ending.explain_if_never_enabled() {
        log::warn!("{error}");
    }
    // The signal may have reached the command too, and ended it first.
    let status = ending.finish();
    Ok(if was_interrupted() { ExitCode::SUCCESS } else { status })
}
