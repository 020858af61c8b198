//! Programs in containers are whole and named, and perfkit works inside one.

use crate::harness::{Cgroup, FAST, Lab, parse_script};

const CONTAINER: &str = "unshare --mount --propagation private --pid --fork --mount-proc";

/// Each script puts `lives` where the host cannot see it, or sees another program, and runs it.
const SCRIPTS: [&str; 3] = [
    "mount -t tmpfs none app; cp lives app/run; app/run after 250",
    "mount -t tmpfs none app; cp --parents lives $(ldd lives | grep -o '/[^ ]*') app
     chroot app /lives after 250",
    "mount -t tmpfs none app; mkdir app/lower app/upper app/work app/merged; cp lives app/lower/run
     mount -t overlay none -o lowerdir=app/lower,upperdir=app/upper,workdir=app/work app/merged
     app/merged/run after 250",
];

fn lab() -> Option<Lab> {
    let lab = Lab::with("lives", &["unshare", "chroot"])?;
    lab.run("mkdir app");
    lab.build("split.c", "-o app/run");
    Some(lab)
}

#[test]
fn a_container_that_comes_and_goes_is_whole_and_named() {
    let Some(lab) = lab() else { return };
    let Some(cgroup) = Cgroup::new("container") else { return };
    let target = format!("{FAST} -G {}", cgroup.name);
    let line = cgroup.around(&format!("{CONTAINER} sh -e inside.sh"));
    for script in SCRIPTS {
        println!("{script}");
        lab.write("inside.sh", script);
        let (recording, run) = lab.record_during(&target, |_| lab.run(&line));
        recording.expect_due(97.0, "after", run.seconds_in("after"));
    }
}

#[test]
fn a_container_that_was_already_running_is_whole_and_named() {
    let Some(lab) = lab() else { return };
    let Some(cgroup) = Cgroup::new("container") else { return };
    let target = format!("{FAST} -G {}", cgroup.name);
    let line = cgroup.around(&format!("{CONTAINER} sh -e inside.sh"));
    for script in SCRIPTS {
        println!("{script}");
        lab.write("inside.sh", &script.replace("after 250", "wait 150"));
        let container = lab.start(&line);
        container.figure("alone");
        let (recording, run) = lab.record_during(&target, |_| container.finish());
        recording.expect_due(97.0, "after", run.seconds_in("after"));
    }
}

#[test]
fn inside_a_pid_namespace_perfkit_gives_that_namespaces_pids() {
    let Some(lab) = lab() else { return };
    lab.run_perfkit_under(CONTAINER);
    for target in ["", "-a"] {
        let recording = lab.record(&format!("{FAST} {target} -o out.txt -- ./lives after 250"));
        recording.expect_due(97.0, "after", recording.run.seconds_in("after"));
        let pid = recording.run.figure("pid") as u32;
        let samples = parse_script(&lab.read("out.txt"));
        assert!(samples.iter().filter(|s| s.comm == "lives").all(|sample| sample.pid == pid));
    }
}

#[test]
fn hidden_kernel_addresses_and_little_locked_memory_cost_no_user_stack() {
    for confinement in [
        "unshare --mount sh -c 'mount --bind hidden /proc/kallsyms && exec \"$@\"' sh",
        "prlimit --memlock=65536 setpriv --bounding-set -ipc_lock",
    ] {
        println!("{confinement}");
        let Some(lab) = Lab::with("lives", &["unshare", "prlimit", "setpriv"]) else { return };
        lab.run("head -n 1000 /proc/kallsyms | sed 's/^[0-9a-f]*/0000000000000000/' > hidden");
        lab.run_perfkit_under(confinement);
        let recording = lab.record(&format!("{FAST} -- ./lives after 200"));
        recording.expect_due(97.0, "after", recording.run.seconds_in("after"));
    }
}
