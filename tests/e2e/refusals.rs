//! What cannot work gets one message, with the cause and the remedy, before anything is launched.

use crate::harness::{Finished, Lab};

const COMMAND: &str = "-- touch launched";

#[track_caller]
fn expect_refusal(lab: &Lab, run: Finished, words: &[&str]) {
    run.expect_error(words);
    assert!(!lab.has("launched"), "the command was launched");
    assert!(!lab.has("perf.data"), "an output was left");
}

#[track_caller]
fn expect_refused(flags: &str, words: &[&str]) {
    let Some(lab) = Lab::new(&[]) else { return };
    expect_refusal(&lab, lab.attempt(&format!("perfkit record {flags} {COMMAND}")), words);
}

#[track_caller]
fn expect_refused_after(mount: &str, flags: &str, words: &[&str]) {
    let Some(lab) = Lab::new(&["unshare", "mount"]) else { return };
    let script = format!("{mount}; perfkit record {flags} {COMMAND}");
    expect_refusal(&lab, lab.attempt_with_own_mounts(&script), words);
}

#[test]
fn an_unprivileged_user_is_told_of_sudo() {
    let Some(lab) = Lab::new(&["setpriv"]) else { return };
    let run = lab.attempt_as_nobody(&format!("record --backend ebpf {COMMAND}"));
    expect_refusal(&lab, run, &["root", "sudo"]);
}

#[test]
fn an_unknown_event_is_refused() {
    expect_refused("-e no-such-event", &["no-such-event", "perfkit list"]);
    expect_refused("-e cpu-clok", &["cpu-clok", "cpu-clock"]);
}

#[test]
fn an_event_that_never_occurs_is_refused() {
    expect_refused("-e dummy", &["dummy", "-e cpu-clock"]);
}

#[test]
fn an_unknown_pid_or_tid_is_refused() {
    // No kernel gives out ids this high.
    expect_refused("-p 4999999", &["no process 4999999", "ps "]);
    expect_refused("-t 4999999", &["no thread 4999999", "ps "]);
}

#[test]
fn an_unknown_cgroup_is_refused() {
    expect_refused("-G no/such/group", &["no cgroup no/such/group", "/proc/PID/cgroup"]);
}

#[test]
fn an_absent_cpu_is_refused() {
    expect_refused("-C 60000", &["no CPU 60000", "choose from"]);
}

#[test]
fn a_cpu_that_is_listed_as_offline_is_refused() {
    let mount = "echo 0 > online; echo 0-1 > present
        for list in online present; do mount --bind $list /sys/devices/system/cpu/$list; done";
    expect_refused_after(mount, "-C 1", &["CPU 1 is offline", "chcpu"]);
}

#[test]
fn a_frequency_above_the_kernels_limit_is_refused() {
    expect_refused("-F 100000000", &["100000000", "perf_event_max_sample_rate"]);
}

#[test]
fn an_unwritable_output_is_refused() {
    expect_refused("-o missing/out.svg", &["missing/out.svg"]);
    expect_refused("--summary missing/summary.json", &["missing/summary.json"]);
    expect_refused("-o bin", &["bin", "folder"]);
    let mount = "mkdir disk; mount -t tmpfs -o ro none disk";
    expect_refused_after(mount, "-o disk/out.data", &["disk/out.data", "ead-only"]);
}

#[test]
fn a_kernel_without_btf_is_refused() {
    let mount = "mount -t tmpfs none /sys/kernel/btf";
    expect_refused_after(mount, "--backend ebpf", &["/sys/kernel/btf", "CONFIG_DEBUG_INFO_BTF"]);
}

#[test]
fn a_kernel_that_can_deadlock_is_refused_unless_it_is_allowed() {
    let Some(lab) = Lab::new(&["unshare", "mount", "script"]) else { return };
    // Debian 12.0's kernel, and one of its updates. Both have CONFIG_HARDENED_USERCOPY.
    let on = |version: &str, line: &str| {
        lab.write("osrelease", "6.1.0-9-amd64\n");
        lab.write("version", &format!("#1 SMP PREEMPT_DYNAMIC Debian {version}\n"));
        lab.attempt_with_own_mounts(&format!(
            "for name in osrelease version; do mount --bind $name /proc/sys/kernel/$name; done
             mount --bind /dev/null /proc/kallsyms; {line}"
        ))
    };
    let affected = |line: &str| on("6.1.27-1 (2023-05-08)", line);
    let words = ["6.1.27", "CONFIG_HARDENED_USERCOPY", "6.1.36", "--allow-unsafe-kernel"];
    for subcommand in ["record", "agent"] {
        expect_refusal(
            &lab,
            affected(&format!("perfkit {subcommand} --backend ebpf {COMMAND}")),
            &words,
        );
    }
    let said = affected("perfkit record -o a.folded true").expect_status(0).stderr;
    assert!(said.contains("using the perf-event back end, since Linux 6.1.27"), "{said}");
    for line in ["perfkit doctor", "script -qec 'perfkit top --backend ebpf' /dev/null"] {
        let said = affected(line).expect_status(1).stdout;
        assert!(words.iter().all(|word| said.contains(word)) && !said.contains("loaded"), "{said}");
    }

    lab.write("agent.toml", "allow-unsafe-kernel = true");
    for line in
        ["perfkit record --allow-unsafe-kernel true", "perfkit agent --config agent.toml true"]
    {
        assert!(affected(line).expect_status(0).stderr.contains("warning: Linux 6.1.27"));
    }
    let fixed = on("6.1.94-1 (2024-06-21)", "perfkit record true").expect_status(0).stderr;
    assert!(!fixed.contains("deadlock"), "{fixed}");
}

#[test]
fn a_command_that_cannot_run_is_refused() {
    let Some(lab) = Lab::new(&[]) else { return };
    let run = lab.attempt("perfkit record -- no-such-program");
    expect_refusal(&lab, run, &["no-such-program", "PATH"]);
}
