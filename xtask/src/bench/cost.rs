//! What a child process costs: its CPU time, its peak memory, and the time in its eBPF programs.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs;
use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use wait4::Wait4;

const WATCH_EVERY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// User and system time, with that of the children that it waited for.
    pub cpu: Duration,
    /// Its greatest resident size without eBPF maps, plus the most that those, its programs and its workers held.
    pub peak_bytes: u64,
    /// The time in its eBPF programs, which the kernel charges to whatever they interrupt.
    pub ebpf: Option<Duration>,
}

impl Cost {
    /// Runs `command` to its end. Its stderr is shown only if it fails.
    pub fn of(command: &mut Command) -> Result<Self> {
        Self::watching(command, |_| Ok(()))
    }

    /// As [`Cost::of`], showing `watch` every so often what the process has held so far.
    pub fn watching(
        command: &mut Command,
        mut watch: impl FnMut(&Held) -> Result<()>,
    ) -> Result<Self> {
        // The kernel times eBPF programs only while this descriptor is open.
        let _timing = aya::sys::enable_stats(aya::sys::Stats::RunTime)?;
        let mut errors = tempfile::tempfile()?;
        command.stdin(Stdio::null()).stderr(errors.try_clone()?);
        let mut child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
        let pid = Pid::from_child(&child);
        let mut held = Held::default();
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let (mut watched, mut workers, mut peak, mut mapped) = (Ok(()), 0, None, 0);
        while waitid(WaitId::Pid(pid), peek)?.is_none() {
            held.observe(child.id());
            workers = workers.max(workers_bytes(child.id()));
            let [now] = kibibytes(child.id(), ["VmHWM:"]);
            if now > peak {
                (peak, mapped) = (now, mapped_bytes(child.id()));
            }
            watched = watched.and_then(|()| watch(&held));
            std::thread::sleep(WATCH_EVERY);
        }
        let ended = child.wait4()?;
        if !ended.status.success() {
            let mut text = String::new();
            errors.rewind()?;
            errors.read_to_string(&mut text)?;
            bail!("{command:?} failed: {}\n{text}", ended.status);
        }
        watched?;
        Ok(Self {
            cpu: ended.rusage.utime + ended.rusage.stime,
            peak_bytes: ended.rusage.maxrss.saturating_sub(mapped) + workers + held.peak_bytes,
            ebpf: Some(held.ebpf()).filter(|time| !time.is_zero()),
        })
    }

    /// The cost of this and then `next`.
    pub fn then(self, next: Self) -> Self {
        Self {
            cpu: self.cpu + next.cpu,
            peak_bytes: self.peak_bytes.max(next.peak_bytes),
            ebpf: self.ebpf.into_iter().chain(next.ebpf).reduce(|a, b| a + b),
        }
    }
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.split_once(name)?.1.split_whitespace().next()?.parse().ok()
}

/// Fields of a process's status, from one reading of it.
pub fn kibibytes<const N: usize>(pid: impl Display, names: [&str; N]) -> [Option<u64>; N] {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    names.map(|name| field(&status, name))
}

/// The pages of eBPF maps that are in a process's resident size too. It maps a ring buffer's twice.
fn mapped_bytes(pid: u32) -> u64 {
    let mappings = fs::read_to_string(format!("/proc/{pid}/smaps")).unwrap_or_default();
    1024 * mappings
        .split("anon_inode:bpf-map")
        .skip(1)
        .filter_map(|it| field(it, "Rss:"))
        .sum::<u64>()
}

/// The peak memory of the children that run the process's own executable, less its shared pages.
fn workers_bytes(pid: u32) -> u64 {
    let executable = |pid: &dyn Display| fs::read_link(format!("/proc/{pid}/exe")).ok();
    let private = |child: &str| {
        let [peak, shared] = kibibytes(child, ["VmHWM:", "RssFile:"]);
        peak?.checked_sub(shared?)
    };
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let (children, own) = (String::from_iter(lists), executable(&pid));
    let workers = children.split_whitespace().filter(|child| executable(child) == own);
    1024 * workers.filter_map(private).sum::<u64>()
}

/// What a process has held in the kernel, going by the `fdinfo` of its descriptors.
#[derive(Default)]
pub struct Held {
    pub peak_bytes: u64,
    program_nanoseconds: HashMap<u64, u64>,
}

impl Held {
    pub fn ebpf(&self) -> Duration {
        Duration::from_nanos(self.program_nanoseconds.values().sum())
    }

    pub fn observe(&mut self, pid: u32) {
        // Keyed by id, as several descriptors may stand for one object.
        let mut bytes = HashMap::new();
        let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo"));
        for entry in descriptors.into_iter().flatten().flatten() {
            let text = fs::read_to_string(entry.path()).unwrap_or_default();
            let field = |name| field(&text, name);
            if let Some(size) = field("memlock:") {
                bytes.insert((field("map_id:"), field("prog_id:")), size);
            }
            if let Some((id, time)) = field("prog_id:").zip(field("run_time_ns:")) {
                self.program_nanoseconds.insert(id, time);
            }
        }
        self.peak_bytes = self.peak_bytes.max(bytes.values().sum());
    }
}
