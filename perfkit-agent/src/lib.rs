//! All of the `perfkit` binary. It is a library only so that it can be fuzzed, and has no stable interface.
#![doc(hidden)]

mod agent;
mod analysis;
mod arch;
mod binaries;
mod cli;
mod counters;
mod doctor;
mod events;
mod formats;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod generation;
#[cfg(test)]
mod layers;
mod net;
mod notice;
mod processes;
mod profile;
mod progress;
mod query;
mod render;
mod runtimes;
mod serve;
mod small_file;
mod sources;
mod stacks;
mod store;
mod sys;
mod time_budget;
mod top;
mod usage;

/// Does what the command line says.
pub fn main() -> std::process::ExitCode {
    if binaries::serve_if_child() || sys::event_opener::serve_if_opener() {
        return std::process::ExitCode::SUCCESS;
    }
    let status = cli::main();
    binaries::finish();
    status
}
