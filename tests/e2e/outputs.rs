//! Where the output goes, and what perfkit says about it.

use std::os::unix::fs::PermissionsExt;
use std::time::Instant;

use rustix::process::Signal;

use crate::harness::{Lab, Recording, Stacks, figure, parse_script, wait_until};

#[test]
fn one_run_writes_each_format_by_its_name() {
    let Some(lab) = Lab::with("split", &["gzip"]) else { return };
    let Recording { stacks, complete, run, .. } =
        lab.record("-o a.data -o a.unknown -o a.txt -o a.svg -o a.pb.gz -- ./split 200");
    for name in ["a.data", "a.unknown"] {
        assert!(std::fs::read(lab.path(name)).unwrap().starts_with(b"PERFILE2"), "{name}");
    }
    let samples = parse_script(&lab.read("a.txt"));
    assert_eq!(samples.len() as u64, stacks.total());
    assert!(samples.iter().all(|sample| f64::from(sample.pid) == run.figure("pid")));
    let svg = lab.read("a.svg");
    assert!(svg.contains("heavy") && svg.trim_end().ends_with("</svg>"));
    lab.run("gzip -dc a.pb.gz | grep -qa heavy");
    assert!(lab.read("out.folded").lines().is_sorted());

    let told = format!("{} samples, {complete} with whole stacks", stacks.total());
    assert!(run.stderr.contains(&told) && run.stderr.contains("a.svg"), "{}", run.stderr);
}

#[test]
fn the_default_is_a_private_perf_data_and_the_last_one_is_kept() {
    let Some(lab) = Lab::new(&[]) else { return };
    lab.write("perf.data", "earlier");
    assert_eq!(lab.run("perfkit record -q -- true").stderr, "");
    assert_eq!(lab.read("perf.data.old"), "earlier");
    assert!(std::fs::read(lab.path("perf.data")).unwrap().starts_with(b"PERFILE2"));
    assert_eq!(lab.path("perf.data").metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn samples_reach_the_disk_while_the_recording_goes_on() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let perfkit = lab.start("perfkit record -F 4999 -- ./split 600000");
    let folder = lab.path(".").canonicalize().unwrap();
    // The file has no name until it is complete.
    perfkit.wait_until("its output has grown", || {
        let files = std::fs::read_dir(format!("/proc/{}/fd", perfkit.pid())).unwrap();
        files.flatten().map(|file| file.path()).any(|file| {
            file.read_link().is_ok_and(|path| path.parent() == Some(&folder))
                && file.metadata().is_ok_and(|file| file.len() > 300_000)
        })
    });
    assert!(!lab.has("perf.data"));
}

#[test]
fn while_data_goes_to_stdout_the_commands_output_goes_to_stderr() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let run = lab.run("perfkit record --format folded -o - -- ./split 200");
    Stacks::parse(&run.stdout).expect_share(90.0, |stack| stack.has("main"));
    assert!(run.stderr.starts_with("heavy "), "{}", run.stderr);

    let run = lab.run("perfkit record --summary - -- ./split 100");
    let summary: serde_json::Value = serde_json::from_str(&run.stdout).unwrap();
    assert!(summary["samples"].as_u64() > Some(0) && run.stdout.lines().count() == 1);
}

#[test]
fn perf_reads_a_recording_from_a_pipe() {
    let Some(lab) = Lab::with("split", &["perf"]) else { return };
    let record = "perfkit record -o - -o out.folded -- ./split 200";
    let text = lab.run(&format!("{record} | perf script -i - --no-inline -F ip,sym")).stdout;
    let heavy = Stacks::parse(&lab.read("out.folded")).through("heavy").total();
    assert!(heavy > 0);
    assert_eq!(text.lines().filter(|line| line.ends_with(" heavy")).count() as u64, heavy);
}

#[test]
fn a_closed_pipe_ends_the_recording_quietly() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    for format in ["perf-script", "perf-data"] {
        let record = format!("perfkit record --format {format} -o - -- ./split 600000");
        let run = lab.run(&format!("({record}; echo $? > status) | head -c 1"));
        assert_eq!((&*lab.read("status"), &*run.stderr), ("0\n", ""));
    }
}

#[test]
fn a_closed_pipe_leaves_the_other_outputs_whole() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let record = "perfkit record -F 3999 --format perf-script -o - -o keep.txt -- ./split 1000";
    let run = lab.run(&format!("({record}; echo $? > status) | head -1"));
    assert_eq!(lab.read("status"), "0\n");
    let spent = figure(&run.stderr, "main").expect("the command ran to its end") / 1e9;
    let kept = parse_script(&lab.read("keep.txt")).len() as f64;
    assert!(kept > 0.9 * spent * 3999.0, "{kept} samples of {spent} s: {}", run.stderr);

    // The reader is gone before the first byte.
    lab.run("mkfifo closed");
    for command in
        ["convert keep.txt", "report keep.txt", "hotspots keep.txt", "diff keep.txt keep.txt"]
    {
        lab.run(&format!(
            "exec 3<> closed 4> closed 3<&-; perfkit {command} -o whole.txt &&
             perfkit {command} -o - -o other.txt >&4 && cmp whole.txt other.txt && rm other.txt"
        ));
    }
}

#[test]
fn a_full_disk_fails_only_its_own_output() {
    let Some(lab) = Lab::with("split", &["unshare", "mount"]) else { return };
    let run = lab.attempt_with_own_mounts(
        "mkdir small; mount -t tmpfs -o size=16k none small; trap 'ls -A small > left' EXIT
         perfkit record -F 3999 -o small/a.txt -o out.folded --summary summary -- ./split 1000",
    );
    let run = run.expect_status(1);
    let error = run.stderr.lines().last().unwrap();
    assert!(error.contains("error: cannot write small/a.txt: the disk is full"), "{}", run.stderr);
    assert_eq!(lab.read("left"), "");
    let (kept, spent) = (Stacks::parse(&lab.read("out.folded")).total(), run.seconds_in("main"));
    assert!(kept as f64 > 0.9 * spent * 3999.0, "{kept} samples of {spent} s: {}", run.stderr);
    assert!(lab.read("summary").contains(&format!("\"samples\":{kept}")));

    for command in ["convert out.folded", "report out.folded", "diff out.folded out.folded"] {
        let run = lab.attempt(&format!("perfkit {command} -q -o /dev/full -o other.svg"));
        run.expect_error(&["/dev/full", "disk is full"]);
        lab.run("grep -q heavy other.svg && rm other.svg");
    }
}

#[test]
fn a_file_size_limit_fails_only_the_output_that_reaches_it() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let run = lab.attempt("ulimit -f 64; perfkit record -o a.txt -o out.folded -- ./split 500");
    assert!(run.expect_status(1).stderr.contains("a.txt: it is too large"));
    assert!(!lab.has("a.txt") && lab.read("out.folded").contains("main;heavy"));
}

#[test]
fn a_hangup_finishes_the_files_unless_it_is_ignored() {
    let Some(lab) = Lab::with("split", &["script", "nohup"]) else { return };
    let load = lab.start("./split 600000");
    let job = "-- sh -c './split 100; touch ready; exec sleep 600'";
    // The end of `script` closes the terminal, as a dropped SSH connection does.
    lab.write("session.sh", &format!("exec perfkit record -o hung.folded {job}"));
    let terminal = lab.start("env --default-signal=HUP script -qc 'exec sh session.sh' /dev/null");
    terminal.wait_until("it has samples", || lab.has("ready"));
    terminal.signal(Signal::KILL);
    wait_until("the file is finished", || lab.has("hung.folded"));
    assert!(lab.read("hung.folded").contains("main;heavy"));

    let target = format!("-p {} -o out.folded", load.pid());
    let hang_up = |line: &str| {
        let perfkit = lab.start(line);
        perfkit.wait_until_recording();
        let before = load.user_ticks();
        load.wait_until("samples are due", || load.user_ticks() > before + 10);
        perfkit.signal(Signal::HUP);
        let start = Instant::now();
        perfkit.finish().expect_status(0);
        lab.run("grep -q 'main;heavy' out.folded && rm out.folded");
        start.elapsed().as_secs_f64()
    };
    hang_up(&format!("env --default-signal=HUP perfkit record {target}"));
    assert!(hang_up(&format!("nohup perfkit record {target} --duration 2")) > 1.0);
}

#[test]
fn a_recording_with_no_samples_says_so() {
    let Some(lab) = Lab::new(&[]) else { return };
    let sleeper = lab.start("sh -c 'echo ready 1; read line'");
    sleeper.figure("ready");
    let Recording { stacks, run, .. } = lab.record(&format!("-p {} --duration 0.1", sleeper.pid()));
    stacks.expect_none();
    assert!(run.stderr.contains("warning: no samples"), "{}", run.stderr);
}

#[test]
fn progress_shows_on_a_terminal_and_nowhere_else() {
    let Some(lab) = Lab::new(&["script"]) else { return };
    let on_terminal = |flags: &str| {
        lab.run(&format!("script -qec 'perfkit record {flags} -- sleep 0.7' /dev/null")).stdout
    };
    let screen = on_terminal("");
    assert!(screen.split('\r').any(|line| line.contains("Ctrl-C") && line.contains("samples")));
    assert!(!on_terminal("-q").contains("perfkit"));
    assert!(!lab.run("perfkit record -- sleep 0.4").stderr.contains(['\r', '\x1b']));
}

#[test]
fn the_kernel_programs_log_shows_only_when_asked_for() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    // A new program has no table until a sample has met it.
    let logs = |flags: &str| {
        lab.record(&format!("{flags} -- ./split 200")).run.stderr.contains("no table yet")
    };
    assert!(logs("-v"));
    assert!(!logs(""));
}
