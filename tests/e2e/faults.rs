//! Signals and full disks.

use std::collections::BTreeSet;
use std::fs;

use rustix::process::Signal;

use crate::harness::{HZ, Lab, Stacks, wait_until};

#[test]
fn sigint_and_sigterm_finish_the_files() {
    let Some(lab) = Lab::with("split", &["perf"]) else { return };
    for (signal, mode) in [(Signal::INT, ""), (Signal::TERM, ""), (Signal::INT, "--aggregate")] {
        let (recording, split) = lab.record_with(&format!("-a {mode} -o out.data"), |perfkit| {
            perfkit.wait_until_recording();
            let split = lab.run("./split 200");
            perfkit.signal(signal);
            split
        });
        let count = recording.stacks.of("split").through("main").total();
        recording.expect_count(count, split.seconds_in("main"), HZ, 15.0);
        assert!(lab.run("perf report -i out.data --stdio --comm split").stdout.contains("heavy"));
    }
}

#[test]
fn sigterm_reaches_the_command_and_finishes_the_files() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let perfkit = lab.start("perfkit record -o out.folded -- sh -c './split 100; exec sleep 600'");
    perfkit.figure("main");
    perfkit.signal(Signal::TERM);
    perfkit.finish().expect_status(128 + Signal::TERM.as_raw());
    Stacks::parse(&lab.read("out.folded")).expect_share(30.0, |stack| stack.has("heavy"));
}

#[test]
fn a_full_disk_leaves_the_previous_file_as_it_was() {
    let Some(lab) = Lab::with("split", &["unshare", "mount"]) else { return };
    let script = "mkdir disk; mount -t tmpfs -o size=32k none disk
        echo earlier > disk/perf.data
        trap 'cp -r disk left' EXIT
        perfkit record -F 4999 -o disk/perf.data -- ./split 500";
    lab.attempt_with_own_mounts(script).expect_error(&["disk/perf.data", "space"]);
    assert_eq!(lab.run("ls -A left").stdout, "perf.data\n");
    assert_eq!(lab.read("left/perf.data"), "earlier\n");
}

/// The programs, maps and links that a process holds, as the arguments that make bpftool show each.
fn bpf_objects(pid: u32) -> BTreeSet<String> {
    let mut objects = BTreeSet::new();
    for file in fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap() {
        for line in fs::read_to_string(file.unwrap().path()).unwrap_or_default().lines() {
            if let Some((kind @ ("prog" | "map" | "link"), id)) = line.split_once("_id:") {
                objects.insert(format!("{kind} show id {}", id.trim()));
            }
        }
    }
    objects
}

#[test]
fn sigkill_leaves_nothing_in_the_kernel_or_on_the_disk() {
    let Some(lab) = Lab::new(&["bpftool"]) else { return };
    lab.write("perf.data", "earlier");
    let perfkit = lab.start("perfkit record -- sh -c 'echo pid $$; exec sleep 600'");
    let command = perfkit.figure("pid");
    let objects = bpf_objects(perfkit.pid());
    let is_loaded = |object: &String| lab.attempt(&format!("bpftool {object}")).status == 0;
    for kind in ["prog", "map"] {
        assert!(objects.iter().any(|object| object.starts_with(kind) && is_loaded(object)));
    }

    perfkit.signal(Signal::KILL);
    let _killed = perfkit.finish().expect_status(137);
    // The kernel frees them a little later.
    for object in &objects {
        wait_until(&format!("`bpftool {object}` finds nothing"), || !is_loaded(object));
    }
    assert!(fs::exists(format!("/proc/{command}/exe")).unwrap(), "the command was harmed");
    assert_eq!(lab.read("perf.data"), "earlier");
    assert_eq!(lab.run("ls -A").stdout, "bin\nperf.data\n");
}
