//! Every sample that was due is in the output or in a named counter, and no other is counted.

use std::collections::BTreeSet;

use rustix::process::Signal;

use crate::harness::{Finished, HZ, Lab, Process, Recording, allowed_cpus, parse_script};

/// Lets a program do all its work while perfkit is stopped.
fn record_while_stopped(lab: &Lab, flags: &str, program: Process) -> (Recording, Finished) {
    lab.record_during(&format!("{flags} -o out.data -p {}", program.pid()), |perfkit| {
        perfkit.signal(Signal::STOP);
        let finished = program.finish();
        perfkit.signal(Signal::CONT);
        finished
    })
}

#[test]
fn what_a_full_buffer_drops_is_counted_shown_and_seen_by_perf() {
    const FAULTS: u64 = 400_000;
    let Some(lab) = Lab::with("faults", &["perf"]) else { return };
    let program = lab.start(&format!("./faults {FAULTS}"));
    let (recording, _) = record_while_stopped(&lab, "-e page-faults -c 1", program);
    let (samples, lost) = (recording.stacks.total(), &recording.lost);
    let dropped = *lost.get("buffer_full").expect("the buffer never filled");
    // Starting and ending the program takes a few faults more.
    assert!((FAULTS..FAULTS + 200).contains(&(samples + dropped)), "{samples} and {lost:?}");

    let said = &recording.run.stderr;
    let warning = said.lines().find(|line| line.contains(&format!("warning: {dropped} lost")));
    assert!(warning.is_some_and(|line| line.contains("buffer_full")), "{said}");
    let records = lab.run("perf script -i out.data --show-lost-events -F comm").stdout;
    let count = |line: &str| line.split_once("PERF_RECORD_LOST lost ")?.1.parse::<u64>().ok();
    assert_eq!(records.lines().filter_map(count).sum::<u64>(), recording.all_lost());
}

#[test]
fn a_stopped_perfkit_accounts_for_every_tick_of_a_fast_clock() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    for mode in ["--call-graph auto", "--call-graph dwarf", "--aggregate"] {
        let program = lab.start("sh -c 'cat; exec ./split 600'");
        let flags = format!("-e cpu-clock -F 9999 {mode}");
        let (recording, split) = record_while_stopped(&lab, &flags, program);
        let accounted = recording.stacks.total() + recording.all_lost();
        recording.expect_count(accounted, split.seconds_in("main"), 9999.0, 5.0);
    }
}

#[test]
fn a_late_tick_weighs_one_period_since_those_it_skipped_are_lost() {
    let Some(lab) = Lab::new(&[]) else { return };
    let recording = lab.record("-a -c 20000 -o out.txt -- sh -c 'seq 200 | xargs -n 1 true'");
    assert!(recording.all_lost() > 0, "no tick was late");
    let periods =
        BTreeSet::from_iter(parse_script(&lab.read("out.txt")).iter().map(|it| it.period));
    assert_eq!(periods, [20_000].into());
}

#[test]
fn idle_cpus_and_sleeping_targets_are_not_taken_for_losses() {
    let Some(lab) = Lab::new(&[]) else { return };
    for target in ["-a", "-a --aggregate", ""] {
        let recording = lab.record(&format!("-e cpu-clock {target} -- sleep 0.7"));
        let ticks = 0.7 * HZ * allowed_cpus().len() as f64;
        let most = 0.05 * ticks + recording.stolen * HZ;
        assert!(recording.all_lost() as f64 <= most, "{target}: {:?} of {ticks}", recording.lost);
    }
}
