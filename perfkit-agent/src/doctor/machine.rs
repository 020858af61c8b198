//! The facts that decide what perfkit can do. Where a trial is cheap, it stands in for a rule.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

use super::UsercopyDeadlock;
use crate::events::{EventSpec, cgroup, max_frequency, online_cpus};
use crate::sys::perf_event::{PerfEvent, Who};

/// The kernel gives its initial namespaces these inode numbers.
const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;
const INITIAL_USER_NAMESPACE: u64 = 0xefff_fffd;

pub struct Machine {
    pub capabilities: CapabilitySet,
    pub in_user_namespace: bool,
    pub in_pid_namespace: bool,
    /// Whether `/proc` shows perfkit's own PID namespace.
    pub proc_is_ours: bool,
    /// `None` for a kernel without perf events.
    pub paranoid: Option<i64>,
    /// The outcome of opening these events for a whole CPU.
    pub clock: io::Result<()>,
    pub cycles: io::Result<()>,
    pub max_frequency: u64,
    pub btf: io::Result<()>,
    pub deadlock: Option<UsercopyDeadlock>,
    /// The mode in force, if the kernel tells.
    pub lockdown: Option<String>,
    pub kptr_restrict: Option<i64>,
    /// Whether `/proc/kallsyms` shows addresses, or `None` if it lists nothing.
    pub kernel_addresses: Option<bool>,
    pub cgroup2: Option<PathBuf>,
    /// The KiB of perf buffers that each CPU can have without `CAP_IPC_LOCK`, if that is limited.
    pub lockable_kib: Option<u64>,
    pub max_files: Option<u64>,
    pub cpus: u64,
}

impl Machine {
    pub fn inspect() -> Result<Self> {
        let cpus = online_cpus()?;
        let first_cpu = cpus.first().copied();
        let try_event = |name| {
            let mut attr = EventSpec::parse(name)?.attr;
            attr.set_disabled(1);
            anyhow::Ok(PerfEvent::open(&attr, Who::Anyone, first_cpu).map(drop))
        };
        let cpus = cpus.len().max(1) as u64;
        // Each user has an allowance for each CPU. Past it, buffers count as locked memory.
        let allowance = setting("perf_event_mlock_kb").unwrap_or(0) as u64;
        let lockable = getrlimit(Resource::Memlock).current;
        let own_folder = PathBuf::from(std::process::id().to_string());
        Ok(Self {
            capabilities: capabilities(None).context("cannot read the capabilities")?.effective,
            in_user_namespace: in_namespace("user", INITIAL_USER_NAMESPACE),
            in_pid_namespace: in_namespace("pid", INITIAL_PID_NAMESPACE),
            proc_is_ours: fs::read_link("/proc/self").is_ok_and(|folder| folder == own_folder),
            paranoid: setting("perf_event_paranoid"),
            clock: try_event("cpu-clock")?,
            cycles: try_event("cycles")?,
            max_frequency: max_frequency(),
            btf: File::open("/sys/kernel/btf/vmlinux").map(drop),
            deadlock: UsercopyDeadlock::of_running_kernel(),
            lockdown: lockdown(),
            kptr_restrict: setting("kptr_restrict"),
            kernel_addresses: kernel_addresses(),
            cgroup2: cgroup::unified_root(),
            lockable_kib: lockable.map(|bytes| allowance + bytes / 1024 / cpus),
            max_files: getrlimit(Resource::Nofile).current,
            cpus,
        })
    }
}

fn setting(name: &str) -> Option<i64> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

fn in_namespace(kind: &str, initial: u64) -> bool {
    fs::metadata(format!("/proc/self/ns/{kind}")).is_ok_and(|namespace| namespace.ino() != initial)
}

/// The file lists the modes, with the one in force in brackets.
fn lockdown() -> Option<String> {
    let modes = fs::read_to_string("/sys/kernel/security/lockdown").ok()?;
    Some(modes.split_once('[')?.1.split_once(']')?.0.to_owned())
}

fn kernel_addresses() -> Option<bool> {
    let mut lines =
        BufReader::new(File::open("/proc/kallsyms").ok()?).lines().map_while(Result::ok);
    let function = lines.find(|line| line.contains(" T "))?;
    Some(!function.trim_start_matches('0').starts_with(' '))
}
