//! `perfkit man`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Command;

#[derive(clap::Args)]
pub struct Args {
    /// The folder that gets a page for perfkit and one for each subcommand
    folder: PathBuf,
}

pub fn run(args: Args, perfkit: Command) -> Result<ExitCode> {
    clap_mangen::generate_to(perfkit, &args.folder)
        .with_context(|| format!("cannot write manual pages in {}", args.folder.display()))?;
    Ok(ExitCode::SUCCESS)
}
