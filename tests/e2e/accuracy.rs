//! The counts are right and the stacks are whole, in programs without frame pointers.

use crate::harness::{HZ, Lab, Recording, Stack, objects, skip};

fn expect_three_to_one(flags: &str) {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let recording = lab.record(&format!("{flags} -- ./split 2000"));
    let Recording { stacks, run, .. } = &recording;
    recording.expect_count(stacks.total(), run.seconds_in("main"), HZ, 3.0);
    let is_mostly_there = stacks.total() as f64 >= 0.9 * run.seconds_in("main") * HZ;
    assert!(is_mostly_there, "too much was lost: {:?}", recording.lost);

    let [heavy, light] = ["heavy", "light"].map(|name| stacks.through(name).total() as f64);
    let (share, truth) = (heavy / (heavy + light), run.figure("heavy") / run.figure("main"));
    // All that was lost may have belonged to one of the two.
    let unseen = (run.seconds_in("main") * HZ - heavy - light).max(0.0);
    let doubt = 0.75 * unseen.min(recording.all_lost() as f64) / (heavy + light);
    assert!((share - truth).abs() <= 0.015 + doubt, "{share} against {truth}:\n{stacks}");
    stacks.expect_share(99.0, |stack| {
        stack.root() == "_start"
            && stack.has_call("main", "heavy") != stack.has_call("main", "light")
    });
}

#[test]
fn a_split_of_three_to_one_is_reported_as_such() {
    expect_three_to_one("");
}

#[test]
fn counting_in_the_kernel_reports_the_same_split() {
    expect_three_to_one("--aggregate");
}

fn expect_whole_stacks_through_qsort(flags: &str) {
    let Some(lab) = Lab::with("sort", &[]) else { return };
    let recording = lab.record(&format!("{flags} -- ./sort 1000"));
    let Recording { stacks, complete, truncated, run, .. } = &recording;
    recording.expect_sampled("sort", run);
    stacks.expect_share(99.0, |stack| stack.root() == "_start" && stack.has_call("main", "sort"));
    assert!(complete * 100 >= stacks.total() * 99, "{truncated:?}");
    let is_called_back = |stack: &Stack| stack.has("compare") && !stack.has_call("sort", "compare");
    stacks.expect_share(5.0, is_called_back);
}

#[test]
fn stacks_are_whole_through_qsort() {
    expect_whole_stacks_through_qsort("-g");
}

#[test]
fn counted_stacks_are_whole_through_qsort() {
    expect_whole_stacks_through_qsort("--aggregate");
}

#[test]
fn copied_stacks_are_whole_through_qsort() {
    expect_whole_stacks_through_qsort("--call-graph dwarf");
}

#[test]
fn perfs_size_of_a_copy_is_accepted() {
    expect_whole_stacks_through_qsort("--call-graph dwarf,8192");
}

#[test]
fn a_freshly_built_ebpf_object_works_as_the_checked_in_one_does() {
    if std::env::var_os("PERFKIT_FRESH_EBPF").or_else(|| skip("PERFKIT_FRESH_EBPF")).is_some() {
        expect_whole_stacks_through_qsort("--ebpf-object \"$PERFKIT_FRESH_EBPF\"");
    }
}

#[test]
fn frame_pointers_are_followed_on_request_and_where_there_is_no_table() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    for (compiler, flags) in [("", "--call-graph fp"), ("-fno-asynchronous-unwind-tables", "")] {
        lab.build("split.c", &format!("-fno-omit-frame-pointer {compiler}"));
        let recording = lab.record(&format!("{flags} -- ./split 400"));
        let heavy = recording.stacks.filter(|stack| stack.leaf() == "heavy");
        heavy.expect_share(99.0, |stack| stack.has_call("main", "heavy"));
    }
}

#[test]
fn stacks_that_frame_pointers_cannot_finish_are_not_called_whole() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let Recording { stacks, complete, .. } = lab.record("--call-graph fp -- ./split 300");
    stacks.through("heavy").expect_share(100.0, |stack| stack.root() == "[truncated]");
    assert!(complete * 2 < stacks.total(), "{complete} are whole:\n{stacks}");
}

#[test]
fn children_that_live_for_half_a_millisecond_get_their_samples() {
    let Some(lab) = Lab::with("forks", &[]) else { return };
    // At this rate, chance moves the count by less than 2%.
    let recording = lab.record("-F 1999 -- ./forks 1500 500");
    let children = recording.stacks.through("child");
    recording.expect_count(children.total(), recording.run.seconds_in("child"), 1999.0, 10.0);
    children.expect_share(99.0, |stack| stack.passes_through(&["_start", "main", "child"]));
}

#[test]
fn samples_that_are_counted_in_the_kernel_keep_their_periods() {
    let Some(lab) = Lab::with("uneven_faults", &["perf"]) else { return };
    let flags = "-e page-faults -F 999";
    lab.run(&format!("perfkit record --aggregate {flags} -o out.data -- ./uneven_faults"));
    let by_perf = lab.run("perf script -i out.data -F period,ip,sym").stdout;
    let recorded = by_perf.split_terminator("\n\n").map(|sample| {
        (sample.contains("dense"), sample.split_whitespace().next().unwrap().parse().unwrap())
    });
    let rows = objects(&lab.run(&format!("perfkit agent {flags} -- ./uneven_faults")).stdout);
    let rows = rows.iter().filter_map(|row| {
        Some((row["stack"].to_string().contains("dense"), row["period"].as_f64()?))
    });
    for periods in [Vec::from_iter(recorded), Vec::from_iter(rows)] {
        let all: f64 = periods.iter().map(|it| it.1).sum();
        let dense: f64 = periods.iter().filter(|it| it.0).map(|it| it.1).sum();
        println!("{dense} of {all}");
        // The program makes 180,000 of its 200,000 faults there.
        assert!((0.85..0.95).contains(&(dense / all)) && all > 150_000.0, "{dense} of {all}");
    }
}
