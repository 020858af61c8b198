//! `cargo xtask run`: build perfkit, then profile this machine or pass the arguments on.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use crate::{cargo, privileges};

/// The subcommands that load eBPF programs if they may.
const PRIVILEGED: [&str; 3] = ["record", "top", "agent"];
const TOP_FUNCTIONS: usize = 15;
/// Below this share of busy samples, the machine is called idle.
const IDLE_BELOW: f64 = 0.05;

/// `PERFKIT_BIN` names a binary to run in place of a fresh build, as it does for the tests.
pub fn run(root: &Path, arguments: &[OsString]) -> Result<ExitCode> {
    let built = std::env::var_os("PERFKIT_BIN").map(PathBuf::from);
    let perfkit = built.map_or_else(|| cargo::build_perfkit(root, "release"), Ok)?;
    if !arguments.is_empty() {
        let with_sudo =
            needs_privileges(arguments) && !privileges::can_profile() && privileges::can_sudo();
        return Ok(launch(&perfkit, arguments, with_sudo)?.into());
    }
    let scratch = tempfile::tempdir()?;
    let folded = scratch.path().join("perf.folded");
    let is_whole = privileges::can_profile() || privileges::can_sudo();
    let target =
        if is_whole { "-a --idle".into() } else { format!("-p {}", own_processes().join(",")) };
    let record = format!("record {target} --duration 5 -o perf.data -o perf.svg -o perf.html -o");
    let mut arguments: Vec<_> = record.split(' ').map(OsString::from).collect();
    arguments.push(folded.clone().into());
    let what =
        if is_whole { "this machine" } else { "your own processes, since root cannot be had," };
    eprintln!("xtask: profiling {what} for five seconds");
    let status = launch(&perfkit, &arguments, is_whole && !privileges::can_profile())?;
    if status == 0 {
        print!("{}", summarize(&String::from_utf8_lossy(&std::fs::read(folded)?), is_whole));
        println!(
            "\nOpen perf.html in a browser. The flame graph alone is perf.svg, the samples perf.data."
        );
    }
    Ok(status.into())
}

/// The oldest of each family of processes that this user may sample. perfkit finds the descendants.
fn own_processes() -> Vec<String> {
    let parent = |pid: &str| {
        // This takes the right to trace a process, as sampling it does.
        std::fs::read_link(format!("/proc/{pid}/exe")).ok()?;
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| Some(line.strip_prefix("PPid:")?.trim().to_owned()))
    };
    let names = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = names.filter_map(|entry| entry.file_name().into_string().ok());
    let pids = pids.filter(|name| name.parse::<u32>().is_ok());
    pids.filter(|pid| parent(pid).is_some_and(|it| parent(&it).is_none())).collect()
}

/// Runs perfkit, and leaves its files to the user. Returns its exit status.
fn launch(perfkit: &Path, arguments: &[OsString], with_sudo: bool) -> Result<u8> {
    let mut command = if with_sudo {
        eprintln!("xtask: loading eBPF programs needs root, so perfkit runs under sudo");
        let path = std::env::var_os("PATH").unwrap_or_default();
        let words = privileges::sudo_for_the_user(&[("PATH", path)])?;
        let mut sudo = Command::new(&words[0]);
        sudo.args(&words[1..]).arg(perfkit);
        sudo
    } else {
        Command::new(perfkit)
    };
    // Ctrl-C reaches perfkit too, which then finishes its files.
    signal_hook::flag::register(signal_hook::consts::SIGINT, Default::default())?;
    let status = command.args(arguments).status().context("cannot run perfkit")?;
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

fn needs_privileges(arguments: &[OsString]) -> bool {
    let mut words = arguments.iter().skip_while(|word| word.as_bytes().starts_with(b"-"));
    words.next().is_some_and(|subcommand| PRIVILEGED.iter().any(|name| subcommand == name))
        && words.next().is_none_or(|flag| flag != "--help" && flag != "-h")
}

/// The functions that most samples of a folded profile ended in.
fn summarize(folded: &str, is_whole_machine: bool) -> String {
    let rows = folded.lines().filter_map(|line| {
        let (stack, count) = line.rsplit_once(' ')?;
        let (comm, leaf) = (stack.split(';').next()?, stack.rsplit(';').next()?);
        Some((comm, leaf, count.parse::<u64>().ok()?))
    });
    let is_idle = |comm: &str| comm == "swapper" || comm.starts_with("swapper/");
    let total: u64 = rows.clone().map(|row| row.2).sum();
    let busy: u64 = rows.clone().filter(|row| !is_idle(row.0)).map(|row| row.2).sum();
    let busy_share = busy as f64 / total.max(1) as f64;
    let idle = busy_share < IDLE_BELOW;

    let mut counts = HashMap::<_, u64>::new();
    for (comm, leaf, count) in rows.filter(|row| idle || !is_idle(row.0)) {
        *counts.entry((if is_idle(comm) { "swapper" } else { comm }, leaf)).or_default() += count;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(key, count)| (std::cmp::Reverse(count), key));

    let busy_note = format!("; the CPUs were {:.1}% busy", 100.0 * busy_share);
    let mut text =
        format!("\n{total} samples{}.\n", if is_whole_machine { &*busy_note } else { "" });
    if idle {
        text += match is_whole_machine {
            true => "The machine was idle, so this is mostly the kernel waiting for work.\n",
            false => "Your processes were idle.\n",
        };
        text += "To profile a program: cargo xtask run -- record -o perf.html -- COMMAND\n";
    }
    text += &format!("\n{:>7} {:>8}  {:<16} function\n", "share", "samples", "thread");
    for ((comm, leaf), count) in counts.into_iter().take(TOP_FUNCTIONS) {
        let share = 100.0 * count as f64 / if idle { total } else { busy } as f64;
        let row = format!("{share:>6.1}% {count:>8}  {comm:<16} {leaf}");
        text.extend(row.chars().filter(|c| !c.is_control()).take(120).chain(['\n']));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(OsString::from).collect()
    }

    #[test]
    fn an_idle_machine_is_called_idle_and_still_shows_functions() {
        let text = summarize("swapper/0;do_idle;halt 500\nswapper/1;halt 490\nsh;main 10\n", true);
        assert!(text.contains("was idle") && text.contains("99.0%      990"), "{text}");
    }

    #[test]
    fn a_busy_machine_shows_only_its_work() {
        let text =
            summarize("swapper;halt 600\nmy app;a;hot 100\nmy app;b;hot 200\nsh;main 100\n", true);
        assert!(!text.contains("idle") && !text.contains("halt"), "{text}");
        assert!(text.contains("75.0%      300  my app           hot"), "{text}");
    }

    #[test]
    fn only_measuring_asks_for_root() {
        assert!(needs_privileges(&words("-v record ls --help")));
        assert!(!needs_privileges(&words("record --help")));
        assert!(!needs_privileges(&words("list")));
    }
}
