//! `perfkit convert`: profiles in, profiles out.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::filter::FilterArgs;
use super::input::InputArgs;
use super::output::FormatArgs;
use super::select::select;
use crate::formats::parquet::Needs;
use crate::formats::{Format, Outputs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// Where to write, in the format that the name stands for; - is stdout. May be repeated
    #[arg(short, long, value_name = "FILE", required = true, help_heading = "Output")]
    output: Vec<PathBuf>,

    #[command(flatten)]
    format: FormatArgs,

    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let options = args.format.options(args.input.title());
    let mut outputs = Outputs::create(&args.output, args.format.format, &options)?;
    let filter = args.filter.keeping_idle();
    let is_by_name = |path: &PathBuf| {
        matches!(args.format.format.or(Format::of(path)), Some(Format::Folded | Format::Svg))
    };
    let needs = if args.output.iter().all(is_by_name) { Needs::SUMS } else { Needs::ALL };
    select(&args.input.paths(), &filter, false, needs, &mut |selected| {
        outputs.write(&selected.batch)
    })?;
    outputs.finish()?;
    Ok(ExitCode::SUCCESS)
}
