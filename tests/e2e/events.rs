//! Events, their modifiers and their rates.

use std::collections::BTreeSet;

use crate::harness::{HZ, Lab, Stack, allowed_cpus, parse_script};

fn is_in_kernel(stack: &Stack) -> bool {
    stack.leaf().ends_with("_[k]")
}

#[test]
fn the_u_modifier_keeps_only_user_samples() {
    let Some(lab) = Lab::with("modes", &[]) else { return };
    let recording = lab.record("-e cpu-clock:u --annotate -- ./modes 300");
    recording.stacks.filter(is_in_kernel).expect_none();
    recording.stacks.expect_share(90.0, |stack| stack.has("in_user"));
}

#[test]
fn the_k_modifier_keeps_only_kernel_samples() {
    let Some(lab) = Lab::with("modes", &[]) else { return };
    let recording = lab.record("-e cpu-clock:k --annotate -- ./modes 300");
    recording.stacks.expect_share(100.0, is_in_kernel);
    recording.expect_sampled("in_kernel", &recording.run);
}

#[test]
fn a_clock_is_sampled_by_frequency_or_by_period() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    for (event, rate, period) in [
        ("cpu-clock", "", 1e9 / HZ),
        ("cpu-clock", "-F 2500", 400_000.0),
        ("cpu-clock", "-c 700000", 700_000.0),
        ("task-clock", "-c 700000", 700_000.0),
    ] {
        let recording = lab.record(&format!("-e {event} {rate} -o out.txt -- ./split 300"));
        let count = recording.stacks.through("main").total();
        recording.expect_count(count, recording.run.seconds_in("main"), 1e9 / period, 10.0);
        for sample in parse_script(&lab.read("out.txt")) {
            assert_eq!((&*sample.event, sample.period), (event, period as u64));
        }
    }
}

#[test]
fn the_default_event_is_cpu_clock_and_no_other_is_tried() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let said = lab.run("perfkit record -v -o out.txt -- ./split 100").stderr;
    assert!(!said.contains("cycles"), "{said}");
    let events =
        BTreeSet::from_iter(parse_script(&lab.read("out.txt")).into_iter().map(|s| s.event));
    assert_eq!(events, ["cpu-clock".to_owned()].into());
}

#[test]
fn every_page_fault_is_sampled_where_it_happens() {
    let Some(lab) = Lab::with("faults", &[]) else { return };
    for mode in ["", "--aggregate"] {
        let recording = lab.record(&format!("{mode} -e page-faults -c 1 -- ./faults 5000"));
        let faults = recording.stacks.filter(|stack| stack.leaf() == "touch");
        // The function's own code may have to be paged in.
        let expected = 5000u64.saturating_sub(recording.all_lost())..=5001;
        assert!(expected.contains(&faults.total()), "{:?}\n{faults}", recording.lost);
        faults.expect_share(99.0, |s| s.root() == "_start" && s.has_call("main", "touch"));
    }
}

#[test]
fn a_period_takes_one_page_fault_in_so_many() {
    let Some(lab) = Lab::with("faults", &[]) else { return };
    let recording = lab.record("-e faults -c 20 -o out.txt -- ./faults 20000");
    let count = recording.stacks.through("touch").total();
    assert!(count + recording.all_lost() >= 950 && count <= 1050, "{}", recording.stacks);
    assert!(parse_script(&lab.read("out.txt")).iter().all(|sample| sample.period == 20));
}

#[test]
fn the_highest_frequency_is_accepted() {
    let Some(lab) = Lab::with("faults", &[]) else { return };
    // A hardware event at this rate could make the kernel lower its limit for the whole machine.
    let stacks = lab.record("-e page-faults -F max --weight samples -- ./faults 20000").stacks;
    stacks.expect_share(50.0, |stack| stack.has("touch"));
}

#[test]
fn idle_samples_are_kept_only_on_request() {
    let Some(lab) = Lab::new(&[]) else { return };
    let is_idle = |stack: &Stack| {
        let is_halted = ["safe_halt", "idle"].iter().any(|end| stack.leaf().ends_with(end));
        stack.comm.starts_with("swapper") && is_halted
    };
    lab.record("-a -e cpu-clock --duration 0.5").stacks.filter(is_idle).expect_none();

    // Busy or idle, a CPU then gives a sample at each tick.
    let cpu = allowed_cpus()[0];
    let recording = lab.record(&format!("-C {cpu} -e cpu-clock --idle --duration 0.5"));
    recording.expect_count(recording.stacks.total(), 0.5, HZ, 5.0);
}
