//! profile-bee, another eBPF profiler that needs no frame pointers. It takes long to build, so it
//! runs only where it is on PATH.

use anyhow::{Result, ensure};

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

/// Its cost counts only if it did the work.
pub fn check(setting: &Setting) -> Result<()> {
    let stacks = std::fs::read_to_string(setting.scratch.join("bee.folded"))?;
    ensure!(stacks.contains(";_start;"), "profile-bee has no whole stack");
    Ok(())
}
