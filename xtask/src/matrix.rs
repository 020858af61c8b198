//! `cargo xtask matrix`: the platforms that take too long for every change.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::install::{Tool, debian};
use crate::{arm64, install, test, tools};

/// The last release, whose package is upgraded from.
const RELEASED: &str = "4645321";
const ENGINES: [&str; 10] = [
    "apparmor",
    "containerd",
    "containernetworking-plugins",
    "curl",
    "dbus-user-session",
    "docker.io",
    "iptables",
    "podman",
    "runc",
    "uidmap",
];

const TOOLS: [Tool; 8] = [
    debian("bc", "bc"),
    debian("bison", "bison"),
    debian("flex", "flex"),
    debian("make", "make"),
    debian("pahole", "pahole"),
    debian("pkg-config", "pkgconf"),
    debian("ruby", "ruby"),
    // It is a library, and so is asked for each time.
    debian("libelf-dev", "libelf-dev"),
];

/// `filters` choose among the tests.
pub fn run(root: &Path, filters: &[OsString]) -> Result<()> {
    let prepared = test::prepare(root)?;
    // Under the emulator, the tests' own build cannot keep up with the engines.
    test::provide_static(root, "release")?;
    install::debian_guest(root, "containers", &ENGINES)?;
    install::runtime(root, "bin/etcd", "etcd=3.4")?;
    for (part, package) in
        [("kubectl", "client"), ("kubelet", "node"), ("kube-apiserver", "server")]
    {
        install::runtime(root, &format!("bin/{part}"), &format!("kubernetes-{package}=1.34"))?;
    }
    install::provide(root, &TOOLS)?;
    other_runtimes(root)?;
    arm64::install(root, arm64::NEWER)?;
    arm64::build_64k_kernel(root)?;
    package_the_release(root)?;
    prepared.end_to_end(root, &[&["--ignored".into()], filters].concat())
}

fn other_runtimes(root: &Path) -> Result<()> {
    for version in [18, 20, 22, 25, 26] {
        install::with_libraries(root, "bin/node", &format!("nodejs={version}"))?;
    }
    for minor in 18..=25 {
        install::with_libraries(root, "bin/go", &format!("go-nocgo=1.{minor}"))?;
    }
    for package in ["python=3.8", "python=3.10", "python=3.13=*t"] {
        install::runtime(root, "bin/python3", package)?;
    }
    for version in ["2.7", "3.1", "3.2", "3.3", "4.0"] {
        install::with_libraries(root, "bin/ruby", &format!("ruby={version}"))?;
    }
    for version in ["7.4", "8.0", "8.1", "8.5"] {
        install::with_libraries(root, "bin/php", &format!("php={version}"))?;
    }
    for version in [8, 9] {
        install::with_libraries(root, "lib/dotnet", &format!("dotnet-aspnetcore={version}"))?;
    }
    install::runtime(root, "lib/jvm/bin", "openjdk=11")?;
    let folder = tools::folder(root).join("php-8.4-zts");
    if folder.join("bin/php").exists() {
        return Ok(());
    }
    tools::run(Command::new("sh").arg(root.join("xtask/src/php_zts.sh")).arg(folder))
}

fn package_the_release(root: &Path) -> Result<()> {
    let folder = tools::folder(root).join("released");
    if folder.join("package").read_dir().is_ok_and(|files| files.count() > 1) {
        return Ok(());
    }
    std::fs::create_dir_all(&folder)?;
    let script = r#"git archive "$0" | tar -xC "$1"; cd "$1"; "$2" xtask package --output package"#;
    let mut shell = Command::new("sh");
    tools::run(
        shell.args(["-ec", script, RELEASED]).arg(folder).arg(env!("CARGO")).current_dir(root),
    )
}
