//! `perfkit diff`: which functions' shares changed between two profiles.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::destination::{DestinationArgs, Form};
use super::filter::{FilterArgs, select};
use crate::analysis::{self, Filter, Outcome, Sums, View};
use crate::formats::OutputFile;
use crate::render::DiffGraph;
use crate::render::report::{self, Style};

#[derive(clap::Args)]
pub struct Args {
    /// The earlier profile
    before: PathBuf,

    /// The later profile
    after: PathBuf,

    /// Compare each function with all that it calls, not its own samples alone
    #[arg(long, alias = "children")]
    total: bool,

    #[command(flatten)]
    destination: DestinationArgs,

    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(args.before != *"-" || args.after != *"-", "only one of the two inputs can be stdin");
    let open = |(path, form): (&PathBuf, _)| Ok((OutputFile::create(path)?, form));
    let mut files = args.destination.forms().map(open).collect::<Result<Vec<_>>>()?;
    let filter = args.filter.for_report();
    let (before, after) = (read(&args.before, &filter)?, read(&args.after, &filter)?);
    let runs = [("before: ", &before), ("after: ", &after)];
    let gaps = runs
        .map(|(label, run)| report::gaps(&run.0, &run.1).map(move |gap| format!("{label}{gap}")));
    let gaps = Vec::from_iter(gaps.into_iter().flatten());
    let title = format!("{} → {}", args.before.display(), args.after.display());
    for (file, form) in &mut files {
        let graph = || DiffGraph::new(&before.0.profile, &after.0.profile);
        match form.style(file, 0.0) {
            None if *form == Form::Html => graph().page(file, &title, gaps.clone())?,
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
    }
    files.into_iter().try_for_each(|(file, _)| file.commit().map(drop))?;
    Ok(ExitCode::SUCCESS)
}

fn read(path: &Path, filter: &Filter) -> Result<(Sums, Outcome)> {
    let mut sums = Sums::new(View::Functions.grouping());
    let input = select(&[path], filter, false, &mut |selected| {
        sums.add(&selected);
        Ok(())
    });
    let input = input.with_context(|| format!("cannot compare {}", path.display()))?;
    ensure!(input.kept > 0, "cannot compare {}: none of its samples is selected", path.display());
    Ok((sums, input))
}
