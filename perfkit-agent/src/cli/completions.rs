//! `perfkit completions`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Command;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that will read the script
    shell: clap_complete::Shell,
}

pub fn run(args: Args, mut perfkit: Command) -> Result<ExitCode> {
    // The generator panics when a write fails, as it does on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut perfkit, "perfkit", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
