//! The flags that choose samples.

use std::path::Path;
use std::time::Duration;

use crate::events::cgroup::unified_root;
use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use regex::Regex;

use super::time;
use crate::analysis::{Bound, EventFilter, Filter};
use crate::events::{parse_cpu_list, split_events};
use crate::profile::State;
use crate::query::embedded;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Start at this offset from the first sample (1.5s), so long ago (-5m), or at this RFC 3339 time
    #[arg(long, value_name = "T", value_parser = moment, allow_hyphen_values = true)]
    pub from: Option<Moment>,

    /// End at such a time
    #[arg(long, value_name = "T", value_parser = moment, allow_hyphen_values = true)]
    pub to: Option<Moment>,

    /// Count these events together; a name may hold * and ? [default: the first event]
    #[arg(short, long, value_name = "EVENT,…")]
    event: Vec<String>,

    /// Only these CPUs, such as 0-3,7
    #[arg(short = 'C', long, value_name = "CPUS", value_parser = parse_cpu_list)]
    cpu: Vec<CpuList>,

    /// Only these processes
    #[arg(short, long, value_name = "PID,…", value_delimiter = ',')]
    pid: Vec<u32>,

    /// Only these threads
    #[arg(short, long, value_name = "TID,…", value_delimiter = ',')]
    tid: Vec<u32>,

    /// Only threads with these names
    #[arg(long, alias = "comms", value_name = "NAME,…", value_delimiter = ',')]
    comm: Vec<String>,

    /// Only these cgroups and their descendants
    #[arg(short = 'G', long, value_name = "CGROUP,…", value_delimiter = ',')]
    cgroup: Vec<String>,

    /// Only these hosts
    #[arg(long, value_name = "HOST,…", value_delimiter = ',')]
    host: Vec<String>,

    /// Only these services
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    service: Vec<String>,

    /// Only samples with these labels; several values of one key are alternatives
    #[arg(long, value_name = "K=V,…", value_delimiter = ',', value_parser = label)]
    label: Vec<(String, String)>,

    /// Only threads in these states [default: running in report and annotate, but all others in the waits view; else all]
    #[arg(long, value_name = "STATE,…", value_delimiter = ',', value_parser = state())]
    state: Vec<Option<State>>,

    /// Keep idle samples, as convert always does
    #[arg(long)]
    idle: bool,

    /// Only stacks with a frame whose name or source file matches
    #[arg(long, value_name = "REGEX")]
    focus: Option<Regex>,

    /// No stacks with such a frame
    #[arg(long, value_name = "REGEX")]
    ignore: Option<Regex>,

    /// In a store, skip and count the files that are damaged or foreign
    #[arg(long)]
    skip_damaged: bool,
}

/// Under this name, clap takes the list as one value.
type CpuList = Vec<u32>;

impl FilterArgs {
    /// The filter of `report`, which counts either time on a CPU or waits, unless asked.
    pub fn of_view(mut self, paths: &[&Path], has_waits: bool) -> Result<Filter> {
        if self.state.is_empty() {
            let states = State::ALL.into_iter().filter(|&it| (it != State::Running) == has_waits);
            self.state.extend(states.map(Some));
        }
        self.for_report(paths)
    }

    pub fn names_states(&self) -> bool {
        !self.state.is_empty()
    }

    /// Leaves idle samples out unless asked.
    pub fn for_report(self, paths: &[&Path]) -> Result<Filter> {
        Ok(Filter { drop_idle: !self.idle, ..self.keeping_idle(paths)? })
    }

    pub fn keeping_idle(self, paths: &[&Path]) -> Result<Filter> {
        let cgroup = |path: &String| {
            let mut roots = unified_root().into_iter().chain(["/sys/fs/cgroup".into()]);
            let inside = roots.find_map(|root| Path::new(path).strip_prefix(root).ok()?.to_str());
            format!("/{}", inside.unwrap_or(path).trim_matches('/'))
        };
        let events = self.event.iter().flat_map(|list| split_events(list)).map(str::to_owned);
        let bound = |moment| match moment {
            Moment::At(bound) => Ok(bound),
            Moment::Ago(length) => embedded::ago(paths, length),
        };
        // The kernel keeps the start of a longer name.
        let cut = self.comm.iter().filter(|it| it.len() > COMM_BYTES);
        let cut = Vec::from_iter(
            cut.map(|it| String::from_utf8_lossy(&it.as_bytes()[..COMM_BYTES]).into_owned()),
        );
        Ok(Filter {
            from: self.from.map(bound).transpose()?,
            to: self.to.map(bound).transpose()?,
            events: EventFilter::new(events.collect())?,
            cpus: self.cpu.concat(),
            pids: self.pid,
            tids: self.tid,
            comms: [self.comm, cut].concat(),
            cgroups: self.cgroup.iter().map(cgroup).collect(),
            hosts: self.host,
            services: self.service,
            labels: self.label,
            states: self.state.into_iter().collect::<Option<_>>().unwrap_or_default(),
            drop_idle: false,
            focus: self.focus,
            ignore: self.ignore,
            skip_damaged: self.skip_damaged,
        })
    }
}

const COMM_BYTES: usize = 15;

#[derive(Clone, Copy)]
pub enum Moment {
    At(Bound),
    Ago(Duration),
}

pub fn moment(text: &str) -> Result<Moment> {
    match text.strip_prefix('-') {
        Some(length) => time::seconds(length).map(Moment::Ago),
        None => bound(text).map(Moment::At),
    }
}

fn bound(text: &str) -> Result<Bound> {
    if text.contains(':') || text.matches('-').count() > 1 {
        let date = text.parse::<jiff::Timestamp>().ok();
        let date = date.context("write a time with its zone, such as 2026-03-01T14:30:00Z")?;
        return Ok(Bound::Date(date.as_nanosecond()));
    }
    time::seconds(text).map(|offset| Bound::Offset(offset.as_nanos() as u64))
}

pub fn label(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').context("write a label as KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

/// `None` stands for all.
fn state() -> impl TypedValueParser<Value = Option<State>> {
    PossibleValuesParser::new(State::ALL.map(State::name).into_iter().chain(["all"]))
        .map(|name| State::named(&name))
}
