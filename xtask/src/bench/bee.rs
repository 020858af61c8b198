//! profile-bee, another eBPF profiler that needs no frame pointers. It takes long to build, so it
//! runs only where it is on PATH.

use anyhow::{Context, Result, ensure};

use super::Setting;
use crate::install;

/// It needs tracefs, which is mounted for it alone.
pub const COMMAND: [&str; 6] = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    r#"mount -t tracefs none /sys/kernel/tracing; exec probee --dwarf true --skip-idle -o bee.folded "$@""#,
    "probee",
];

pub fn is_here() -> bool {
    install::on_path("probee")
}

/// Its cost counts only if it did the work. The file is removed, so that it vouches for one run alone.
pub fn check(setting: &Setting) -> Result<()> {
    let path = setting.scratch.join("bee.folded");
    let stacks = std::fs::read_to_string(&path).context("profile-bee wrote no stacks")?;
    std::fs::remove_file(path)?;
    ensure!(stacks.contains(";_start;"), "profile-bee has no whole stack");
    Ok(())
}
