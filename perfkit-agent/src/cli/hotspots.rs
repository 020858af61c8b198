//! `perfkit hotspots`: the top functions of each phase, for each task and thread.

use std::fs::File;
use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::destination::{DestinationArgs, Form};
use super::filter::FilterArgs;
use super::input::InputArgs;
use super::select::{select_digests, warn_of_rates};
use super::trino::EngineArgs;
use crate::analysis::hotspots::{GroupBy, Job, Phase, PhaseGroup, Tally, rank};
use crate::analysis::{Filter, Outcome, Selected};
use crate::formats::OutputFile;
use crate::formats::parquet::Needs;
use crate::render::report;

#[derive(clap::Args)]
#[command(mut_arg("format", |format| format.value_parser(text_form())))]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// The phases, in TOML or HiTune's XML [default: one phase, all]
    #[arg(long, value_name = "FILE")]
    phases: Option<PathBuf>,

    /// The most rows of each group
    #[arg(long, value_name = "N", default_value = "100")]
    limit: NonZeroUsize,

    /// Rank whole stacks, not functions
    #[arg(long)]
    stacks: bool,

    /// Keep kernel frames
    #[arg(long)]
    kernel: bool,

    /// Which of host, task and thread keep groups apart, or none
    #[arg(long, value_name = "FIELDS", default_value = "host,task,thread", value_parser = group_by)]
    group_by: GroupBy,

    #[command(flatten)]
    destination: DestinationArgs,

    #[command(flatten)]
    filter: FilterArgs,

    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (paths, filter) = (args.input.paths(), args.filter.for_report());
    let phases = match args.phases.as_deref() {
        Some(path) => {
            ensure!(path != "-" || !paths.contains(&path), "stdin can hold the phases or an input");
            read_phases(path)
                .with_context(|| format!("cannot read the phases in {}", path.display()))?
        }
        None => vec![Phase::all()?],
    };
    let Args { group_by, stacks, kernel, limit, .. } = args;
    let job = Job { phases, group_by, stacks, kernel, limit: limit.get() };
    if args.engine.print_sql {
        return args.engine.print(&paths, |table| job.sql(table, &filter));
    }
    let mut outputs = Vec::new();
    for (path, form) in args.destination.forms()? {
        let file = OutputFile::create(path)?;
        let style = form.style(&file, 0.0).with_context(|| {
            format!("cannot write {}: hotspots are a table, CSV or JSON", path.display())
        })?;
        outputs.push((file, style));
    }

    let (groups, input) = if args.engine.is_trino() {
        args.engine.hotspots(&paths, &filter, &job)?
    } else {
        embedded(&paths, &filter, &job)?
    };
    warn_of_rates(&input, "choose hosts of one rate, or use report, which goes by weight");
    warn_of_misses(&job, &filter, &input, &groups);
    for (file, style) in &mut outputs {
        report::hotspots(file, *style, &groups)?;
    }
    outputs.into_iter().try_for_each(|(file, _)| file.commit().map(drop))?;
    Ok(ExitCode::SUCCESS)
}

fn embedded(paths: &[&Path], filter: &Filter, job: &Job) -> Result<(Vec<PhaseGroup>, Outcome)> {
    let mut tally = Tally::default();
    let needs = Needs { threads: job.group_by.task || job.group_by.thread, ..Needs::LEAST };
    let count = |selected: Selected| Tally::of(&selected.batch, job);
    let input = select_digests(paths, filter, false, needs, &count, &mut |part| {
        tally.merge(&part);
        Ok(())
    })?;
    Ok((rank(tally, job), input))
}

fn read_phases(path: &Path) -> Result<Vec<Phase>> {
    let file: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    file.take(Phase::MAX_FILE as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= Phase::MAX_FILE, "it is over the {} KiB allowed", Phase::MAX_FILE >> 10);
    Phase::parse(str::from_utf8(&bytes).context("it is not UTF-8; save it as UTF-8")?)
}

fn warn_of_misses(job: &Job, filter: &Filter, input: &Outcome, groups: &[PhaseGroup]) {
    let hosts = match Vec::from_iter(input.hosts.iter().map(String::as_str)).join(", ") {
        hosts if hosts.is_empty() => "no host names".to_owned(),
        hosts => format!("the hosts {hosts}"),
    };
    let states = Vec::from_iter(input.states.iter().map(|state| state.name())).join(", ");
    let present = format!("the input has {hosts}, and the states {states}");
    let hosts = filter.hosts.iter().filter(|&host| !input.hosts.contains(host));
    let states = filter.states.iter().filter(|state| !input.states.contains(state));
    let mut misses = Vec::from_iter(hosts.map(|host| format!("--host {host}")));
    misses.extend(states.map(|state| format!("--state {}", state.name())));
    if input.kept > 0 {
        let is_missed = |phase: &&Phase| groups.iter().all(|it| it.phase_name != phase.name);
        misses.extend(job.phases.iter().filter(is_missed).map(|it| format!("phase `{}`", it.name)));
    } else if misses.is_empty() {
        misses.push("the selection".into());
    }
    misses.iter().for_each(|miss| log::warn!("{miss} matches no sample; {present}"));
}

fn group_by(list: &str) -> Result<GroupBy> {
    let mut by = GroupBy::default();
    for field in list.split(',').filter(|_| list != "none") {
        match field.trim() {
            "host" => by.host = true,
            "task" => by.task = true,
            "thread" => by.thread = true,
            _ => bail!("list some of host, task and thread, or give none alone"),
        }
    }
    Ok(by)
}

fn text_form() -> impl TypedValueParser<Value = Form> {
    let forms = [Form::Table, Form::Csv, Form::Json];
    PossibleValuesParser::new(forms.iter().filter_map(Form::to_possible_value))
        .try_map(|name| Form::from_str(&name, false))
}
