//! perfkit: a Linux profiler that unwinds and counts stacks in the kernel.

mod analysis;
mod binary;
mod capture;
mod cfi;
mod cli;
mod counters;
mod doctor;
mod events;
mod formats;
mod net;
mod profile;
mod programs;
mod render;
mod runtimes;
mod stream;
mod symbols;
mod sys;

fn main() -> std::process::ExitCode {
    if symbols::serve_if_worker() {
        return std::process::ExitCode::SUCCESS;
    }
    cli::main()
}
