//! The perf-event back end: without root, without eBPF, and beside what eBPF gives.

use serde_json::Value;

use crate::harness::{Cgroup, HZ, Lab, Stack, Stacks, objects, parse_script, skip};

const PERF_EVENT: &str = "--backend perf-event";
pub const NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

/// A folder with this program, in which perfkit runs as a user who has no privileges.
pub fn as_nobody(program: &str) -> Option<Lab> {
    let lab = Lab::with(program, &["setpriv"])?;
    let paranoid = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    if paranoid.trim().parse::<i32>().unwrap() > 2 {
        return skip("a kernel.perf_event_paranoid of 2 or less");
    }
    lab.run("cp bin/perfkit . && chown 65534 . && rm bin/perfkit");
    lab.write("bin/perfkit", &format!("#!/bin/sh\nexec {NOBODY} ./perfkit \"$@\"\n"));
    lab.run("chmod +x bin/perfkit");
    Some(lab)
}

#[test]
fn an_ordinary_user_gets_whole_stacks_a_hundred_frames_deep() {
    let Some(lab) = as_nobody("deep") else { return };
    let recording = lab.record("-o a.data -- ./deep 100 1000");
    let said = &recording.run.stderr;
    assert_eq!(said.matches("using the perf-event back end, since").count(), 1, "{said}");
    assert_eq!(objects(&lab.read("summary.json"))[0]["backend"], "perf-event");
    recording.expect_whole(99.0, &["level", "bottom"]);
    let levels = |stack: &Stack| stack.frames.iter().filter(|name| *name == "level").count();
    recording.stacks.through("bottom").expect_share(99.0, |stack| levels(stack) == 100);
    recording.expect_sampled("bottom", &recording.run);
    let again = lab.run("perfkit convert a.data -o - --format folded").stdout;
    assert_eq!(again, lab.read("out.folded"));
}

#[test]
fn time_that_a_user_may_not_sample_is_counted() {
    let Some(lab) = as_nobody("modes") else { return };
    let recording = lab.record("-- ./modes 500");
    let in_kernel = recording.stacks.filter(|stack| stack.has("do_syscall_64")).total();
    let unsampled = recording.lost.get("kernel_time").copied().unwrap_or(0);
    assert!(in_kernel + unsampled > 300, "{:?}", recording.lost);
    recording.expect_count(recording.stacks.total() + unsampled, 1.0, HZ, 15.0);
}

#[test]
fn a_user_samples_their_own_running_processes_and_no_others() {
    let Some(lab) = as_nobody("split") else { return };
    let own = lab.start(&format!("{NOBODY} sh -c 'echo ready 1; ./split 600000; true'"));
    own.figure("ready");
    let recording = lab.record(&format!("-p {} --duration 1", own.pid()));
    recording.stacks.expect_share(95.0, |it| it.comm == "split" && it.descends(&[]));
    let refused = lab.attempt(&format!("perfkit record -p {}", std::process::id()));
    refused.expect_error(&["another user's", "sudo"]);
}

#[test]
fn a_delay_leaves_out_the_start_and_keeps_its_names() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    lab.run("cp split early");
    let recording = lab.record(&format!(
        "{PERF_EVENT} -D 1s -- sh -c './early 50 > /dev/null; sleep 1.2; ./split 500'"
    ));
    recording.stacks.of("early").expect_none();
    recording.expect_whole(99.0, &[]);
    recording.expect_sampled("heavy", &recording.run);
}

#[test]
fn root_samples_a_machine_or_a_cgroup_with_kernel_frames_and_filters() {
    let Some(lab) = Lab::with("modes", &[]) else { return };
    let Some(cgroup) = Cgroup::new("backend") else { return };
    lab.run("cp modes other");
    let both = format!(
        "-- sh -c \"./other 100 > /dev/null; {}\"",
        cgroup.around("./modes 300").replace('$', "\\$")
    );
    let name = &cgroup.name;
    for (target, has_other) in [
        ("-a".to_owned(), true),
        ("-a --exclude-process other".into(), false),
        (format!("-a --include-cgroup {name}"), false),
        (format!("-G {name}"), false),
    ] {
        let recording = lab.record(&format!("{PERF_EVENT} {target} {both}"));
        let own = recording.stacks.of("modes");
        own.expect_share(98.0, |stack| stack.descends(&[]));
        own.expect_share(25.0, |stack| stack.has("do_syscall_64"));
        recording.expect_count(own.total(), 0.6, HZ, 15.0);
        assert_eq!(recording.stacks.of("other").total() > 0, has_other, "{target}");
        recording
            .stacks
            .filter(|stack| stack.comm == "swapper" && stack.leaf().contains("safe_halt"))
            .expect_none();
    }
}

#[test]
fn samples_that_find_no_room_are_counted() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    // perfkit is stopped for all of the first run, whose samples take thirty times a buffer's room.
    let script = "sh -c 'kill -STOP $PPID; ./split 2000 > first; kill -CONT $PPID'";
    let recording = lab.record(&format!("{PERF_EVENT} -- {script}"));
    let lost = recording.lost["buffer_full"];
    assert!(lost > 1000, "{:?}", recording.lost);
    let seconds = crate::harness::figure(&lab.read("first"), "main").unwrap() / 1e9;
    recording.expect_count(recording.stacks.total() + lost, seconds, HZ, 10.0);
}

#[test]
fn the_agent_counts_whole_stacks_without_ebpf() {
    let Some(lab) = as_nobody("split") else { return };
    let rows = objects(&lab.run("perfkit agent -F 499 --interval 200ms -- ./split 1000").stdout);
    let count = |leaf: &str| {
        let is_it = |row: &&Value| {
            row["stack"][0] == "_start" && row["stack"].as_array().unwrap().contains(&leaf.into())
        };
        rows.iter().filter(is_it).flat_map(|row| row["count"].as_u64()).sum::<u64>()
    };
    assert!(
        (330..450).contains(&count("heavy")) && (100..160).contains(&count("light")),
        "{rows:?}"
    );
}

#[test]
fn what_needs_ebpf_is_refused_by_name() {
    let Some(lab) = as_nobody("split") else { return };
    lab.attempt(&format!("perfkit record {PERF_EVENT} --off-cpu true"))
        .expect_wrong_usage(&["--off-cpu", "eBPF"]);
    lab.attempt("perfkit record --off-cpu true").expect_error(&["root", "sudo"]);
}

#[test]
fn either_back_end_samples_several_events_at_once() {
    let Some(lab) = Lab::with("uneven_faults", &["perf"]) else { return };
    for backend in ["ebpf", "perf-event"] {
        let outputs = "-o a.data -o a.txt -o a.folded";
        let record =
            format!("perfkit record --backend {backend} -e cpu-clock,page-faults {outputs}");
        let said = lab.run(&format!("{record} -- ./uneven_faults")).stderr;
        assert!(said.contains("shows cpu-clock; the input also has page-faults"), "{said}");
        let folded = |event| {
            let convert =
                format!("perfkit convert a.data -e {event} --weight period -o - --format folded");
            Stacks::parse(&lab.run(&convert).stdout)
        };
        // It takes 200,000 faults, and `sparse` waits 100 µs after each of its 20,000.
        let faults = folded("page-faults").filter(|stack| stack.descends(&[])).total();
        assert!((190_000..210_000).contains(&faults), "{backend}: {faults}");
        let waited = folded("cpu-clock").through("sparse").total();
        assert!(waited > 500_000_000, "{backend}: {waited} ns");
        let in_perf = lab.run("perf script -i a.data -F event -G").stdout;
        assert_eq!(in_perf.lines().count(), parse_script(&lab.read("a.txt")).len());
        assert!(in_perf.contains("page-faults") && in_perf.contains("cpu-clock"));
    }
    lab.attempt("perfkit record -e cpu-clock -e cpu-clock true").expect_wrong_usage(&["twice"]);
    lab.attempt("perfkit agent -e cpu-clock,page-faults true").expect_wrong_usage(&["take one"]);
}
