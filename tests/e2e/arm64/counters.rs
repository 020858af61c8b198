//! The emulated PMU, beside perf. It has seven counters, and a cycle is a nanosecond.

use super::guest::{Scenario, build, seconds, summary, whole};
use crate::harness::{Lab, objects};

#[track_caller]
fn expect_near(what: &str, found: f64, expected: f64, tolerance: f64) {
    println!("{what}: {found:.4} against {expected:.4}");
    assert!((found / expected - 1.0).abs() <= tolerance, "{what}: {found}, not {expected}");
}

/// The periods in what `perf script -F period,ip,sym` printed: those in `heavy`, and those in `light`.
fn periods(lab: &Lab, file: &str) -> [Vec<f64>; 2] {
    let text = lab.read(file);
    ["heavy", "light"].map(|name| {
        let samples =
            text.split("\n\n").filter(|sample| sample.lines().any(|line| line.ends_with(name)));
        samples.map(|sample| sample.split_whitespace().next().unwrap().parse().unwrap()).collect()
    })
}

/// Requires that each event's count is the one in perf's CSV. Returns the share of the time that perf's ran for.
fn expect_counts(lab: &Lab, ours: &str, theirs: &str) -> f64 {
    let (counters, theirs) = (&objects(&lab.read(ours))[0]["counters"], lab.read(theirs));
    let rows = theirs
        .lines()
        .filter(|line| line.contains(','))
        .map(|line| Vec::from_iter(line.split(',')));
    let running = rows.map(|row| {
        expect_near(row[2], counters[row[2]].as_f64().unwrap(), row[0].parse().unwrap(), 0.05);
        row[4].parse().unwrap()
    });
    running.reduce(f64::max).unwrap()
}

pub const CYCLES: Scenario = Scenario {
    prepare: |lab, _| {
        build(lab, "split.c", "");
        "record cycles -e cycles -F 199 -o cycles.data -- split 2000
         perf record -g -e cycles -F 199 -o perf-cycles.data -- split 2000
         for name in cycles perf-cycles; do perf script -i $name.data -F period,ip,sym > $name.txt; done
         perfkit stat --json --backend native -e cycles -o counted -- split 1000
         perf stat -x, -e cycles -o perf-counted -- split 1000".into()
    },
    check: |lab, _| {
        let stacks = whole(lab, "cycles", "split", 99.0);
        let [heavy, light] = ["heavy", "light"].map(|name| stacks.through(name).total() as f64);
        expect_near("the share of heavy", heavy / (heavy + light), 0.75, 0.05 / 0.75);
        expect_near("cycles", heavy + light, seconds(lab, "cycles", "main") * 1e9, 0.05);
        // The kernel keeps changing the period, and each sample weighs its own.
        let [ours, theirs] = ["cycles.txt", "perf-cycles.txt"].map(|file| periods(lab, file));
        assert!(ours[0].iter().any(|&period| period != ours[0][0]));
        assert_eq!(ours[0].iter().sum::<f64>(), heavy);
        expect_near("cycles in heavy, beside perf", heavy, theirs[0].iter().sum(), 0.05);
        assert_eq!(expect_counts(lab, "counted", "perf-counted"), 100.0);
    },
};

const TOO_MANY: &str = "cycles,cycles:u,instructions,instructions:u,r11,r11:u,r8,r8:u,r011,r08";

pub const CROWDED: Scenario = Scenario {
    prepare: |lab, _| {
        build(lab, "split.c", "");
        let rivals = ["cycles"; 13].join(",");
        format!(
            "perfkit stat --json --backend native -e {TOO_MANY} -o crowded -- split 1000
             perf stat -x, -e {TOO_MANY} -o perf-crowded -- split 1000
             perf stat -a -e {rivals} -o /dev/null -- sh -c 'touch counting; exec sleep 1000' &
             until [ -e counting ]; do sleep 0.1; done
             record shared -e cycles -c 5000000 -- split 2000; killall sleep; wait $! || true
             limit=/proc/sys/kernel/perf_event_max_sample_rate; before=$(cat $limit); echo 500 > $limit
             record throttled -e cycles -c 1000000 -- split 1000
             backend=perf-event record throttled-copies -e cycles -c 1000000 -- split 1000; unset backend
             perf record -e cycles -c 1000000 -o perf-throttled.data -- split 1000
             perf script -i perf-throttled.data -F comm | grep -c split > perf-throttled; echo $before > $limit"
        )
    },
    check: |lab, _| {
        assert!(expect_counts(lab, "crowded", "perf-crowded") < 80.0);
        let by_perf: f64 = lab.read("perf-throttled").trim().parse().unwrap();
        for (recording, reason, period) in [
            ("shared", "multiplexed", 5e6),
            ("throttled", "throttled", 1e6),
            ("throttled-copies", "throttled", 1e6),
        ] {
            let (summary, due) =
                (summary(lab, recording), seconds(lab, recording, "main") * 1e9 / period);
            let [taken, lost] =
                [&summary["samples"], &summary["lost"][reason]].map(|it| it.as_f64().unwrap());
            assert!(lost > due / 4.0, "{summary}");
            expect_near(&format!("{recording}, taken and lost"), taken + lost, due, 0.25);
            if reason == "throttled" {
                expect_near("taken, beside perf", taken, by_perf, 0.25);
            }
        }
    },
};
