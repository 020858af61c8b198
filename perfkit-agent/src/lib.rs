//! All of the `perfkit` binary. It is a library only so that it can be fuzzed, and has no stable interface.
#![doc(hidden)]

mod analysis;
mod binary;
mod capture;
mod cfi;
mod cli;
mod counters;
mod doctor;
mod events;
mod formats;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod net;
mod notice;
mod profile;
mod programs;
mod progress;
mod query;
mod render;
mod runtimes;
mod small_file;
mod stream;
mod symbols;
mod sys;
mod time_budget;
mod usage;

/// Does what the command line says.
pub fn main() -> std::process::ExitCode {
    if symbols::serve_if_worker() {
        return std::process::ExitCode::SUCCESS;
    }
    cli::main()
}
