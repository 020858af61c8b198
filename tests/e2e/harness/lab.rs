//! The temporary folder in which a test builds programs and runs command lines.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::{Finished, Process};

const TESTS: &str = env!("CARGO_MANIFEST_DIR");

/// Command lines are `sh` lines. They run in the folder, and `perfkit` is the binary under test.
pub struct Lab(TempDir);

/// Says that this test cannot run here, or fails under CI.
pub fn skip<T>(missing: &str) -> Option<T> {
    assert!(env::var_os("CI").is_none(), "CI must run this test, which needs {missing}");
    let thread = std::thread::current();
    // Unlike `eprintln!`, this is not captured.
    let name = thread.name().unwrap_or("a test");
    let _ = writeln!(std::io::stderr(), "skipping {name}: it needs {missing}");
    None
}

impl Lab {
    /// For a test that needs root and these programs.
    pub fn new(tools: &[&str]) -> Option<Self> {
        if !rustix::process::geteuid().is_root() {
            return skip("root");
        }
        Self::for_any_user(tools)
    }

    pub fn for_any_user(tools: &[&str]) -> Option<Self> {
        let built = || Path::new(TESTS).join("../target/release/perfkit");
        let perfkit = env::var_os("PERFKIT_BIN").map_or_else(built, PathBuf::from);
        let Ok(perfkit) = perfkit.canonicalize() else {
            return skip(&format!("{}, from `cargo build --release`", perfkit.display()));
        };
        let mut lab = Self(TempDir::with_prefix("perfkit-test-").unwrap());
        lab.0.disable_cleanup(env::var_os("PERFKIT_KEEP").is_some());
        fs::create_dir(lab.path("bin")).unwrap();
        symlink(perfkit, lab.path("bin/perfkit")).unwrap();
        let path = lab.search_path();
        let is_missing = |tool| !env::split_paths(&path).any(|folder| folder.join(tool).is_file());
        match tools.iter().find(|tool| is_missing(**tool)) {
            Some(tool) => skip(tool),
            None => Some(lab),
        }
    }

    /// As [`Lab::new`], with a C program of `tests/programs` built.
    pub fn with(program: &str, tools: &[&str]) -> Option<Self> {
        let lab = Self::new(&[tools, &["gcc"]].concat())?;
        lab.build(&format!("{program}.c"), "");
        Some(lab)
    }

    /// Compiles a file of `tests/programs` to its stem, without frame pointers. `flags` come last.
    pub fn build(&self, source: &str, flags: &str) {
        let (name, compiler) = match source.rsplit_once('.') {
            Some((name, "c")) => (name, "gcc -O2 -fomit-frame-pointer -Wall -pthread"),
            Some((name, "cpp")) => (name, "g++ -O2 -fomit-frame-pointer -Wall -pthread"),
            Some((name, "rs")) => (name, "rustc -O --edition 2024"),
            _ => panic!("no compiler for {source}"),
        };
        self.run(&format!("{compiler} \"$PROGRAMS/{source}\" -o {name} {flags}"));
    }

    /// The path of something that `cargo xtask test` installs, since several versions are needed.
    pub fn installed(&self, name: &str) -> Option<String> {
        let path = Path::new(TESTS).join("../target/tools").join(name);
        match path.canonicalize() {
            Ok(_) => Some(path.display().to_string()),
            Err(_) => skip(&format!("{name}, which `cargo xtask test` installs")),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Runs a line that has to succeed.
    pub fn run(&self, line: &str) -> Finished {
        self.attempt(line).expect_status(0)
    }

    pub fn attempt(&self, line: &str) -> Finished {
        Process::start(self.shell(line), line).finish()
    }

    /// Starts one program, with no shell left in between.
    pub fn start(&self, line: &str) -> Process {
        Process::start(self.shell(&format!("exec {line}")), line)
    }

    /// Runs a script in a mount namespace of its own, so that its mounts are seen by nothing else.
    pub fn attempt_with_own_mounts(&self, script: &str) -> Finished {
        self.write("mounts.sh", script);
        self.attempt("unshare --mount --propagation private sh -e mounts.sh")
    }

    /// Runs perfkit as a user who owns the folder and has no privileges.
    pub fn attempt_as_nobody(&self, arguments: &str) -> Finished {
        // The binary itself may lie where only root can reach it.
        self.run("cp bin/perfkit . && chown 65534 . perfkit");
        self.attempt(&format!(
            "setpriv --reuid 65534 --regid 65534 --clear-groups ./perfkit {arguments}"
        ))
    }

    fn shell(&self, line: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(self.path("."));
        command.env("PATH", self.search_path()).env("PROGRAMS", Path::new(TESTS).join("programs"));
        // Neither perf nor perfkit may look for symbols on a server that the test did not start.
        command.env_remove("DEBUGINFOD_URLS").env("PERF_BUILDID_DIR", self.path("build-ids"));
        // Nor may the agent send to a collector of this machine's.
        for (name, _) in env::vars_os().filter(|it| it.0.as_encoded_bytes().starts_with(b"OTEL_")) {
            command.env_remove(name);
        }
        // Each test starts with an empty cache, in a folder that none of them lists.
        command.env("XDG_CACHE_HOME", self.path("bin/caches"));
        // Go keeps its usual one, or each test would build its library and pprof again.
        let usual = env::home_dir().map(|home| home.join(".cache/go-build").into());
        command.envs(env::var_os("GOCACHE").or(usual).map(|folder| ("GOCACHE", folder)));
        // Root's perf refuses the files of the user who ran sudo.
        command.env_remove("SUDO_UID");
        command
    }

    fn search_path(&self) -> OsString {
        // Under sudo, rustup's stand-in for rustc would look for root's toolchains.
        let toolchain = Path::new(env!("CARGO")).parent().unwrap().to_owned();
        let inherited = env::var_os("PATH").unwrap_or_default();
        let folders = [self.path("bin"), toolchain].into_iter().chain(env::split_paths(&inherited));
        env::join_paths(folders.chain(["/usr/sbin".into()])).unwrap()
    }
}
