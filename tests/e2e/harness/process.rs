//! Processes that a test starts, and what they printed.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use rustix::process::{kill_process, kill_process_group, waitid};
use tempfile::NamedTempFile;

/// Only a hang takes this long. The first `go tool pprof` has to build itself.
const PATIENCE: Duration = Duration::from_secs(300);

pub fn wait_until(what: &str, is_so: impl FnMut() -> bool) {
    wait_within(PATIENCE, what, is_so);
}

fn wait_within(patience: Duration, what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < patience, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The leader of a new process group. Dropping it kills the group.
pub struct Process {
    line: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub(super) fn start(mut command: Command, line: &str) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdin(Stdio::piped()).process_group(0);
        command.stdout(stdout.as_file().try_clone().unwrap());
        command.stderr(stderr.as_file().try_clone().unwrap());
        Self { line: line.to_owned(), child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Its CPU time in user mode, in hundredths of a second.
    pub fn user_ticks(&self) -> u64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.pid())).unwrap();
        stat.rsplit_once(')').unwrap().1.split_whitespace().nth(11).unwrap().parse().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Its children that have this as their `argv[0]`.
    pub fn children(&self, name: &str) -> Vec<Pid> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap().flatten();
        let lists = threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok());
        let is_named = |pid: &&str| {
            let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            line.split('\0').next() == Some(name)
        };
        let all = String::from_iter(lists);
        all.split_whitespace()
            .filter(is_named)
            .filter_map(|pid| Pid::from_raw(pid.parse().ok()?))
            .collect()
    }

    /// Waits for something that this process is to bring about, and fails if it exits first.
    pub fn wait_until(&self, what: &str, mut is_so: impl FnMut() -> bool) {
        wait_until(what, || {
            let (ended, is_so) = (self.status().is_some(), is_so());
            assert!(is_so || !ended, "`{}` ended before {what}: {}", self.line, text(&self.stderr));
            is_so
        });
    }

    /// Waits for the program to report a figure.
    pub fn figure(&self, name: &str) -> f64 {
        self.wait_until(&format!("it reported {name}"), || {
            figure(&text(&self.stdout), name).is_some()
        });
        figure(&text(&self.stdout), name).unwrap()
    }

    /// Closes its stdin, which is a program's cue to go on.
    pub fn cue(&mut self) {
        drop(self.child.stdin.take());
    }

    /// Gives the cue, and waits for it to exit.
    pub fn finish(self) -> Finished {
        self.finish_within(PATIENCE)
    }

    pub fn finish_within(mut self, patience: Duration) -> Finished {
        self.cue();
        wait_within(patience, &format!("`{}` ends", self.line), || self.status().is_some());
        let (stdout, stderr) = (text(&self.stdout), text(&self.stderr));
        Finished { status: self.status().unwrap(), stdout, stderr, process: self }
    }

    /// As a shell gives it. The process is not reaped, so its id cannot pass to another.
    fn status(&self) -> Option<i32> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(Pid::from_child(&self.child)), options).unwrap()?;
        status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}

/// A process that has exited. What it left running lives until this is dropped.
pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    process: Process,
}

impl Finished {
    #[track_caller]
    pub fn expect_status(self, status: i32) -> Self {
        assert_eq!(self.status, status, "`{}` said: {}", self.process.line, self.stderr);
        self
    }

    /// Requires a failure with one message, which has all of these words.
    #[track_caller]
    pub fn expect_error(self, words: &[&str]) {
        self.expect_status(1).expect_message(words);
    }

    /// As [`Self::expect_error`], for flags that are wrong on any machine.
    #[track_caller]
    pub fn expect_wrong_usage(self, words: &[&str]) {
        self.expect_status(2).expect_message(words);
    }

    #[track_caller]
    fn expect_message(self, words: &[&str]) {
        let Self { stderr, process, .. } = self;
        let is_one = stderr.lines().count() == 1 && stderr.starts_with("perfkit: error: ");
        let has_words = words.iter().all(|word| stderr.contains(word));
        assert!(is_one && has_words, "expected {words:?}, but `{}` said: {stderr}", process.line);
    }

    /// A figure that the program reported: see `programs/workload.h`.
    #[track_caller]
    pub fn figure(&self, name: &str) -> f64 {
        figure(&self.stdout, name).unwrap_or_else(|| panic!("no {name} in: {}", self.stdout))
    }

    /// The CPU time that the program measured in a function.
    #[track_caller]
    pub fn seconds_in(&self, function: &str) -> f64 {
        self.figure(function) / 1e9
    }
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

pub fn figure(stdout: &str, name: &str) -> Option<f64> {
    stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

/// Each line of a text, as JSON.
pub fn objects(lines: &str) -> Vec<serde_json::Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
