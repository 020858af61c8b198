//! Judges the facts about a machine, one topic a function.

use std::io::ErrorKind;

use rustix::thread::CapabilitySet as Caps;

use super::{Finding, Machine, Status, UsercopyDeadlock};

const DEFAULT_FREQUENCY: u64 = 999;
/// The full size of the buffer that reports new processes. With less, a smaller one is used.
const WANTED_BUFFER_KIB: u64 = 260;
/// For the binaries that are held open, beside two events for each CPU.
const WANTED_FILES: u64 = 2048;

/// A status, the fact behind it, and the remedy.
struct Verdict(Status, String, String);

fn ok(fact: impl Into<String>) -> Verdict {
    Verdict(Status::Ok, fact.into(), String::new())
}

fn limited(fact: impl Into<String>, remedy: impl Into<String>) -> Verdict {
    Verdict(Status::Limited, fact.into(), remedy.into())
}

fn failed(fact: impl Into<String>, remedy: impl Into<String>) -> Verdict {
    Verdict(Status::Failed, fact.into(), remedy.into())
}

/// `load` sets up a real recording. It is tried only if nothing simpler is known to stop one.
pub fn examine(machine: &Machine, load: impl FnOnce() -> anyhow::Result<()>) -> Vec<Finding> {
    let mut verdicts = vec![
        ("privileges", privileges(machine)),
        ("perf events", perf_events(machine)),
        ("kernel types", kernel_types(machine)),
        ("kernel bugs", kernel_bugs(machine)),
        ("lockdown", lockdown(machine)),
        ("PID namespace", pid_namespace(machine)),
        ("binaries", binaries(machine)),
        ("confined paths", confined_paths(machine)),
        ("kernel names", kernel_names(machine)),
        ("hardware counters", hardware_counters(machine)),
        ("sample rate", sample_rate(machine)),
        ("cgroups", cgroups(machine)),
        ("containers", containers(machine)),
        ("locked memory", locked_memory(machine)),
        ("open files", open_files(machine)),
    ];
    verdicts.extend(machine.api_server.as_ref().map(|outcome| ("pod labels", pod_labels(outcome))));
    if verdicts.iter().all(|(_, verdict)| verdict.0 != Status::Failed) {
        // The error has its own remedy.
        let refused = |error| failed(format!("{error:#}"), "");
        verdicts
            .push(("eBPF programs", load().map_or_else(refused, |()| ok("loaded and attached"))));
    }
    let finding = |(topic, Verdict(status, fact, remedy))| Finding { topic, status, fact, remedy };
    verdicts.into_iter().map(finding).collect()
}

/// The first capability of each set of alternatives of which none is held.
fn lacking(machine: &Machine, wanted: &[(&'static str, Caps)]) -> Option<String> {
    let lacking = wanted.iter().filter(|(_, any)| !machine.capabilities.intersects(*any));
    let names: Vec<_> = lacking.map(|&(name, _)| name).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

fn grant(names: &str) -> String {
    format!("use sudo, or grant {names} (--cap-add in Docker, AmbientCapabilities= in systemd)")
}

fn privileges(machine: &Machine) -> Verdict {
    if machine.in_user_namespace {
        return failed(
            "perfkit is in a user namespace, whose capabilities do not count for eBPF",
            "run it as the host's root, not in a rootless container (--userns=host in Docker)",
        );
    }
    let wanted = [
        ("CAP_BPF", Caps::BPF | Caps::SYS_ADMIN),
        ("CAP_PERFMON", Caps::PERFMON | Caps::SYS_ADMIN),
    ];
    match lacking(machine, &wanted) {
        Some(names) => failed(format!("cannot load eBPF programs without {names}"), grant(&names)),
        None => ok("this user may load eBPF programs"),
    }
}

fn perf_events(machine: &Machine) -> Verdict {
    let level = machine.paranoid.map_or("unknown".into(), |level| level.to_string());
    let level = format!("(perf_event_paranoid is {level})");
    let Err(error) = &machine.clock else { return ok(format!("every CPU can be sampled {level}")) };
    let holds = |any| machine.capabilities.intersects(any) && !machine.in_user_namespace;
    let remedy = match machine.paranoid {
        None if machine.proc_is_ours => "boot a kernel with CONFIG_PERF_EVENTS".into(),
        _ if !holds(Caps::PERFMON | Caps::SYS_ADMIN) => grant("CAP_PERFMON"),
        // Debian's and Ubuntu's kernels add levels that CAP_PERFMON does not pass.
        Some(3..) if !holds(Caps::SYS_ADMIN) => {
            "grant CAP_SYS_ADMIN, or run `sysctl kernel.perf_event_paranoid=2`".into()
        }
        _ => "allow perf_event_open in the seccomp, SELinux or AppArmor policy".into(),
    };
    failed(format!("cannot open cpu-clock: {error} {level}"), remedy)
}

fn kernel_types(machine: &Machine) -> Verdict {
    match &machine.btf {
        Ok(()) => ok("the kernel describes its structures in BTF"),
        Err(error) => failed(
            format!("cannot read /sys/kernel/btf/vmlinux: {error}"),
            "mount /sys, or boot a kernel with CONFIG_DEBUG_INFO_BTF, as distributions ship",
        ),
    }
}

fn kernel_bugs(machine: &Machine) -> Verdict {
    match machine.deadlock {
        Some(deadlock) => failed(deadlock.to_string(), UsercopyDeadlock::REMEDY),
        None => ok("none is known that makes sampling unsafe"),
    }
}

fn lockdown(machine: &Machine) -> Verdict {
    match machine.lockdown.as_deref() {
        Some("confidentiality") => failed(
            "confidentiality mode forbids eBPF programs to read kernel memory",
            "boot with lockdown=integrity",
        ),
        Some("none") => ok("off"),
        Some(mode) => ok(format!("{mode} mode allows profiling")),
        None => ok("none is reported"),
    }
}

fn pid_namespace(machine: &Machine) -> Verdict {
    if !machine.proc_is_ours {
        failed(
            "/proc is missing or belongs to another PID namespace",
            "mount one of perfkit's own, as `unshare --mount-proc` does",
        )
    } else if machine.in_pid_namespace {
        limited(
            "perfkit is in a PID namespace, and cannot profile the processes outside it",
            "share the host's (--pid=host in Docker, hostPID: true in Kubernetes)",
        )
    } else {
        ok("every process is visible")
    }
}

fn binaries(machine: &Machine) -> Verdict {
    let others = [
        ("CAP_SYS_PTRACE", Caps::SYS_PTRACE),
        ("CAP_DAC_READ_SEARCH", Caps::DAC_READ_SEARCH | Caps::DAC_OVERRIDE),
    ];
    // This one lets the links in /proc/PID/map_files be followed.
    let deleted = ("CAP_CHECKPOINT_RESTORE", Caps::CHECKPOINT_RESTORE | Caps::SYS_ADMIN);
    let Some(names) = lacking(machine, &[others[0], others[1], deleted]) else {
        return ok("those of all users and containers can be read, even once deleted");
    };
    let which = match lacking(machine, &others) {
        Some(_) => "other users' processes",
        None => "programs that were deleted or replaced",
    };
    limited(format!("the stacks of {which} may be truncated and unnamed"), grant(&names))
}

fn confined_paths(machine: &Machine) -> Verdict {
    match &machine.openat2 {
        Ok(()) => ok("files can be opened within a process's own root"),
        Err(error) => limited(
            format!(
                "openat2 fails, so JIT names, debug files and containers' names are missing: {error}"
            ),
            "allow it in the seccomp profile, and remove RestrictSUIDSGID= from a systemd unit",
        ),
    }
}

fn kernel_names(machine: &Machine) -> Verdict {
    let level = machine.kptr_restrict.map_or("unknown".into(), |level| level.to_string());
    let hidden = format!("kernel frames will have no names (kptr_restrict is {level})");
    match (machine.kernel_addresses, machine.kptr_restrict) {
        (Some(true), _) => ok(format!("/proc/kallsyms shows addresses (kptr_restrict is {level})")),
        (Some(false), Some(2..)) => {
            limited(hidden, "run `sysctl kernel.kptr_restrict=1`, and use sudo or CAP_SYSLOG")
        }
        (Some(false), _) => limited(hidden, grant("CAP_SYSLOG")),
        (None, _) => limited(
            "/proc/kallsyms is missing or empty, so kernel frames will have no names",
            "unmask it in the container, or boot a kernel with CONFIG_KALLSYMS",
        ),
    }
}

fn hardware_counters(machine: &Machine) -> Verdict {
    match &machine.cycles {
        Ok(()) => ok("cycles can be counted; `perfkit list` shows the other events"),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            limited("unknown, as this user may not open them", "see perf events above")
        }
        Err(error) if error.kind() == ErrorKind::ResourceBusy => {
            limited("another program has them to itself", "end that program")
        }
        Err(_) => limited(
            "there are none, so cycles and other hardware events cannot be used",
            "in a virtual machine, turn on its virtual PMU",
        ),
    }
}

fn sample_rate(machine: &Machine) -> Verdict {
    match machine.max_frequency {
        limit @ DEFAULT_FREQUENCY.. => ok(format!("up to {limit} Hz")),
        limit => limited(
            format!("up to {limit} Hz, which is below the default of {DEFAULT_FREQUENCY} Hz"),
            "pass `-F max`, or run `sysctl kernel.perf_event_max_sample_rate=10000`",
        ),
    }
}

fn cgroups(machine: &Machine) -> Verdict {
    match &machine.cgroup2 {
        Some(_) if machine.cgroups_are_hidden => limited(
            "only perfkit's own cgroup is visible, so samples have no unit, container or pod",
            "share the host's (--cgroupns=host in Docker, a hostPath of /sys/fs/cgroup in Kubernetes)",
        ),
        None if machine.has_cgroup1 => limited(
            "there is only cgroup v1, which gives labels, but no --counters or rules for cgroups",
            "boot with systemd.unified_cgroup_hierarchy=1",
        ),
        Some(root) => ok(format!("cgroup v2 is mounted at {}", root.display())),
        None => limited(
            "cgroup v2 is not mounted, so samples are not labelled with their cgroup",
            "run `mount -t cgroup2 none FOLDER` on any empty folder",
        ),
    }
}

fn containers(machine: &Machine) -> Verdict {
    match (machine.containers.tried, machine.containers.named) {
        (0, _) => ok("none is running"),
        (tried, named) if named == tried => ok("their names can be read"),
        (tried, named) => limited(
            format!("{} of the {tried} that were tried have only an id", tried - named),
            "let perfkit read the engine's folders: use sudo, or in a container share the host's \
             PID namespace, grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, and leave it unconfined \
             by AppArmor and SELinux",
        ),
    }
}

fn pod_labels(outcome: &anyhow::Result<()>) -> Verdict {
    match outcome {
        Ok(()) => ok("the API server gives them, for --pod-labels"),
        Err(error) => limited(
            format!("--pod-labels would find none: {error:#}"),
            "set podLabels in the Helm chart, and let the pod reach the API server",
        ),
    }
}

fn locked_memory(machine: &Machine) -> Verdict {
    let exempt = machine.capabilities.contains(Caps::IPC_LOCK) || machine.paranoid == Some(-1);
    match machine.lockable_kib.filter(|_| !exempt) {
        None => ok("no limit applies"),
        Some(kib @ WANTED_BUFFER_KIB..) => ok(format!("{kib} KiB for each CPU")),
        Some(kib) => limited(
            format!("only {kib} KiB for each CPU, so a burst of new processes may be missed"),
            "raise `ulimit -l` or kernel.perf_event_mlock_kb, or grant CAP_IPC_LOCK",
        ),
    }
}

fn open_files(machine: &Machine) -> Verdict {
    let wanted = WANTED_FILES + 2 * machine.cpus;
    match machine.max_files {
        Some(limit) if limit < wanted => limited(
            format!("only {limit}, which may be too few to hold every running binary open"),
            format!("raise the hard limit to {wanted} (`ulimit -Hn`, LimitNOFILE= in systemd)"),
        ),
        Some(limit) => ok(format!("up to {limit}")),
        None => ok("no limit applies"),
    }
}
