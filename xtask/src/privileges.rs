//! Gets root through `sudo` when, and only when, this process lacks what a step needs.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use rustix::process::{geteuid, getgid, getuid};
use rustix::thread::{CapabilitySet, capabilities};

use crate::{install, tools};

pub fn is_root() -> bool {
    geteuid().is_root()
}

/// Whether a child of this process may load eBPF programs and sample every CPU.
pub fn can_profile() -> bool {
    let has = |set| capabilities(None).is_ok_and(|sets| sets.effective.contains(set));
    is_root() || has(CapabilitySet::SYS_ADMIN) || has(CapabilitySet::BPF | CapabilitySet::PERFMON)
}

/// The words that run the program after them as root, with `environment`, which sudo would drop.
pub fn sudo(environment: &[(&str, OsString)]) -> Result<Vec<OsString>> {
    ensure!(install::on_path("sudo"), "this needs root, and there is no sudo; run it as root");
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
    command.args(&words[1..]).envs(environment.iter().cloned());
    Ok(command)
}

/// Gives the user who asked those of `paths` that are plain files written by root since `start`.
pub fn hand_back(paths: &[PathBuf], start: SystemTime) -> Result<()> {
    let owner = match (std::env::var("SUDO_UID"), std::env::var("SUDO_GID")) {
        _ if !is_root() => format!("{}:{}", getuid().as_raw(), getgid().as_raw()),
        (Ok(user), Ok(group)) => format!("{user}:{group}"),
        _ => return Ok(()),
    };
    let is_ours = |path: &&PathBuf| {
        path.symlink_metadata().is_ok_and(|file| {
            file.is_file() && file.uid() == 0 && file.modified().is_ok_and(|time| time >= start)
        })
    };
    let written: Vec<_> = paths.iter().filter(is_ours).collect();
    if written.is_empty() {
        return Ok(());
    }
    tools::run(as_root("chown", &[])?.args(["-h", "--", &owner]).args(written))
}
