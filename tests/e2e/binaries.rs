//! The workers that parse binaries, and the cache of their answers.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::backends::{NOBODY, as_nobody};
use crate::harness::{Lab, Process, Recording};

const WORKER: &str = "perfkit-binaries";
const CACHE: &str = "bin/caches/perfkit";

/// Waits for a field of a process's status to have a value.
fn wait_for_status(perfkit: &Process, pid: Pid, field: &str) {
    let status = || fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    perfkit.wait_until(&format!("{pid} has {field}"), || status().contains(field));
}

/// The worker for unwind tables and the one for names, once both are waiting for a request.
fn workers(perfkit: &Process) -> Vec<Pid> {
    perfkit.wait_until("it has its workers", || perfkit.children(WORKER).len() == 2);
    let workers = perfkit.children(WORKER);
    for field in ["Seccomp:\t2", "State:\tS"] {
        workers.iter().for_each(|&pid| wait_for_status(perfkit, pid, field));
    }
    workers
}

/// It spins until the cue, and then runs `split`.
fn start_waiting(lab: &Lab, user: &str) -> Process {
    let script = "echo ready 1; (while :; do :; done) & read cue; kill $!; ./split 400";
    let waiting = lab.start(&format!("{user} sh -c '{script}'"));
    waiting.figure("ready");
    waiting
}

#[track_caller]
fn expect_named(recording: &Recording, heavy: &str) {
    let stacks = recording.stacks.of("split");
    stacks.expect_share(60.0, |stack| stack.root() == "_start" && stack.has(heavy));
}

#[test]
fn a_worker_has_no_privileges_no_environment_and_no_files() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let waiting = start_waiting(&lab, "");
    lab.record_during(&format!("-p {}", waiting.pid()), |perfkit| {
        for pid in workers(perfkit) {
            let read = |name| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap();
            let status = read("status");
            for set in ["CapInh", "CapPrm", "CapEff", "CapAmb"] {
                assert!(status.contains(&format!("{set}:\t{:016}", 0)), "{status}");
            }
            assert!(status.contains("NoNewPrivs:\t1") && read("environ").is_empty(), "{status}");
            perfkit.wait_until("it holds only its socket", || {
                let open = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
                let mut open = open.filter_map(|entry| entry.path().read_link().ok());
                open.all(|it| it.starts_with("/dev/null") || !it.is_absolute())
            });
        }
    });
}

#[test]
fn a_worker_that_dies_or_hangs_is_replaced_and_costs_no_stack() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    for signal in [Signal::KILL, Signal::STOP] {
        lab.run(&format!("rm -rf {CACHE}"));
        let waiting = start_waiting(&lab, "");
        let (recording, run) = lab.record_during(&format!("-p {}", waiting.pid()), |perfkit| {
            workers(perfkit).into_iter().for_each(|pid| kill_process(pid, signal).unwrap());
            waiting.finish()
        });
        expect_named(&recording, "heavy");
        recording.expect_sampled("heavy", &run);
        assert!(!recording.truncated.contains_key("unresponsive"), "{signal:?}");
    }
}

#[test]
fn samples_that_no_worker_can_be_had_for_are_counted_by_name() {
    let Some(lab) = as_nobody("split") else { return };
    let waiting = start_waiting(&lab, NOBODY);
    let (recording, ()) = lab.record_with(&format!("-p {}", waiting.pid()), |perfkit| {
        let workers = workers(perfkit);
        lab.run(&format!("{NOBODY} prlimit --pid {} --nproc=0", perfkit.pid()));
        workers.into_iter().for_each(|pid| kill_process(pid, Signal::KILL).unwrap());
        waiting.finish();
    });
    let (stacks, said) = (recording.stacks.through("[split]"), &recording.run.stderr);
    stacks.expect_share(100.0, |stack| stack.root() == "[truncated]");
    assert!(stacks.total() > 300 && recording.truncated["unresponsive"] >= stacks.total());
    assert!(said.contains("cannot start perfkit-binaries"), "{said}");
}

#[test]
fn the_cache_spares_a_second_run_its_workers_and_is_rebuilt_if_damaged() {
    let Some(lab) = Lab::with("split", &["perf"]) else { return };
    lab.run("perf record -e cpu-clock:u -F 499 --call-graph dwarf -o in.data ./split 300");
    // Any answer from a worker is written to the cache.
    let convert = || {
        lab.run("perfkit convert in.data -o out.folded");
        (lab.read("out.folded"), lab.run(&format!("stat -c '%n %y' {CACHE}/*")).stdout)
    };
    let (stacks, entries) = convert();
    assert!(stacks.contains(";main;heavy"), "{stacks}");
    assert_eq!(lab.run(&format!("stat -c %a {CACHE}")).stdout, "700\n");
    assert_eq!(convert(), (stacks.clone(), entries));
    for spoil in [
        "truncate -s -1 $entry",
        "printf spoilt | dd of=$entry bs=1 seek=34 conv=notrunc",
        "cp ${last:-/dev/null} $entry.last; last=$entry; mv $entry.last $entry",
        "chown 65534 $entry",
    ] {
        lab.run(&format!("cd {CACHE}; for entry in *; do {spoil}; done"));
        let spoilt = lab.run(&format!("stat -c '%n %y' {CACHE}/*")).stdout;
        let (again, rebuilt) = convert();
        assert_eq!(again, stacks, "{spoil}");
        let kept =
            rebuilt.lines().filter(|line| spoilt.contains(line) && !line.contains("written"));
        assert_eq!(kept.count(), 0, "{spoil}");
    }
    lab.run(&format!("rm -r {CACHE}; PERFKIT_CACHE_MB=0 perfkit convert in.data -o out.folded"));
    assert!(!lab.has(CACHE) && lab.read("out.folded") == stacks);
}

#[test]
fn a_file_that_has_the_build_id_size_and_time_of_another_keeps_its_own_names() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    expect_named(&lab.record("-- ./split 200"), "heavy");
    // Only the symbol differs, which lies in another block than the headers.
    let mut bytes = fs::read(lab.path("split")).unwrap();
    let at = bytes.windows(7).rposition(|window| window == b"\0heavy\0").unwrap();
    assert!(at > 8192);
    bytes[at + 1..at + 6].copy_from_slice(b"forge");
    lab.run("cp -p split before");
    fs::write(lab.path("split"), bytes).unwrap();
    lab.run("touch -r before split");
    expect_named(&lab.record("-- ./split 200"), "forge");
}
