//! Gets root through `sudo` when, and only when, this process lacks what a step needs.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::process::Command;

use anyhow::{Result, ensure};
use rustix::process::geteuid;
use rustix::thread::{CapabilitySet, capabilities};

use crate::search_path::on_path;

pub fn is_root() -> bool {
    geteuid().is_root()
}

/// Whether a child of this process may load eBPF programs and sample every CPU.
pub fn can_profile() -> bool {
    let has = |set| capabilities(None).is_ok_and(|sets| sets.effective.contains(set));
    is_root() || has(CapabilitySet::SYS_ADMIN) || has(CapabilitySet::BPF | CapabilitySet::PERFMON)
}

/// Whether sudo gives root to this user. On a terminal it may ask for a password.
pub fn can_sudo() -> bool {
    let flags: &[&str] = if std::io::stdin().is_terminal() { &[] } else { &["--non-interactive"] };
    Command::new("sudo").args(flags).arg("true").output().is_ok_and(|run| run.status.success())
}

/// The words that run the program after them as root, with `environment`, which sudo would drop.
/// perfkit then keeps its files root's, since root's perf refuses those of another user.
pub fn sudo(environment: &[(&str, OsString)]) -> Result<Vec<OsString>> {
    let mut words = sudo_for_the_user(environment)?;
    words.splice(2..2, ["-u".into(), "SUDO_UID".into()]);
    Ok(words)
}

/// As [`sudo`], but perfkit gives its files to the user who asked.
pub fn sudo_for_the_user(environment: &[(&str, OsString)]) -> Result<Vec<OsString>> {
    ensure!(on_path("sudo"), "this needs root, and there is no sudo; run it as root");
    let mut words = vec!["sudo".into(), "env".into()];
    for (name, value) in environment {
        words.push([name.as_ref(), value.as_os_str()].join("=".as_ref()));
    }
    Ok(words)
}

/// A command that runs `program` as root, with `environment`.
pub fn as_root(program: impl Into<OsString>, environment: &[(&str, OsString)]) -> Result<Command> {
    let mut words = if is_root() { Vec::new() } else { sudo(environment)? };
    words.push(program.into());
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).envs(environment.iter().cloned()).env_remove("SUDO_UID");
    Ok(command)
}
