//! The architectures that perfkit is built for, and how to build for another than this machine's.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::install::{self, Tool, debian};
use crate::tools;

/// The oldest Rust that perfkit supports, which conda-forge has for every target.
const RUST: &str = concat!("rust=", env!("CARGO_PKG_RUST_VERSION"), ".0");

#[derive(Clone, Copy, PartialEq)]
pub struct Architecture {
    /// As Rust and `uname` spell it.
    pub name: &'static str,
    /// As Debian, Go and Kubernetes do.
    pub debian: &'static str,
    /// An ELF file's `e_machine`.
    machine: u16,
    /// The C compiler for it, and the package that has it.
    compiler: (&'static str, &'static str),
}

const AMD64: Architecture = Architecture {
    name: "x86_64",
    debian: "amd64",
    machine: 62,
    compiler: ("x86_64-linux-gnu-gcc", "g++-x86-64-linux-gnu"),
};
pub const ARM64: Architecture = Architecture {
    name: "aarch64",
    debian: "arm64",
    machine: 183,
    compiler: ("aarch64-linux-gnu-gcc", "g++-aarch64-linux-gnu"),
};
pub const ALL: [Architecture; 2] = [AMD64, ARM64];
pub const NATIVE: Architecture = if cfg!(target_arch = "aarch64") { ARM64 } else { AMD64 };

impl Architecture {
    pub fn named(name: &str) -> Result<Self> {
        let found = ALL.into_iter().find(|it| name == it.name || name == it.debian);
        found.with_context(|| {
            format!("--arch takes {}, not {name}", ALL.map(|it| it.debian).join(" or "))
        })
    }

    pub fn runs(self, program: &[u8]) -> bool {
        program.starts_with(b"\x7fELF") && program.get(18..20) == Some(&self.machine.to_le_bytes())
    }

    fn triple(self) -> String {
        format!("{}-unknown-linux-gnu", self.name)
    }

    pub const fn compiler(self) -> Tool {
        debian(self.compiler.0, self.compiler.1)
    }

    /// Sets a Cargo command to build for it, with a toolchain that is installed if need be.
    pub fn cross(self, root: &Path, cargo: &mut Command) -> Result<()> {
        let compiler = self.compiler();
        install::provide(root, [&compiler])?;
        let linker = format!("--config=target.{}.linker='{}'", self.triple(), compiler.program);
        cargo.args(["--target", &self.triple(), &linker]);
        cargo.arg("--target-dir").arg(root.join("target/cross")).env("RUSTC", self.rustc(root)?);
        Ok(())
    }

    /// One that has the standard library for it: the toolchain's own, else conda-forge's.
    fn rustc(self, root: &Path) -> Result<PathBuf> {
        let sysroot =
            PathBuf::from(tools::output(Command::new("rustc").args(["--print", "sysroot"]))?);
        let library = format!("lib/rustlib/{}", self.triple());
        if sysroot.join(&library).exists() {
            return Ok(sysroot.join("bin/rustc"));
        }
        let prefix = tools::folder(root).join(format!("rust-{}", self.name));
        if !prefix.join(library).exists() {
            let mut conda = Command::new("micromamba");
            conda.args(["create", "-qy", "-c", "conda-forge", "-p"]).arg(&prefix);
            tools::run(conda.args([RUST, &format!("rust-std-{}", self.triple())])).with_context(
                || format!("run `rustup target add {}`, or install micromamba", self.triple()),
            )?;
        }
        Ok(prefix.join("bin/rustc"))
    }
}
