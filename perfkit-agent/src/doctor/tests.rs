use std::io::ErrorKind;

use rustix::thread::CapabilitySet as Caps;

use super::Status::{Failed, Limited};
use super::*;

fn healthy() -> Machine {
    Machine {
        capabilities: Caps::BPF
            | Caps::PERFMON
            | Caps::SYS_PTRACE
            | Caps::DAC_READ_SEARCH
            | Caps::CHECKPOINT_RESTORE,
        in_user_namespace: false,
        in_pid_namespace: false,
        proc_is_ours: true,
        paranoid: Some(2),
        clock: Ok(()),
        cycles: Ok(()),
        max_frequency: 100_000,
        btf: Ok(()),
        deadlock: None,
        lockdown: Some("integrity".into()),
        kptr_restrict: Some(1),
        kernel_addresses: Some(true),
        cgroup2: Some("/sys/fs/cgroup".into()),
        has_cgroup1: false,
        cgroups_are_hidden: false,
        openat2: Ok(()),
        containers: machine::ContainerNames { tried: 3, named: 3 },
        api_server: None,
        lockable_kib: Some(516),
        max_files: Some(4096),
        cpus: 8,
    }
}

fn problems(machine: &Machine) -> Vec<Finding> {
    examine(machine, || Ok(())).into_iter().filter(|found| found.status != Status::Ok).collect()
}

#[test]
fn each_fault_gives_one_finding_with_its_remedy() {
    assert!(problems(&healthy()).is_empty());
    type Fault = fn(&mut Machine);
    let faults: [(Fault, Status, &str); 21] = [
        (|m| m.capabilities -= Caps::BPF, Failed, "grant CAP_BPF ("),
        (|m| m.capabilities -= Caps::SYS_PTRACE, Limited, "grant CAP_SYS_PTRACE ("),
        (|m| m.in_user_namespace = true, Failed, "--userns=host"),
        (|m| m.in_pid_namespace = true, Limited, "--pid=host"),
        (|m| m.proc_is_ours = false, Failed, "--mount-proc"),
        (|m| m.clock = Err(ErrorKind::PermissionDenied.into()), Failed, "seccomp"),
        (|m| (m.paranoid, m.clock) = (Some(3), Err(ErrorKind::Other.into())), Failed, "paranoid=2"),
        (|m| m.cycles = Err(ErrorKind::NotFound.into()), Limited, "PMU"),
        (|m| m.max_frequency = 750, Limited, "-F max"),
        (|m| m.btf = Err(ErrorKind::NotFound.into()), Failed, "CONFIG_DEBUG_INFO_BTF"),
        (|m| m.deadlock = Some(UsercopyDeadlock([6, 2, 9])), Failed, "6.1.36"),
        (|m| m.lockdown = Some("confidentiality".into()), Failed, "lockdown=integrity"),
        (|m| m.kernel_addresses = Some(false), Limited, "CAP_SYSLOG"),
        (|m| m.cgroup2 = None, Limited, "cgroup2"),
        (|m| (m.cgroup2, m.has_cgroup1) = (None, true), Limited, "unified_cgroup_hierarchy"),
        (|m| m.cgroups_are_hidden = true, Limited, "--cgroupns=host"),
        (|m| m.openat2 = Err(ErrorKind::Unsupported.into()), Limited, "RestrictSUIDSGID"),
        (|m| m.containers.named = 2, Limited, "AppArmor"),
        (|m| m.api_server = Some(Err(anyhow::anyhow!("403"))), Limited, "podLabels"),
        (|m| m.lockable_kib = Some(64), Limited, "ulimit -l"),
        (|m| m.max_files = Some(1024), Limited, "2064"),
    ];
    for (fault, status, remedy) in faults {
        let mut machine = healthy();
        fault(&mut machine);
        let found = problems(&machine);
        let is_expected = |one: &Finding| one.status == status && one.remedy.contains(remedy);
        assert!(matches!(&found[..], [one] if is_expected(one)), "{remedy}: {found:?}");
    }
}

#[test]
fn programs_that_do_not_load_fail_a_machine_that_looks_healthy() {
    let last = examine(&healthy(), || anyhow::bail!("no bpf_loop")).pop().unwrap();
    assert_eq!((last.status, &*last.fact), (Failed, "no bpf_loop"));
}
