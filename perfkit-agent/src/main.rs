//! perfkit: a Linux profiler that unwinds and counts stacks in the kernel.

mod binary;
mod cli;
mod events;
mod formats;
mod profile;
mod render;
mod sys;

fn main() -> std::process::ExitCode {
    cli::main()
}
