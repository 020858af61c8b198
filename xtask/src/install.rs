//! Installs the programs that the tests and the benchmarks use, where they are missing.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

pub use crate::search_path::on_path;
use crate::search_path::search_path;
use crate::{privileges, tools};

/// A program, and where to get it.
pub struct Tool {
    pub program: &'static str,
    pub source: Source,
}

pub enum Source {
    /// A Debian package, installed for the whole machine.
    Debian(&'static str),
    /// A conda-forge package, installed under `target/tools`.
    Conda(&'static str),
    /// The same, without the packages that it depends on.
    CondaAlone(&'static str),
    /// A crate and the flags that `cargo install` needs for it, built under `target/tools`.
    Crate(&'static str, &'static str),
}

pub const fn debian(program: &'static str, package: &'static str) -> Tool {
    Tool { program, source: Source::Debian(package) }
}

pub const fn conda(program: &'static str, package: &'static str) -> Tool {
    Tool { program, source: Source::Conda(package) }
}

pub const fn conda_alone(program: &'static str, package: &'static str) -> Tool {
    Tool { program, source: Source::CondaAlone(package) }
}

pub const fn cargo(program: &'static str, name: &'static str, flags: &'static str) -> Tool {
    Tool { program, source: Source::Crate(name, flags) }
}

/// Installs what is missing of `needed`, and returns a PATH that has it all.
///
/// A failure is a warning: whatever needs the program then says that it is missing.
pub fn provide<'a>(root: &Path, needed: impl IntoIterator<Item = &'a Tool>) -> Result<OsString> {
    let mut path = search_path();
    let mut packages = Vec::new();
    for tool in needed.into_iter().filter(|tool| !on_path(tool.program)) {
        let installed = match tool.source {
            Source::Debian(package) => {
                packages.push(package);
                continue;
            }
            Source::Conda(package) => from_conda(root, tool.program, package, &[]),
            Source::CondaAlone(package) => from_conda(root, tool.program, package, &["--no-deps"]),
            Source::Crate(name, flags) => from_crate(root, tool.program, name, flags),
        };
        match installed {
            Ok(folder) => path.push(folder),
            Err(error) => eprintln!("xtask: warning: {} is missing: {error:#}", tool.program),
        }
    }
    if let Err(error) = from_debian(&packages) {
        eprintln!("xtask: warning: cannot install {}: {error:#}", packages.join(", "));
    }
    Ok(env::join_paths(path)?)
}

fn from_debian(packages: &[&str]) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    if !on_path("apt-get") {
        bail!("there is no apt-get; install this distribution's packages for them");
    }
    eprintln!("xtask: installing {}", packages.join(", "));
    let apt = || privileges::as_root("apt-get", &[("DEBIAN_FRONTEND", "noninteractive".into())]);
    // One broken source fails the update, though the others may have all that is needed.
    apt()?.args(["update", "-qq"]).status()?;
    // One by one, so that a name that this distribution lacks does not hold back the rest.
    let mut outcome = Ok(());
    for package in packages {
        let install = ["install", "-qqy", "--no-install-recommends", "--no-remove", package];
        outcome = outcome.and(tools::run(apt()?.args(install)));
    }
    outcome
}

/// Returns the folder that holds `program`.
fn from_conda(root: &Path, program: &str, package: &str, flags: &[&str]) -> Result<PathBuf> {
    let prefix = conda_prefix(root, &format!("bin/{program}"), package, flags);
    Ok(prefix.context("put it on PATH, or install micromamba")?.join("bin"))
}

/// Installs a runtime under `target/tools`, whatever PATH has, and returns the path of its `part`.
pub fn runtime(root: &Path, part: &str, package: &str) -> Result<PathBuf> {
    let prefix = conda_prefix(root, part, package, &["--no-deps"]);
    Ok(prefix.with_context(|| format!("cannot install {package}"))?.join(part))
}

/// The same, for one that needs the packages that it depends on.
pub fn with_libraries(root: &Path, part: &str, package: &str) -> Result<PathBuf> {
    let prefix = conda_prefix(root, part, package, &[]);
    Ok(prefix.with_context(|| format!("cannot install {package}"))?.join(part))
}

/// Installs a package, unless its `part` is there.
fn conda_prefix(root: &Path, part: &str, package: &str, flags: &[&str]) -> Result<PathBuf> {
    let prefix = tools::folder(root).join(package.replace("=*", "").replace('=', "-"));
    if !prefix.join(part).exists() {
        eprintln!("xtask: installing {package} into {}", prefix.display());
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "-qy", "-c", "conda-forge", "-p"]).arg(&prefix).arg(package);
        tools::run(micromamba.args(flags))?;
    }
    Ok(prefix)
}

/// Returns the folder that holds `program`.
fn from_crate(root: &Path, program: &str, name: &str, flags: &str) -> Result<PathBuf> {
    let prefix = tools::folder(root).join(name);
    let folder = prefix.join("bin");
    if !folder.join(program).exists() {
        let mut cargo = Command::new("cargo");
        cargo.args(["install", "--locked", name, "--bin", program]).args(flags.split_whitespace());
        tools::run(cargo.arg("--root").arg(&prefix))?;
    }
    Ok(folder)
}

/// Unpacks QEMU and the kernels that the tests boot.
pub fn guests(root: &Path) -> Result<()> {
    let folder = tools::folder(root).join("guests");
    if folder.join("done").exists() {
        return Ok(());
    }
    eprintln!("xtask: unpacking QEMU and kernels into {}", folder.display());
    tools::run(Command::new("sh").arg(root.join("xtask/src/guests.sh")).arg(folder))
}

/// Installs Debian with these packages onto a disk, for a guest of this name.
pub fn debian_guest(root: &Path, name: &str, packages: &[&str]) -> Result<()> {
    let (folder, script) = (tools::folder(root).join(name), root.join("xtask/src/debian_guest.sh"));
    let recipe = format!("{packages:?}\n{}", std::fs::read_to_string(&script)?);
    if std::fs::read_to_string(folder.join("done")).is_ok_and(|built| built == recipe) {
        return Ok(());
    }
    eprintln!("xtask: installing a Debian guest into {}", folder.display());
    std::fs::create_dir_all(&folder)?;
    let mut install = privileges::as_root("unshare", &[])?;
    // The packages' scripts see none of this machine's processes.
    install.args(["--mount-proc", "--pid", "--kill-child", "--uts", "--ipc", "sh"]);
    tools::run(install.arg(script).arg(&folder).arg(packages.join(",")))?;
    Ok(std::fs::write(folder.join("done"), recipe)?)
}

/// Builds the OpenTelemetry Collector of `tests/collector`.
pub fn collector(root: &Path, path: &std::ffi::OsStr) -> Result<()> {
    let mut go = Command::new("go");
    // Without optimisation it builds sooner.
    go.args([
        "build",
        "-buildvcs=false",
        "-gcflags=all=-N -l -dwarf=false",
        "-ldflags=-s -w",
        "-o",
    ]);
    go.arg(tools::folder(root).join("otelcol")).current_dir(root.join("tests/collector"));
    tools::run(go.env("PATH", path).env("CGO_ENABLED", "0").env("GOWORK", "off"))
}

/// Installs what `package-lock.json` lists: the scripts' linters, and the browser's driver.
pub fn node_modules(root: &Path, path: &std::ffi::OsStr) -> Result<()> {
    let arguments = ["ci", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"];
    tools::run(Command::new("npm").args(arguments).current_dir(root).env("PATH", path))
}

/// Installs the PyPI packages of `tests/python/requirements.txt` into a virtual environment, and
/// returns the folder with its `python` and its programs.
pub fn python_packages(root: &Path) -> Result<PathBuf> {
    let prefix = tools::folder(root).join("python");
    let folder = prefix.join("bin");
    let create = || tools::run(Command::new("python3").args(["-m", "venv"]).arg(&prefix));
    if !folder.join("pip").exists() && create().is_err() {
        // Debian packages this part of Python separately.
        from_debian(&["python3-venv"]).and_then(|()| create())?;
    }
    let mut pip = Command::new(folder.join("pip"));
    pip.args(["install", "--quiet", "--disable-pip-version-check", "--requirement"]);
    tools::run(pip.arg(root.join("tests/python/requirements.txt")))?;
    Ok(folder)
}
