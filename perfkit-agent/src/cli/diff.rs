//! `perfkit diff`: which functions' shares changed between two profiles.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::destination::{DestinationArgs, Form};
use super::filter::{FilterArgs, bound, label};
use super::trino::EngineArgs;
use crate::analysis::sql::Grain;
use crate::analysis::{self, Bound, Filter, Outcome, Sums, View};
use crate::formats::{OutputFile, write_each};
use crate::query::warn_of_rates;
use crate::render::DiffGraph;
use crate::render::report::{self, Style};
use crate::usage::ensure_usage;

#[derive(clap::Args)]
pub struct Args {
    /// The earlier profile
    before: PathBuf,

    /// The later profile [default: the same, with --before and --after]
    #[arg(required_unless_present_all = ["earlier", "later"])]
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
    ensure_usage!(
        paths.iter().any(|&it| it != Path::new("-")),
        "only one of the two inputs can be stdin"
    );
    let filter = args.filter.for_report();
    let sides = [side(paths[0], &args.earlier, &filter), side(paths[1], &args.later, &filter)];
    let engine = &args.engine;
    if engine.print_sql {
        let print = |at: usize| engine.print(&[paths[at]], |it| Grain::Stack.sql(it, &sides[at].1));
        return print(0).and_then(|_| print(1));
    }
    let open = |(path, form): (&PathBuf, _)| Ok((OutputFile::create(path)?, form));
    let files = args.destination.forms()?.into_iter().map(open).collect::<Result<Vec<_>>>()?;
    let (before, after) = (read(engine, paths[0], &sides[0])?, read(engine, paths[1], &sides[1])?);
    let runs = [("before: ", &before), ("after: ", &after)];
    let gaps = runs
        .map(|(label, run)| report::gaps(&run.0, &run.1).map(move |gap| format!("{label}{gap}")));
    let gaps = Vec::from_iter(gaps.into_iter().flatten());
    let title = format!("{} → {}", sides[0].0, sides[1].0);
    write_each(files, |(mut output, form)| {
        let file = &mut output;
        let graph = || {
            runs.iter().for_each(|(_, run)| warn_of_rates(&run.1, "the table goes by weight"));
            DiffGraph::new(&before.0.profile, &after.0.profile)
        };
        match form.style(file, 0.0) {
            None if form == Form::Html => graph().page(file, &title, gaps.clone())?,
            None => graph().draw(file, &title, gaps.clone())?,
            Some(style) => {
                if let Style::Table { width, .. } = style {
                    for (label, (sums, input)) in runs {
                        writeln!(
                            file,
                            "{}",
                            report::heading(label, sums.count(), sums, input, width)
                        )?;
                    }
                    writeln!(file)?;
                }
                report::changes(
                    file,
                    style,
                    &analysis::changes([&before.0, &after.0], args.total),
                )?;
            }
        }
        output.commit().map(drop)
    })?;
    Ok(ExitCode::SUCCESS)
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
