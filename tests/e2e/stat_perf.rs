//! `perfkit stat --backend perf`, with the real perf and with stand-ins for broken ones.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::harness::{Cgroup, Lab, wait_until};
use crate::stat_text::objects;

const STAT: &str = "perfkit stat --backend perf --json";
const SPIN: &str = "timeout 0.3 sh -c \"while :; do :; done\"";
const HANG: &str = "echo $$ > pids; sleep 600 & echo $! >> pids; touch hanging; wait";
const ANSWER_PROBE: &str = "[ $1 = --version ] && exit";

fn with_stand_in(script: &str) -> Option<Lab> {
    let lab = Lab::for_any_user(&[])?;
    lab.write("bin/perf", &format!("#!/bin/sh\n{script}\n"));
    lab.run("chmod +x bin/perf");
    Some(lab)
}

fn expect_none_left(lab: &Lab) {
    for pid in lab.read("pids").lines() {
        let status = || fs::read_to_string(format!("/proc/{pid}/stat"));
        wait_until("the stand-in is gone", || status().map_or(true, |it| it.contains(") Z ")));
    }
}

#[test]
fn a_missing_perf_is_named() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    lab.attempt(&format!("PATH=$PWD/bin {STAT} --duration 1")).expect_error(&["PATH", "install"]);
}

#[test]
fn a_failing_perf_is_quoted_and_nothing_is_launched() {
    for before in ["", ANSWER_PROBE] {
        let script =
            format!("{before}\nsleep 600 >&- & echo $! > pids; echo broken in $LC_ALL >&2; exit 3");
        let Some(lab) = with_stand_in(&script) else { return };
        lab.attempt(&format!("{STAT} touch launched")).expect_error(&["3", "broken in C"]);
        assert!(!lab.has("launched"));
        expect_none_left(&lab);
    }
}

#[test]
fn a_perf_that_hangs_at_any_stage_is_killed_with_its_children() {
    let start = Instant::now();
    let stages = [
        (String::new(), "--version"),
        (ANSWER_PROBE.into(), "start counting"),
        (format!("{ANSWER_PROBE}; echo '# counting'"), "after its duration"),
    ];
    let runs = stages.map(|(before, stage)| {
        let lab = with_stand_in(&format!("{before}\necho stuck >&2; {HANG}"))?;
        Some((lab.start(&format!("{STAT} -e cs --duration 0.1")), lab, stage))
    });
    for (run, lab, stage) in runs.into_iter().flatten() {
        run.finish().expect_error(&["timed out", stage, "stuck"]);
        expect_none_left(&lab);
    }
    assert!(start.elapsed() < Duration::from_secs(15));
}

#[test]
fn an_interrupt_kills_a_hanging_perf() {
    let Some(lab) = with_stand_in(HANG) else { return };
    let run = lab.start(STAT);
    run.wait_until("perf hangs", || lab.has("hanging"));
    run.signal(Signal::INT);
    run.finish().expect_error(&["interrupted"]);
    expect_none_left(&lab);
}

#[test]
fn a_command_is_counted_with_its_children_and_keeps_its_status() {
    let Some(lab) = Lab::new(&["perf"]) else { return };
    let touch = "dd if=/dev/zero of=/dev/null bs=4k count=1 2>/dev/null";
    let faults = |flags: &str, script: &str| {
        let line = format!("{STAT} -e faults {flags} sh -c '{script}; exit 7'; [ $? = 7 ]");
        objects(&lab, &line)[0]["counters"]["faults"].as_f64().unwrap()
    };
    let many = format!("for i in $(seq 20); do {touch}; done");
    let all = faults("", &many);
    assert!(all > 1000.0, "{all}");
    let late = faults("-D 1s", &format!("{many}; sleep 1.5; {many}"));
    assert!((0.8..1.2).contains(&(late / all)), "{late} of {all}");
}

#[test]
fn cgroups_keep_their_typed_names_and_agree_with_the_kernel() {
    let Some(lab) = Lab::new(&["perf"]) else { return };
    let (Some(busy), Some(idle)) = (Cgroup::new("busy+"), Cgroup::new("idle")) else { return };
    let names = format!("{},{}", busy.path.display(), idle.name);
    let found =
        objects(&lab, &format!("{STAT} -e cpu-clock,cs -G {names} {}; true", busy.around(SPIN)));
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| it["cgroup"].as_str().unwrap())).join(","),
        names
    );
    let stat = fs::read_to_string(busy.path.join("cpu.stat")).unwrap();
    let used = stat.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1e3;
    let counted = found[0]["counters"]["cpu_clock"].as_f64().unwrap();
    assert!((0.8..1.5).contains(&(counted / used)), "{counted} ms of {used}");
    assert_eq!(found[1]["counters"]["cpu_clock"], 0);
}

#[test]
fn intervals_follow_each_other_for_the_whole_duration() {
    let Some(lab) = Lab::new(&["perf"]) else { return };
    let found = objects(&lab, &format!("{STAT} -e cpu-clock -C 0 -A -I 100 --duration 0.55"));
    let field = |index: usize, name: &str| found[index][name].as_f64().unwrap();
    assert!(found.len() > 1 && field(found.len() - 1, "interval") > 0.5, "{found:?}");
    for index in 1..found.len() {
        let gap = field(index, "timestamp") - field(index - 1, "timestamp");
        assert!((gap - field(index - 1, "duration")).abs() < 0.005, "{found:?}");
        assert!(found[index]["cpu"] == 0 && found[index]["backend"] == "perf");
    }
}
