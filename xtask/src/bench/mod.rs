//! `cargo xtask bench`: perfkit beside its peers, in one run on one machine.
//!
//! A benchmark is a module with a `BENCHMARK`, listed in `ALL`. Targets are ratios against a peer
//! where they can be, since absolute figures say more about the machine than about perfkit.

mod agent;
mod cgroups;
mod convert;
mod cost;
mod fleet;
mod off_cpu;
mod record;
mod runtimes;
mod stacks;
mod stat;
mod table;
mod viewer;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::install::{self, Tool};
use crate::{cargo, privileges, tools};

const ALL: &[Benchmark] = &[
    record::BENCHMARK,
    stacks::BENCHMARK,
    runtimes::BENCHMARK,
    stat::BENCHMARK,
    convert::BENCHMARK,
    viewer::BENCHMARK,
    off_cpu::BENCHMARK,
    fleet::BENCHMARK,
    agent::BENCHMARK,
];

/// Names the binary for the second stage, which runs as root and builds nothing in the workspace.
const PREPARED: &str = "XTASK_BENCH_PERFKIT";

struct Benchmark {
    name: &'static str,
    tools: &'static [Tool],
    run: fn(&Setting) -> Result<()>,
}

/// What a benchmark works with.
struct Setting<'a> {
    root: &'a Path,
    perfkit: &'a Path,
    /// An empty folder, removed afterwards.
    scratch: &'a Path,
}

impl Setting<'_> {
    /// A command that runs in the scratch folder. `arguments` are split at spaces.
    fn command(&self, program: impl AsRef<OsStr>, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.scratch).args(arguments.split_whitespace());
        command
    }

    /// Compiles `tests/programs/NAME.c` to `NAME` in the scratch folder.
    fn compile(&self, name: &str, flags: &str) -> Result<()> {
        let source = self.root.join(format!("tests/programs/{name}.c"));
        tools::run(self.command("gcc", flags).arg(source).args(["-o", name]))
    }
}

/// Runs the benchmarks that are named, or all.
pub fn run(root: &Path, names: &[OsString]) -> Result<()> {
    let chosen = choose(names)?;
    let Some(perfkit) = std::env::var_os(PREPARED).map(PathBuf::from) else {
        let path = install::provide(root, chosen.iter().flat_map(|benchmark| benchmark.tools))?;
        if chosen.iter().any(|benchmark| benchmark.name == viewer::BENCHMARK.name) {
            install::node_modules(root, &path)?;
        }
        if chosen.iter().any(|benchmark| benchmark.name == runtimes::BENCHMARK.name) {
            runtimes::install(root)?;
        }
        let environment =
            [("PATH", path), (PREPARED, cargo::build_perfkit(root, "release")?.into())];
        let mut again = privileges::as_root(std::env::current_exe()?, &environment)?;
        return tools::run(again.arg("bench").args(names));
    };
    let kernel = rustix::system::uname();
    let cpus = std::thread::available_parallelism()?;
    println!("Linux {}, {cpus} CPUs", kernel.release().to_string_lossy());
    for benchmark in chosen {
        println!("\n## {}\n", benchmark.name);
        let scratch = tempfile::tempdir()?;
        (benchmark.run)(&Setting { root, perfkit: &perfkit, scratch: scratch.path() })
            .with_context(|| format!("the {} benchmark failed", benchmark.name))?;
    }
    Ok(())
}

fn choose(names: &[OsString]) -> Result<Vec<&'static Benchmark>> {
    if names.is_empty() {
        return Ok(ALL.iter().collect());
    }
    let find = |name: &OsString| {
        ALL.iter().find(|benchmark| name == benchmark.name).with_context(|| {
            let known: Vec<_> = ALL.iter().map(|benchmark| benchmark.name).collect();
            format!("there is no benchmark {}; choose from {}", name.display(), known.join(", "))
        })
    };
    names.iter().map(find).collect()
}
