//! The facts that decide what perfkit can do. Where a trial is cheap, it stands in for a rule.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

use super::UsercopyDeadlock;
use crate::events::{EventSpec, cgroup, max_frequency, online_cpus};
use crate::processes::{ApiServer, Containers};
use crate::sys::perf_event::{PerfEvent, Who};

/// The kernel gives its initial namespaces these inode numbers.
const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;
const INITIAL_USER_NAMESPACE: u64 = 0xefff_fffd;

const CONTAINERS_TRIED: usize = 16;

#[derive(Clone, Copy, Default)]
pub struct ContainerNames {
    pub tried: usize,
    pub named: usize,
}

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
    pub has_cgroup1: bool,
    /// Whether the processes of the host are in cgroups that perfkit cannot see.
    pub cgroups_are_hidden: bool,
    pub openat2: io::Result<()>,
    /// Of a few that are running.
    pub containers: ContainerNames,
    /// In a pod that has a token, whether it may get pods.
    pub api_server: Option<Result<()>>,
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
            has_cgroup1: cgroups_of("self").lines().any(|line| !line.starts_with("0::")),
            cgroups_are_hidden: cgroups_are_hidden(),
            openat2: openat2(
                CWD,
                "/",
                OFlags::PATH | OFlags::CLOEXEC,
                Mode::empty(),
                ResolveFlags::empty(),
            )
            .map(drop)
            .map_err(io::Error::from),
            containers: container_names()?,
            api_server: ApiServer::of_this_pod(&[]).ok().map(|server| server.check()),
            lockable_kib: lockable.map(|bytes| allowance + bytes / 1024 / cpus),
            max_files: getrlimit(Resource::Nofile).current,
            cpus,
        })
    }
}

fn setting(name: &str) -> Option<i64> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

fn cgroups_of(pid: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default()
}

/// A cgroup namespace shows the others above its root, but a mount from the host still has them.
fn cgroups_are_hidden() -> bool {
    let is_below_the_root = |mount: PathBuf| mount.join("cgroup.type").exists();
    cgroups_of("1").contains("0::/..") && cgroup::unified_root().is_some_and(is_below_the_root)
}

fn container_names() -> Result<ContainerNames> {
    let (containers, mut named_by_id) = (Containers::start(None)?, BTreeMap::new());
    for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let lines = cgroups_of(&process.file_name().to_string_lossy());
        for path in lines.lines().filter_map(|line| line.splitn(3, ':').nth(2)) {
            let labels = BTreeMap::from_iter(containers.labels(path, Duration::ZERO));
            let is_named = labels.contains_key("container") || labels.contains_key("pod");
            named_by_id.extend(labels.get("container_id").map(|id| (id.clone(), is_named)));
        }
        if named_by_id.len() >= CONTAINERS_TRIED {
            break;
        }
    }
    let named = named_by_id.values().filter(|is_named| **is_named).count();
    Ok(ContainerNames { tried: named_by_id.len(), named })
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
