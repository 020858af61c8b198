//! `--delay` and `--duration`.

use crate::harness::{Lab, Recording, parse_script};

#[test]
fn no_sample_comes_from_outside_the_window() {
    let Some(lab) = Lab::with("stages", &[]) else { return };
    let Recording { stacks, run, stolen, .. } =
        lab.record("--delay 450 --duration 0.6 -o out.txt -- ./stages 400 1150");
    stacks.filter(|stack| stack.has("before") || stack.has("after")).expect_none();
    stacks.expect_share(99.0, |stack| stack.has("during"));

    let times = Vec::from_iter(parse_script(&lab.read("out.txt")).iter().map(|s| s.time));
    let [first, last] = [f64::min, f64::max].map(|end| times.iter().copied().reduce(end).unwrap());
    let [forked, started] = ["forked", "started"].map(|moment| run.figure(moment) / 1e9);
    assert!(first >= forked + 0.45, "the first sample is {}s after the fork", first - forked);
    assert!(last - first <= 0.61 + stolen, "the samples span {}s", last - first);
    // On a busy machine the program may be waiting for a CPU at either end.
    assert!(first < started + 0.55 + stolen && last > forked + 0.95 - stolen, "{first} to {last}");
}

#[test]
fn counts_keep_to_the_window_too() {
    let Some(lab) = Lab::with("stages", &[]) else { return };
    let stacks = lab.record("--aggregate -D 0.3s --duration 300ms -- ./stages 250 700").stacks;
    stacks.filter(|stack| stack.has("before") || stack.has("after")).expect_none();
    stacks.expect_share(98.0, |stack| stack.has("during"));
}

#[test]
fn a_library_loaded_during_the_delay_is_named_and_unwound() {
    let Some(lab) = Lab::with("host", &[]) else { return };
    lab.build("plugin.c", "-shared -fPIC");
    let recording = lab.record("--delay 300 -- ./host 400 300");
    recording.expect_sampled("plugin_work", &recording.run);
    let stacks = recording.stacks.through("plugin_work");
    stacks.expect_share(99.0, |s| s.root() == "_start" && s.has_call("main", "plugin_work"));
}

#[test]
fn a_command_that_ends_before_the_delay_is_explained() {
    let Some(lab) = Lab::new(&[]) else { return };
    lab.write("perf.data", "earlier");
    lab.attempt("perfkit record --delay 1m -- true").expect_error(&["true ended", "--delay"]);
    assert_eq!(lab.read("perf.data"), "earlier");
}
