//! `perfkit convert`: profiles in, profiles out.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::filter::{FilterArgs, select};
use super::input::InputArgs;
use super::output::FormatArgs;
use crate::formats::Outputs;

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
    select(&args.input.paths(), &filter, false, &mut |selected| outputs.write(&selected.batch))?;
    outputs.finish()?;
    Ok(ExitCode::SUCCESS)
}
