//! `cargo xtask cluster`: S3 and Trino on this machine, to try a fleet's store on.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::install::{self, Tool, conda, conda_alone, debian};
use crate::{privileges, tools};

/// The programs that `cluster.sh` runs.
pub const TOOLS: &[Tool] = &[
    debian("curl", "curl"),
    debian("ip", "iproute2"),
    conda_alone("java", "openjdk=17"),
    conda_alone("trino-server", "trino-server=434"),
    conda("weed", "seaweedfs"),
];

/// Runs `command`, or else a shell, where the servers can be reached, and nothing else.
pub fn run(root: &Path, command: &[OsString]) -> Result<()> {
    let mut path = Vec::from_iter(std::env::split_paths(&install::provide(root, TOOLS)?));
    for Tool { program, .. } in TOOLS {
        ensure!(path.iter().any(|it| it.join(program).is_file()), "the cluster needs {program}");
    }
    path.insert(0, root.join("target/release"));
    let shell = [std::env::var_os("SHELL").unwrap_or("sh".into())];
    let mut unshare = privileges::as_root("unshare", &[("PATH", std::env::join_paths(path)?)])?;
    unshare.args(["--net", "sh"]).arg(root.join("xtask/src/cluster.sh")).arg("run");
    tools::run(unshare.args(if command.is_empty() { &shell } else { command }))
}
