//! `perfkit diff`: which functions' shares changed between two profiles.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::destination::{DestinationArgs, Form};
use super::filter::{FilterArgs, bound, label};
use super::output::WeightArgs;
use super::trino::EngineArgs;
use crate::analysis::sql::Grain;
use crate::analysis::{self, Bound, Filter, Outcome, Sums, View, Weighed};
use crate::formats::{AFTER, BEFORE, OutputFile, write_each};
use crate::notice;
use crate::profile::Weight;
use crate::render::DiffGraph;
use crate::render::report::{self, Style};
use crate::usage::ensure_usage;

const ONE_INPUT: &str = "one input needs both --before and --after, \
    unless it is folded stacks with two columns; or give a second input";

#[derive(clap::Args)]
pub struct Args {
    /// The earlier profile
    before: PathBuf,

    /// The later profile [default: the same, with --before and --after or two columns]
    after: Option<PathBuf>,

    /// The earlier side is only this time range (FROM..TO) or label (K=V). May be repeated
    #[arg(long = "before", value_name = "PART", value_parser = part)]
    earlier: Vec<Part>,

    /// The same for the later side
    #[arg(long = "after", value_name = "PART", value_parser = part)]
    later: Vec<Part>,

    /// Compare each function with all that it calls, not its own samples alone
    #[arg(long, alias = "children")]
    total: bool,

    #[command(flatten)]
    destination: DestinationArgs,

    #[command(flatten)]
    weight: WeightArgs,

    #[command(flatten)]
    filter: FilterArgs,

    #[command(flatten)]
    engine: EngineArgs,
}

/// What narrows one side, as it was typed and as it was understood.
#[derive(Clone)]
struct Part {
    text: String,
    label: Option<(String, String)>,
    from: Option<Bound>,
    to: Option<Bound>,
}

fn part(text: &str) -> Result<Part> {
    if let Ok(label) = label(text) {
        return Ok(Part { text: text.into(), label: Some(label), from: None, to: None });
    }
    let (from, to) = text.split_once("..").context("write FROM..TO, FROM.., ..TO or KEY=VALUE")?;
    let [from, to] = [from, to].map(|it| (!it.is_empty()).then(|| bound(it)).transpose());
    Ok(Part { text: text.into(), label: None, from: from?, to: to? })
}

/// One side's name and filter. Its parts override the filters of both sides.
fn side(path: &Path, parts: &[Part], shared: &Filter) -> (String, Filter) {
    let (mut name, mut filter) = (path.display().to_string(), shared.clone());
    let labels = Vec::from_iter(parts.iter().filter_map(|part| part.label.clone()));
    filter.labels.retain(|(key, _)| labels.iter().all(|own| own.0 != *key));
    filter.labels.extend(labels);
    for part in parts {
        (filter.from, filter.to) = (part.from.or(filter.from), part.to.or(filter.to));
        name = format!("{name} {}", part.text);
    }
    (name, filter)
}

pub fn run(args: Args) -> Result<ExitCode> {
    let paths = [&args.before, args.after.as_ref().unwrap_or(&args.before)];
    let has_parts = !args.earlier.is_empty() || !args.later.is_empty();
    let has_columns = args.after.is_none() && !has_parts && !args.engine.is_trino();
    ensure_usage!(
        args.after.is_some() || has_columns || !(args.earlier.is_empty() || args.later.is_empty()),
        "{ONE_INPUT}"
    );
    ensure_usage!(
        has_columns || paths.iter().any(|&it| it != Path::new("-")),
        "only one of the two inputs can be stdin"
    );
    let filter = args.filter.for_report()?;
    let sides = [side(paths[0], &args.earlier, &filter), side(paths[1], &args.later, &filter)];
    let engine = &args.engine;
    if engine.print_sql {
        let print = |at: usize| engine.print(&[paths[at]], |it| Grain::Stack.sql(it, &sides[at].1));
        return print(0).and_then(|_| print(1));
    }
    let open = |(path, form): (&PathBuf, _)| Ok((OutputFile::create(path)?, form));
    let files = args.destination.forms()?.into_iter().map(open).collect::<Result<Vec<_>>>()?;
    let before = read(engine, paths[0], &sides[0])?;
    let after = if has_columns { None } else { Some(read(engine, paths[1], &sides[1])?) };
    let inputs = [&before, after.as_ref().unwrap_or(&before)];
    let runs = weigh(inputs.map(|it| &it.0), has_columns, args.weight.weight)?;
    let labelled = || ["before: ", "after: "].into_iter().zip(&runs).zip(inputs);
    let gaps = Vec::from_iter(labelled().flat_map(|((label, run), (_, input))| {
        report::gaps(run, input).map(move |gap| format!("{label}{gap}"))
    }));
    let title = format!("{} → {}", sides[0].0, sides[1].0);
    write_each(files, |(mut output, form)| {
        let file = &mut output;
        match form.style(file, 0.0) {
            None if form == Form::Html => DiffGraph::new(&runs).page(file, &title, gaps.clone())?,
            None => DiffGraph::new(&runs).draw(file, &title, gaps.clone())?,
            Some(style) => {
                if let Style::Table { width, .. } = style {
                    for ((label, run), (_, input)) in labelled() {
                        writeln!(file, "{}", report::heading(label, run, input, width))?;
                    }
                    writeln!(file)?;
                }
                report::changes(file, style, &analysis::changes(&runs, args.total))?;
            }
        }
        output.commit().map(drop)
    })?;
    Ok(ExitCode::SUCCESS)
}

/// The later side takes the earlier one's event, if it has that.
fn weigh(sums: [&Sums; 2], has_columns: bool, weight: Weight) -> Result<[Weighed<'_>; 2]> {
    let before = sums[0].census.weighing_of(has_columns.then_some(BEFORE), weight);
    let event = if has_columns { Some(AFTER) } else { before.events.first().map(String::as_str) };
    let after = sums[1].census.weighing_of(event, weight);
    if has_columns {
        ensure_usage!(before.events == [BEFORE] && after.events == [AFTER], "{ONE_INPUT}");
    } else {
        notice::once(before.notices().chain(after.notices()));
        if let ([first, ..], [second, ..]) = (&before.events[..], &after.events[..])
            && first != second
        {
            log::warn!("this compares shares of {first} with shares of {second}");
        }
    }
    Ok(Weighed::pair([Weighed::new(sums[0], before), Weighed::new(sums[1], after)]))
}

fn read(
    engine: &EngineArgs,
    path: &Path,
    (name, filter): &(String, Filter),
) -> Result<(Sums, Outcome)> {
    let mut sums = Sums::new(View::Functions.grouping());
    let input = engine.select(&[path], filter, false, Grain::Stack, &mut |selected| {
        sums.add(&selected);
        Ok(())
    });
    let input = input.with_context(|| format!("cannot compare {name}"))?;
    ensure!(input.kept > 0, "cannot compare {name}: none of its samples is selected");
    Ok((sums, input))
}
