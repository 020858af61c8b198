//! A process whose files or memory never answer costs only its own stacks.

use std::collections::BTreeSet;
use std::path::Path;

use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::harness::{Finished, HZ, Lab, Process, Recording, objects, skip};

const IN_PYTHON: &[&str] = &["_start", "<module>", "Sorter.rounds"];
/// All that a copy of the stack can show.
const IN_INTERPRETER: &[&str] = &["_start", "Py_RunMain", "_PyEval_EvalFrameDefault"];

/// A FUSE mount, and the processes that depend on it.
struct Mount {
    /// It is dropped first: that aborts the connection, without which the others cannot end.
    server: Process,
    users: Vec<Process>,
    path: String,
}

impl Mount {
    fn new(lab: &Lab) -> Option<Self> {
        if !Path::new("/dev/fuse").exists() {
            return skip("/dev/fuse");
        }
        lab.run("mkdir served mount; head -c 4096 /dev/zero > served/unread");
        lab.build("silent_fs.c", "");
        lab.build("stalled.c", "-o served/on_mount");
        lab.build("plugin.c", "-shared -fPIC -o served/plugin.so");
        let server = lab.start("./silent_fs served mount");
        server.figure("mounted");
        let path = format!("/proc/{}/cwd/mount", server.pid());
        Some(Self { server, users: Vec::new(), path })
    }

    /// `MOUNT` in a line stands for the mount's path.
    fn start(&mut self, lab: &Lab, lines: &[&str]) {
        self.users.extend(lines.iter().map(|line| lab.start(&line.replace("MOUNT", &self.path))));
        self.users.iter().for_each(|user| _ = user.figure("ready"));
    }

    fn silence(&self) {
        self.server.signal(Signal::USR1);
        self.server.figure("silent");
    }

    fn pids(&self) -> String {
        Vec::from_iter(self.users.iter().map(|user| user.pid().to_string())).join(",")
    }
}

/// At the cue, it runs a C program and then a Python one.
fn start_healthy(lab: &Lab, python: &str) -> Process {
    let work = format!("./split 400; {python} $PROGRAMS/python/chain.py 0.5");
    let healthy = lab.start(&format!("sh -c 'echo ready 1; read cue; {work}'"));
    healthy.figure("ready");
    healthy
}

/// Records until the healthy programs are done, and ends perfkit with a signal.
fn record_beside(lab: &Lab, mount: &Mount, python: &str, flags: &str) -> Recording {
    let healthy = start_healthy(lab, python);
    let arguments = format!("{flags} -p {},{}", mount.pids(), healthy.pid());
    let (recording, run) = lab.record_with(&arguments, |perfkit| {
        perfkit.wait_until_recording();
        let run = healthy.finish();
        perfkit.signal(Signal::TERM);
        run
    });
    let frames = if flags.contains("perf-event") { IN_INTERPRETER } else { IN_PYTHON };
    expect_healthy(&recording, &run, frames);
    recording
}

#[track_caller]
fn expect_healthy(recording: &Recording, run: &Finished, python_frames: &[&str]) {
    let (c, python) = (recording.stacks.of("split"), recording.stacks.of("python3"));
    let named = c.filter(|it| it.root() == "_start" && (it.has("heavy") || it.has("light")));
    recording.expect_count(named.total(), run.seconds_in("main"), HZ, 15.0);
    let named = python.filter(|it| it.passes_through(python_frames));
    recording.expect_count(named.total(), 0.5, HZ, 15.0);
}

/// How many of the intervals in the file `out` have a frame.
fn intervals_with(lab: &Lab, frame: &str) -> usize {
    let text = lab.read("out");
    let mut rows = objects(&text[..text.rfind('\n').unwrap_or(0)]);
    rows.retain(|row| row["stack"].as_array().unwrap().contains(&json!(frame)));
    BTreeSet::from_iter(rows.iter().map(|row| row["start"].to_string())).len()
}

fn wait_for_intervals(lab: &Lab, agent: &Process, frame: &str, more: usize) {
    let enough = intervals_with(lab, frame) + more;
    agent.wait_until(&format!("it shows {frame}"), || intervals_with(lab, frame) >= enough);
}

#[test]
fn beside_a_mount_that_never_answers_others_are_whole_and_perfkit_ends() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let Some(python) = lab.installed("python-3.12/bin/python3") else { return };
    let Some(mut mount) = Mount::new(&lab) else { return };
    lab.run("for name in library root mapped; do cp served/on_mount $name; done; strip root");
    let lines = [
        "./mapped mapped MOUNT/unread",
        "MOUNT/on_mount plain -",
        "./library library MOUNT/plugin.so",
        "./root root MOUNT",
    ];
    mount.start(&lab, &lines);
    mount.silence();
    mount.users[0].signal(Signal::USR1);
    mount.users[0].figure("stuck");

    for flags in ["--task job", "--backend perf-event"] {
        println!("{flags}");
        let recording = record_beside(&lab, &mount, &python, flags);
        let (stacks, counted) = (&recording.stacks, recording.truncated["unresponsive"]);
        let sick = stacks.filter(|it| it.has("[on_mount]") || it.has("[plugin.so]"));
        sick.expect_share(100.0, |stack| stack.root() == "[truncated]");
        assert!(counted >= sick.total(), "{counted} counted of:\n{sick}");
        for name in ["on_mount", "library", "root", "mapped"] {
            assert!(stacks.of(name).total() > 0, "{name} has no samples");
        }
    }
    // `cat` ends only once nothing holds the pipe, under any number.
    let line = format!("perfkit record --duration 500ms -o timed.folded -p {}", mount.pids());
    lab.run(&format!("{line} 2>&1 7>&1 | cat"));
    assert!(lab.read("timed.folded").contains("on_mount;[truncated]"));
}

#[test]
fn intervals_go_on_while_a_mount_is_silent_and_its_names_come_back() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let Some(mut mount) = Mount::new(&lab) else { return };
    mount.start(&lab, &["MOUNT/on_mount plain -"]);
    let healthy = lab.start("./split 60000");
    lab.write("out", "");
    let targets = format!("-p {},{}", mount.pids(), healthy.pid());
    let agent = lab.start(&format!("perfkit agent -F 499 --interval 100ms {targets} >out"));
    let wait_for_more = |frame, more| wait_for_intervals(&lab, &agent, frame, more);
    wait_for_more("first", 1);

    mount.silence();
    mount.users[0].signal(Signal::USR1);
    wait_for_more("[truncated]", 3);
    wait_for_more("heavy", 5);
    assert_eq!(intervals_with(&lab, "second"), 0, "its name cannot have been read");

    mount.server.signal(Signal::USR2);
    wait_for_more("second", 3);

    agent.signal(Signal::TERM);
    agent.finish().expect_status(0);
}

#[test]
fn a_debug_file_on_a_silent_mount_is_found_once_that_answers() {
    let Some(lab) = Lab::new(&["gcc", "objcopy", "nsenter"]) else { return };
    let Some(mut mount) = Mount::new(&lab) else { return };
    lab.run("objcopy --strip-all --add-gnu-debuglink=served/on_mount served/on_mount bare");
    lab.run("ln -s mount .debug; : > out");
    mount.start(&lab, &[&format!("nsenter -m -t {} $PWD/bare plain -", mount.server.pid())]);
    mount.silence();
    let agent = lab.start(&format!("perfkit agent --interval 100ms -p {} >out", mount.pids()));
    wait_for_intervals(&lab, &agent, "[bare]", 1);
    assert_eq!(intervals_with(&lab, "first"), 0, "its name cannot have been read");
    mount.server.signal(Signal::USR2);
    wait_for_intervals(&lab, &agent, "first", 1);
}

#[test]
fn the_process_that_opens_files_is_replaced_if_it_dies() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let Some(python) = lab.installed("python-3.12/bin/python3") else { return };
    let healthy = start_healthy(&lab, &python);
    let (recording, run) = lab.record_during(&format!("-p {}", healthy.pid()), |perfkit| {
        kill_process(perfkit.children("perfkit-files")[0], Signal::KILL).unwrap();
        healthy.finish()
    });
    expect_healthy(&recording, &run, IN_PYTHON);
}

#[test]
fn twenty_pythons_whose_memory_is_stuck_cost_another_no_frames() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let Some(python) = lab.installed("python-3.12/bin/python3") else { return };
    let Some(mut mount) = Mount::new(&lab) else { return };
    lab.build("stalled.c", "-shared -fPIC -Wl,-z,now -o stalled.so");
    let line = format!("{python} -S $PROGRAMS/python/stalled.py MOUNT/unread");
    mount.start(&lab, &[&*line; 20]);
    mount.silence();
    mount.users.iter_mut().for_each(Process::cue);
    mount.users.iter().for_each(|user| _ = user.figure("stuck"));
    let recording = record_beside(&lab, &mount, &python, "");
    assert!(recording.run.stderr.contains("do not answer"), "{}", recording.run.stderr);
}
