//! Builds the eBPF objects, and tells whether the checked-in ones match their sources.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::arch::{self, Architecture};
use crate::tools;

const STAMP: &str = "perfkit.bpf.stamp";
const SOURCES: [&str; 2] = ["perfkit-common", "perfkit-ebpf"];
const TARGET: &str = "bpfel-unknown-none";
const LINKER_VERSION: &str = "0.13.0";
const FLAGS: [&str; 3] = [
    "-Clink-arg=--btf",
    // It has 32-bit arithmetic, and needs Linux 5.1.
    "-Ctarget-cpu=v3",
    // With that expansion, LLVM clears every structure in a loop of single bytes.
    "-Clink-arg=--disable-expand-memcpy-in-order",
];

/// The folder of the objects that `perfkit` embeds.
fn checked_in(root: &Path) -> PathBuf {
    root.join("perfkit-agent/ebpf")
}

pub fn checked_in_object(root: &Path, architecture: Architecture) -> PathBuf {
    checked_in(root).join(format!("perfkit.{}.bpf.o", architecture.name))
}

/// Two builds of the same sources need not be identical, so the stamp is a hash of the sources.
pub fn is_stale(root: &Path) -> Result<bool> {
    let stamped = fs::read_to_string(checked_in(root).join(STAMP)).unwrap_or_default();
    Ok(stamped != stamp(root)?)
}

/// Replaces the checked-in objects and their stamp.
pub fn rebuild(root: &Path) -> Result<()> {
    let stamp = stamp(root)?;
    for architecture in arch::ALL {
        strip(&build(root, architecture)?, &checked_in_object(root, architecture))?;
    }
    Ok(fs::write(checked_in(root).join(STAMP), stamp)?)
}

/// Leaves out DWARF and the source lines of BTF, which are most of an object and slow to load.
fn strip(object: &Path, output: &Path) -> Result<()> {
    /// In a `btf_ext_header`, `line_info_off` and all after it are about lines and CO-RE, which is unused.
    const HEADER_LEN: usize = 4;
    const LINES_OFFSET: usize = 16;
    let objcopy =
        sysroot()?.join("lib/rustlib").join(rustc_detail("host")?).join("bin/rust-objcopy");
    let section = tempfile::NamedTempFile::new()?;
    let with_section = |flag: &str| -> Result<()> {
        let mut command = Command::new(&objcopy);
        command.args(["--strip-debug", "--remove-section=.rel.BTF.ext", flag]);
        tools::run(
            command.arg(format!(".BTF.ext={}", section.path().display())).args([object, output]),
        )
    };
    with_section("--dump-section")?;
    let mut bytes = fs::read(&section)?;
    let [header, lines] = [HEADER_LEN, LINES_OFFSET]
        .map(|at| u32::from_le_bytes(bytes.as_chunks().0[at / 4]) as usize);
    bytes[LINES_OFFSET..header].fill(0);
    fs::write(&section, &bytes[..header + lines])?;
    with_section("--update-section")
}

/// Sets up the toolchain, and returns the path of the object.
pub fn build(root: &Path, architecture: Architecture) -> Result<PathBuf> {
    let mut cargo = cargo(root, "build", architecture)?;
    tools::run(cargo.env("CARGO_TARGET_BPFEL_UNKNOWN_NONE_LINKER", linker(root)?))?;
    Ok(target_folder(root, architecture).join(TARGET).join("ebpf/libperfkit_ebpf.so"))
}

pub fn clippy(root: &Path) -> Result<()> {
    arch::ALL
        .into_iter()
        .try_for_each(|it| tools::run(cargo(root, "clippy", it)?.args(["--", "-D", "warnings"])))
}

fn target_folder(root: &Path, architecture: Architecture) -> PathBuf {
    root.join("target/bpf").join(architecture.name)
}

fn stamp(root: &Path) -> Result<String> {
    let mut files = Vec::new();
    let mut pending: Vec<_> = SOURCES.iter().map(|name| root.join(name)).collect();
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            for entry in fs::read_dir(path)? {
                pending.push(entry?.path());
            }
        } else if path.extension().is_some_and(|end| end == "rs" || end == "toml") {
            files.push(path);
        }
    }
    files.sort();
    let mut hash = Sha256::new();
    for file in files {
        hash.update(file.strip_prefix(root)?.as_os_str().as_encoded_bytes());
        hash.update(Sha256::digest(fs::read(file)?));
    }
    Ok(hex::encode(hash.finalize()) + "\n")
}

/// Cargo, set to build `core` and the programs for eBPF on stable Rust.
fn cargo(root: &Path, subcommand: &str, architecture: Architecture) -> Result<Command> {
    let library = core_source(root)?;
    let cargo_home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or(std::env::home_dir().map(|home| home.join(".cargo")));
    let mut flags = FLAGS.map(String::from).to_vec();
    flags.push(format!("--cfg=bpf_target_arch=\"{}\"", architecture.name));
    // No local path may end up in the checked-in object. The last matching prefix wins.
    let mut prefixes = vec![(root.to_owned(), "perfkit"), (library.clone(), "rust")];
    let registries = cargo_home.and_then(|home| fs::read_dir(home.join("registry/src")).ok());
    prefixes
        .extend(registries.into_iter().flatten().flatten().map(|entry| (entry.path(), "crates")));
    for (prefix, name) in prefixes {
        flags.push(format!("--remap-path-prefix={}={name}", prefix.display()));
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(root)
        .args([subcommand, "--package", "perfkit-ebpf", "--profile", "ebpf", "--target", TARGET])
        .args(["-Zbuild-std=core", "--target-dir"])
        .arg(target_folder(root, architecture))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_INCREMENTAL", "0")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", library)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    Ok(cargo)
}

fn sysroot() -> Result<PathBuf> {
    Ok(tools::output(Command::new("rustc").args(["--print", "sysroot"]))?.into())
}

/// One line of `rustc -vV`.
fn rustc_detail(name: &str) -> Result<String> {
    let details = tools::output(Command::new("rustc").arg("-vV"))?;
    let value = details.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    Ok(value.with_context(|| format!("`rustc -vV` does not give its {name}"))?.to_owned())
}

/// The source of `core`: the toolchain's own, else rustup's, else conda-forge's.
fn core_source(root: &Path) -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let release = rustc_detail("release")?;
    let prefix = tools::folder(root).join(format!("rust-src-{release}"));
    let places = [sysroot()?.join(LIBRARY), prefix.join(LIBRARY)];
    let found = || places.iter().find(|place| place.join("core").is_dir()).cloned();
    if found().is_none() {
        let _ = Command::new("rustup").args(["component", "add", "rust-src"]).output();
    }
    if found().is_none() {
        let mut conda = Command::new("micromamba");
        conda.args(["create", "-qy", "-c", "conda-forge", "--no-deps", "-p"]).arg(prefix);
        let _ = conda.arg(format!("rust-src={release}")).status();
    }
    found().context("the source of `core` is missing; run `rustup component add rust-src`, or install micromamba")
}

/// `bpf-linker` from PATH, else built against rustc's own LLVM.
fn linker(root: &Path) -> Result<PathBuf> {
    if tools::output(Command::new("bpf-linker").arg("--version")).is_ok() {
        return Ok("bpf-linker".into());
    }
    let prefix = tools::folder(root).join(format!("bpf-linker-{}", rustc_detail("release")?));
    let linker = prefix.join("bin/bpf-linker");
    if linker.exists() {
        return Ok(linker);
    }
    let mut libraries = fs::read_dir(sysroot()?.join("lib"))?.flatten();
    let llvm = libraries
        .find(|entry| entry.file_name().to_string_lossy().starts_with("libLLVM.so."))
        .context("this Rust has no shared LLVM; put bpf-linker on PATH")?;
    fs::create_dir_all(prefix.join("lib"))?;
    for name in [llvm.file_name(), "libLLVM.so".into()] {
        let link = prefix.join("lib").join(name);
        let _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(llvm.path(), link)?;
    }
    let version = rustc_detail("LLVM version")?;
    let feature = format!("llvm-{}", version.split('.').next().unwrap_or_default());
    let mut install = Command::new(env!("CARGO"));
    install
        .args(["install", "bpf-linker", "--locked", "--version", LINKER_VERSION])
        .args(["--no-default-features", "--features", &feature, "--root"])
        .arg(&prefix)
        // Its work is done inside LLVM.
        .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")
        .env("CARGO_PROFILE_RELEASE_LTO", "off")
        .env("LLVM_PREFIX", &prefix);
    tools::run(&mut install).context("cannot build bpf-linker; put one on PATH")?;
    Ok(linker)
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    /// The first name of each path that starts at the crate's root.
    fn imports(path: &Path) -> BTreeSet<String> {
        let Ok(source) = fs::read_to_string(path) else {
            return fs::read_dir(path)
                .unwrap()
                .flat_map(|it| imports(&it.unwrap().path()))
                .collect();
        };
        let is_name = |it: char| it.is_alphanumeric() || it == '_';
        let names = source.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
            Some(list) => list.split('}').next().unwrap().split(',').map(str::trim).collect(),
            None => vec![rest],
        });
        names.map(|name| name.chars().take_while(|&it| is_name(it)).collect()).collect()
    }

    #[test]
    fn no_module_of_the_programs_imports_one_that_imports_it() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../perfkit-ebpf/src");
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let mut left: BTreeMap<String, _> = paths
            .map(|path| (path.file_stem().unwrap().to_str().unwrap().into(), imports(&path)))
            .collect();
        assert!(left["take"].contains("deliver"));
        while let Some((lowest, _)) = left
            .iter()
            .find(|&(own, names)| names.iter().all(|it| it == own || !left.contains_key(it)))
        {
            left.remove(&lowest.clone());
        }
        assert!(left.is_empty(), "there is a circle among {:?}", left.keys());
    }
}
