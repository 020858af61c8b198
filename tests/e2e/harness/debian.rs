//! A stock Debian with systemd, booted under QEMU, and the packages to install there.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Lab, skip};

const TESTS: &str = env!("CARGO_MANIFEST_DIR");
/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(30 * 60);

pub fn xtask() -> Option<PathBuf> {
    let built = || Path::new(TESTS).join("../target/debug/examples/xtask");
    let xtask = std::env::var_os("PERFKIT_XTASK").map_or_else(built, PathBuf::from);
    if xtask.is_file() { Some(xtask) } else { skip("xtask, from `cargo xtask help`") }
}

impl Lab {
    /// Has the packages of the static binary in `in/packages`, and a static `split` in `in/bin`.
    pub fn with_packages(tools: &[&str]) -> Option<Self> {
        let lab = Self::new(&[tools, &["dpkg-deb", "duckdb", "gcc", "mkfs.ext4"]].concat())?;
        let (xtask, binary) = (xtask()?, lab.installed("perfkit-static")?);
        lab.run(&format!("'{}' package --binary '{binary}' --output in/packages", xtask.display()));
        lab.build("split.c", "-static");
        lab.run("mkdir in/bin && mv split in/bin");
        Some(lab)
    }

    /// Runs a script of `tests/guest` that has to succeed. It finds this folder's `in` as `/in`, and
    /// what it leaves in its own folder comes to this one.
    pub fn boot_debian(&self, guest: &str, cpus: u32, arguments: &str, script: &str) -> Option<()> {
        let [qemu, guest] = ["guests", guest].map(|name| self.installed(&format!("{name}/done")));
        let [qemu, guest] = [qemu?, guest?].map(|done| done.trim_end_matches("/done").to_owned());
        self.run(&format!(
            "cd '{TESTS}/guest' && cat common.sh {script} > \"$OLDPWD/in/guest.sh\""
        ));
        let boot =
            format!("sh '{TESTS}/e2e/harness/debian.sh' '{qemu}' '{guest}' {cpus} '{arguments}'");
        self.start(&boot).finish_within(PATIENCE).expect_status(0);
        let ending = self.run("tail -n 40 journal stdout stderr").stdout;
        assert_eq!(self.read("status"), "0\n", "{ending}");
        Some(())
    }
}
