//! What becomes of a launched command, and of its exit status.

use crate::harness::{Lab, Stacks};

#[test]
fn the_commands_status_is_passed_on_after_the_output_is_written() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    for (ending, status) in [("exit 0", 0), ("exit 7", 7), ("kill -KILL $$", 137)] {
        let line = format!("perfkit record -o {status}.folded sh -c './split 100; {ending}'");
        lab.attempt(&line).expect_status(status);
        Stacks::parse(&lab.read(&format!("{status}.folded")))
            .expect_share(30.0, |s| s.has("heavy"));
    }
}

#[test]
fn wrong_usage_exits_with_2() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    for flags in ["--no-such-flag", "-F fast", "-F 99 -c 1", "--call-graph lbr", "--delay soon"] {
        let run = lab.attempt(&format!("perfkit record {flags} -- touch launched"));
        let flag = flags.split(' ').next().unwrap().replace("-F", "--freq");
        assert!(run.expect_status(2).stderr.contains(&flag), "{flags}");
    }
    assert!(!lab.has("launched"));
    lab.write("in.txt", "a 1 1.0: 1 cpu-clock:\n\t10 f (a)\n\n");
    for (line, word) in [
        ("convert in.txt -o a.svg -o a.svg", "twice"),
        ("convert - - -o a.svg", "stdin"),
        ("report in.txt --from 2 --to 1", "earlier than --to"),
        ("hotspots in.txt -o a.svg", "a.svg"),
    ] {
        lab.attempt(&format!("perfkit {line}")).expect_wrong_usage(&[word]);
    }
}

#[test]
fn the_end_of_the_duration_sends_sigterm_and_is_a_success() {
    let Some(lab) = Lab::new(&[]) else { return };
    lab.write("job.sh", "trap 'touch terminated; exit 9' TERM; sleep 60 & wait");
    lab.run("perfkit record --duration 0.5 -- sh job.sh");
    assert!(lab.has("terminated") && lab.has("perf.data"));
}

#[test]
fn a_command_that_ignores_sigterm_is_left_running_with_a_warning() {
    let Some(lab) = Lab::new(&[]) else { return };
    lab.write("job.sh", "trap '' TERM; echo pid $$; exec sleep 600");
    let run = lab.record("--duration 0.5 -- sh job.sh").run;
    let pid = run.figure("pid").to_string();
    let warning = run.stderr.lines().find(|line| line.contains("left running"));
    assert!(warning.is_some_and(|line| line.contains(&pid)), "{}", run.stderr);
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    assert!(status.contains("S (sleeping)"), "{status}");
}

#[test]
fn the_command_runs_as_it_would_without_perfkit() {
    let Some(lab) = Lab::new(&[]) else { return };
    let script = "cat; ulimit -n; nice; cut -d' ' -f40,41 /proc/self/stat; ls /proc/self/fd
                  grep -E 'Sig(Blk|Ign)|Cpus_allowed' /proc/self/status";
    lab.write("job.sh", script);
    let [alone, profiled] = ["", "perfkit record --"]
        .map(|prefix| lab.run(&format!("ulimit -Sn 1000; echo input | {prefix} sh job.sh")).stdout);
    assert!(alone.starts_with("input\n1000\n"), "{alone}");
    assert_eq!(profiled, alone);
}
