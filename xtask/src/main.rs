//! The project's chores, run as `cargo xtask TASK`.

mod arch;
mod arm64;
mod bench;
mod cargo;
mod cluster;
mod ebpf;
mod fuzz;
mod install;
mod matrix;
mod offsets;
mod package;
mod privileges;
mod run;
mod search_path;
mod stress;
mod test;
mod tools;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

const USAGE: &str = "\
usage: cargo xtask TASK

  run                Build perfkit and profile this machine for five seconds
  run -- ARGS        Build perfkit and run it with ARGS
  test [FILTER]...   Install what the tests need; check the format, the lints and every test
  matrix [FILTER]... Test on Docker, Podman, Kubernetes and more arm64 guests, and an upgrade
  bench [NAME]...    Measure perfkit beside its peers
  stress [NAME]...   Strain the agent, and check that it accounts for every sample
  fuzz [NAME]...     Fuzz each parser for ten minutes
  package [--arch amd64|arm64] [--binary FILE] [--output DIR]
                     Make a .deb and a tarball, of a static build or of FILE
  cluster [-- CMD]   Start S3 and Trino, and run CMD or a shell beside them
  offsets            Write the offsets in Ruby's and PHP's structures, from their headers
  build-ebpf         Rebuild the checked-in eBPF objects
  clippy-ebpf        Lint the eBPF programs";

fn main() -> ExitCode {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace");
    let mut arguments = std::env::args_os().skip(1).peekable();
    let task = arguments.next().unwrap_or_default();
    arguments.next_if(|first| first == "--");
    let arguments: Vec<OsString> = arguments.collect();
    let done = |()| ExitCode::SUCCESS;
    let outcome = match task.to_str() {
        Some("run") => run::run(root, &arguments),
        Some("test") => test::run(root, &arguments).map(done),
        Some("matrix") => matrix::run(root, &arguments).map(done),
        Some("bench") => bench::run(root, &arguments).map(done),
        Some("stress") => stress::run(root, &arguments).map(done),
        Some("fuzz") => fuzz::run(root, &arguments).map(done),
        Some("package") => package::run(root, &arguments).map(done),
        Some("cluster") => cluster::run(root, &arguments).map(done),
        Some("offsets") => offsets::run(root).map(done),
        Some("build-ebpf") => ebpf::rebuild(root).map(done),
        Some("clippy-ebpf") => ebpf::clippy(root).map(done),
        Some("help" | "--help" | "-h") => {
            println!("{USAGE}");
            Ok(ExitCode::SUCCESS)
        }
        _ => {
            eprintln!("{USAGE}");
            Ok(2.into())
        }
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("xtask: error: {error:#}");
        ExitCode::FAILURE
    })
}
