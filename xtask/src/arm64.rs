//! Sets up the arm64 guests of the tests, under `target/tools/arm64`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::arch::ARM64;
use crate::{cargo, tools};

/// A Debian release with its packages, and the kernels that come with it.
pub struct Guest {
    release: &'static str,
    packages: &'static str,
    kernels: &'static str,
}

pub const USUAL: Guest = Guest {
    release: "bookworm",
    packages: "busybox-static gdb libstdc++6 linux-perf musl-dev nodejs openjdk-17-jre-headless php8.2-cli python3 ruby",
    kernels: "6.1",
};
/// Its own libraries sign their return addresses.
pub const NEWER: Guest = Guest {
    release: "trixie",
    packages: "busybox-static gdb libstdc++6 linux-perf musl-dev nodejs openjdk-21-jre-headless openjdk-25-jre-headless php8.4-cli python3 ruby",
    kernels: "5.10 6.12-16k 7.3",
};

pub fn install(root: &Path, Guest { release, packages, kernels }: Guest) -> Result<()> {
    once(root, release, "arm64_guest.sh", &[kernels, release, packages])
}

/// Debian has no kernel with 64 KB pages, so a small one is built from its source.
pub fn build_64k_kernel(root: &Path) -> Result<()> {
    once(root, "64k", "arm64_kernel.sh", &[])
}

/// Leaves a static binary beside the guests.
pub fn provide_perfkit(root: &Path, profile: &str) -> Result<()> {
    let (built, folder) =
        (cargo::build_static_perfkit(root, profile, ARM64)?, tools::folder(root).join("arm64"));
    fs::create_dir_all(&folder)?;
    fs::copy(built, folder.join("perfkit"))?;
    Ok(())
}

/// Runs a script, unless it has run as it is now.
fn once(root: &Path, name: &str, script: &str, arguments: &[&str]) -> Result<()> {
    let (folder, script) = (tools::folder(root).join("arm64"), root.join("xtask/src").join(script));
    let (done, recipe) = (
        folder.join(format!("{name}.done")),
        format!("{arguments:?}\n{}", fs::read_to_string(&script)?),
    );
    if fs::read_to_string(&done).is_ok_and(|built| built == recipe) {
        return Ok(());
    }
    eprintln!("xtask: setting up {name} in {}", folder.display());
    tools::run(Command::new("sh").arg(script).arg(folder).args(arguments))?;
    Ok(fs::write(done, recipe)?)
}
