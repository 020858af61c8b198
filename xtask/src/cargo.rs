//! Calls Cargo on the workspace.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::arch::{self, Architecture};
use crate::{ebpf, tools};

/// The Cargo that built this program, with `arguments`.
pub fn command(root: &Path, arguments: &[&str]) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root).args(arguments);
    // `cargo run` sets these for xtask. Build scripts that watch them would run again at each
    // change between `cargo build` and `cargo xtask`.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

/// Builds `perfkit`, and first its eBPF object if that is stale. Returns the binary's path.
pub fn build_perfkit(root: &Path, profile: &str) -> Result<PathBuf> {
    build(root, &mut command(root, &["build"]), profile, &[])
}

/// As [`build_perfkit`], with the C library linked in. Only the last crate needs to know, so all
/// others are shared with the ordinary build.
pub fn build_static_perfkit(
    root: &Path,
    profile: &str,
    architecture: Architecture,
) -> Result<PathBuf> {
    let mut cargo = command(root, &["rustc"]);
    if architecture != arch::NATIVE {
        architecture.cross(root, &mut cargo)?;
    }
    build(root, &mut cargo, profile, &["--locked", "--", "-Ctarget-feature=+crt-static"])
}

fn build(root: &Path, cargo: &mut Command, profile: &str, flags: &[&str]) -> Result<PathBuf> {
    if ebpf::is_stale(root)? {
        eprintln!("xtask: the eBPF sources have changed; rebuilding their objects");
        ebpf::rebuild(root)?;
    }
    cargo.args(["--profile", profile, "--package", "perfkit-agent", "--bin", "perfkit"]);
    // Cargo is asked where the binary is, since the user's settings may move the target folder.
    cargo.arg("--message-format=json-render-diagnostics").args(flags).stderr(Stdio::inherit());
    let executable = |line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    };
    tools::output(cargo)?.lines().rev().find_map(executable).context("Cargo built no binary")
}
