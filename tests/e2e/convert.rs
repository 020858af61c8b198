//! `perfkit convert` on perf's own text, and on bad input.

use crate::harness::Lab;

const SAMPLE: &str = "app 7 [001] 5.000001: 1000 cpu-clock: \n\t1 leaf+0x1 (/a)\n\t2 main (/a)\n\n";

pub fn folded(lab: &Lab, arguments: &str) -> String {
    lab.run(&format!("perfkit convert {arguments} -o - --format folded")).stdout
}

#[test]
fn every_layout_of_perf_script_gives_the_same_stacks() {
    let Some(lab) = Lab::new(&["gcc", "perf"]) else { return };
    lab.build("split.c", "-g -fno-omit-frame-pointer && mv split '#my app 12'");
    let with_comm = "+pid +misc,+tod +srcline +addr +iregs +insn,+insnlen -time -event -time,-event \
        comm,ip,sym,dso comm,period,ip,sym,dso comm,tid,addr,ip,sym,dso";
    let without = "ip,sym,dso,srcline event,ip,sym,dso time,ip,sym,dso cpu,ip,sym,dso";
    for chains in ["-g", ""] {
        let flags = "-q -k mono -d --sample-cpu -I -e cpu-clock -c 1000000";
        lab.run(&format!("perf record -o perf.data {flags} {chains} './#my app 12' 30"));
        let read = |options: &str| {
            lab.run(&format!("perf script -i perf.data --no-inline {options} > text"));
            let finished = lab.run("perfkit convert text -o - --format folded");
            assert_eq!(finished.stderr, "", "{chains} {options}");
            finished.stdout
        };
        let expected = read("");
        assert!(expected.starts_with("#my app 12;") && expected.contains("heavy "), "{expected}");
        assert_eq!(read("--header --ns --show-mmap-events --show-task-events"), expected);
        for fields in with_comm.split_whitespace() {
            assert_eq!(read(&format!("-F {fields}")), expected, "{chains} {fields}");
        }
        let expected = read("-F ip,sym,dso");
        assert!(expected.contains("heavy "), "{expected}");
        for fields in without.split(' ') {
            assert_eq!(read(&format!("-F {fields}")), expected, "{chains} {fields}");
        }
    }
}

#[test]
fn text_reads_the_same_however_it_was_saved() {
    let Some(lab) = Lab::for_any_user(&["gzip"]) else { return };
    // Enough for several batches and buffers.
    lab.write("a", &SAMPLE.repeat(20_000));
    lab.write("b", &format!("\u{feff}\n{}", SAMPLE.repeat(20_000)).replace('\n', "\r\n"));
    lab.run(r"gzip -k a; printf 'caf\351;main 2\n' > latin");
    for input in ["a", "-i b", "a.gz", "- < a.gz"] {
        assert_eq!(folded(&lab, input), "app;main;leaf 20000\n", "{input}");
    }
    assert_eq!(folded(&lab, "a latin"), "app;main;leaf 20000\ncaf\u{fffd};main 2\n");
}

#[test]
fn stray_lines_and_cuts_are_told() {
    let Some(lab) = Lab::for_any_user(&["gzip"]) else { return };
    let warning = "Warning:\nProcessed 9 events and lost 1 chunks!\n\nCheck IO/CPU overload!\n\n";
    let lost = "app 7 [001] 5.000002: PERF_RECORD_LOST lost 12\n";
    lab.write("a", &[warning, SAMPLE, warning, lost, &SAMPLE[..SAMPLE.len() - 8]].concat());
    let finished = lab.run("perfkit convert a -o - --format folded");
    assert_eq!(finished.stdout, "app;[truncated];leaf 1\napp;main;leaf 1\n");
    for words in ["skipped 6 lines", "line 1: \"Warning:\"", "cut off", "lost samples", "(12)"] {
        assert!(finished.stderr.contains(words), "{words}: {}", finished.stderr);
    }
    let finished = lab.run("gzip < a | head -c -9 | perfkit convert - -o - --format folded");
    assert!(finished.stdout.contains("app;main;leaf 1") && finished.stderr.contains("gzip"));
}

#[test]
fn the_wrong_kind_of_file_is_named_and_nothing_is_written() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    lab.write("sample", SAMPLE);
    lab.write("deep", &format!("{} 1\n", "f;".repeat(70_000)));
    lab.run("perfkit convert sample -o a.pb.gz -o a.svg");
    let stat = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/perf-stat");
    for (source, words) in [
        ("true", "empty"),
        ("echo '# captured on: today'", "no samples"),
        (&format!("cat '{stat}/default.txt'"), "`perf stat` text"),
        (&format!("cat '{stat}/interval.txt'"), "`perf stat` text"),
        ("cat /bin/sh", "a program"),
        ("cat a.svg", "SVG"),
        ("echo '{\"a\": 1}'", "JSON"),
        ("echo Dear reader,", "other text, starting \"Dear reader,\""),
        ("gzip -d < a.pb.gz | head -c 70", "pprof that is cut off"),
        ("cat /dev/zero", "over the limit of 4 MiB"),
        ("cat deep", "line 1: a stack is over the limit of 65536 frames"),
    ] {
        lab.attempt(&format!("{source} | perfkit convert - -o out.folded"))
            .expect_error(&["stdin", words]);
        assert!(!lab.has("out.folded"));
    }
}
