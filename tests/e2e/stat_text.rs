//! `perfkit stat --input` reads whatever `perf stat` prints.

use std::fs;

use serde_json::{Value, json};

use crate::harness::Lab;

const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/perf-stat");

pub fn objects(lab: &Lab, line: &str) -> Vec<Value> {
    crate::harness::objects(&lab.run(line).stdout)
}

fn size(objects: &[Value]) -> usize {
    let size = |it: &Value| {
        it["counters"].as_object().unwrap().len() + it["not_supported"].as_array().unwrap().len()
    };
    objects.iter().map(size).sum()
}

#[test]
fn the_corpus_gives_its_expected_values_also_through_our_own_rows() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    let names = fs::read_dir(CORPUS).unwrap().map(|it| it.unwrap().path().display().to_string());
    let cases = Vec::from_iter(names.filter_map(|it| Some(it.strip_suffix(".txt")?.to_owned())));
    assert_eq!(cases.len(), 29);
    for case in cases {
        let expected = fs::read(format!("{case}.expected.json")).unwrap();
        let expected: Vec<Value> = serde_json::from_slice(&expected).unwrap();
        for then in ["", "-x, | perfkit stat --input -"] {
            let found = objects(&lab, &format!("perfkit stat --input '{case}.txt' {then} --json"));
            assert_eq!(size(&found), expected.len(), "{case}");
            for row in &expected {
                let is_here =
                    |it: &&Value| ["cgroup", "cpu", "interval"].iter().all(|k| it[k] == row[k]);
                let object = found.iter().find(is_here).unwrap_or_else(|| panic!("{case}: {row}"));
                let key = row["event"].as_str().unwrap().to_lowercase().replace('-', "_");
                let lists = |list: &str| object[list].as_array().unwrap().contains(&json!(key));
                let (value, status) = (object["counters"][&key].as_f64(), &row["status"]);
                let zero = (status == "not counted").then_some(0.0);
                assert_eq!(value, row["value"].as_f64().or(zero), "{case}: {row}");
                assert_eq!(lists("not_counted"), status == "not counted", "{case}: {row}");
                assert_eq!(lists("not_supported"), status == "not supported", "{case}: {row}");
            }
        }
    }
}

#[test]
fn the_oldest_rows_give_one_object_for_their_cgroup() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    lab.write("in", "\u{feff}123,cycles,cgroup1\r\n\r\n0.123,task-clock,cgroup1");
    let expected = json!({
        "timestamp": null, "duration": null, "interval": null, "cgroup": "cgroup1", "cpu": null,
        "scope": null, "backend": null, "counters": {"cycles": 123, "task_clock": 0.123},
        "not_supported": [], "not_counted": [],
    });
    assert_eq!(objects(&lab, "perfkit stat --input in --json"), [expected]);
}

#[test]
fn a_line_that_cannot_be_placed_is_named_and_nothing_is_written() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    for (text, words) in [
        ("1,cycles\ngarbage\n", ["line 2", "garbage"]),
        ("1,234,cycles\n", ["line 1", "locale"]),
        (&"1".repeat(70_000), ["line 1", "limit"]),
        ("\n", ["no counts", "stderr"]),
    ] {
        lab.write("in", text);
        lab.attempt("perfkit stat --input in --json -o out").expect_error(&words);
        assert!(!lab.has("out"));
    }
}

#[test]
fn the_table_has_rates_and_ratios_and_goes_where_it_is_told() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    lab.write("in", "500.00 msec task-clock\n1,000,000,000 cycles (50.00%)\n2,500,000,000 instructions\n1,500 cs\n2.0 seconds time elapsed\n");
    let table = lab.run("perfkit stat --input in").stderr;
    for part in ["0.250 CPUs utilized", "2.000 GHz", "(50.00%)", "2.500 insn per", "3.000 K/sec"] {
        assert!(table.contains(part), "{part}: {table}");
    }
    lab.run("perfkit stat --input in -o file && perfkit stat --input in --log-fd 7 7>fd");
    assert_eq!([lab.read("file"), lab.read("fd")], [table.clone(), table]);
    lab.attempt("perfkit stat --input in --log-fd 77").expect_error(&["--log-fd 77"]);
}

#[test]
fn the_installed_perf_is_read_in_every_layout() {
    let Some(lab) = Lab::new(&["perf"]) else { return };
    for options in [
        "-r 2",
        "-a -A -I 20",
        "-a --per-core -I 20 --summary",
        "-a --per-node",
        "-a --for-each-cgroup / -r 2",
        "--per-thread -p $$",
    ] {
        for layout in ["", "-x,", "-x ' '", "--json"] {
            lab.run(&format!(
                "perf stat -o in {layout} {options} -e cpu-clock,cs,cycles sleep 0.03"
            ));
            let found = objects(&lab, "perfkit stat --input in --json");
            let text = lab.read("in");
            let rows = text
                .lines()
                .filter(|it| ["cpu-clock", "cs", "cycles"].iter().any(|event| it.contains(event)));
            assert_eq!(size(&found), rows.count(), "{text}");
            assert!(found.iter().all(|it| it["counters"]["cpu_clock"].is_number()), "{text}");
            assert_eq!(found[0]["cgroup"] == "/", options.contains("cgroup"), "{text}");
        }
    }
}

#[test]
fn the_installed_perf_is_read_however_verbose_and_whatever_a_thread_is_called() {
    let Some(lab) = Lab::new(&["perf"]) else { return };
    let name = "1,a-2 #3;b-4,5";
    let script = format!("printf '{name}' > /proc/$$/comm; echo ready 1; while :; do :; done");
    lab.write("busy.sh", &script);
    let busy = lab.start("sh busy.sh");
    busy.figure("ready");
    for layout in
        ["", "-x,", "-x ';'", "-x ' '", "--json", "-v", "-vv -x,", "-vv -I 20", "-v --json"]
    {
        let flags = format!("{layout} --per-thread -p {} -e task-clock,cycles", busy.pid());
        lab.run(&format!("perf stat {flags} sleep 0.05 2>in"));
        for then in ["", "-x, | perfkit stat -i -"] {
            let found = objects(&lab, &format!("perfkit stat -i in {then} --json"));
            assert_eq!(found[0]["scope"], format!("{name}-{}", busy.pid()), "{layout}");
            assert!(found[0]["counters"]["task_clock"].is_number(), "{layout}");
        }
    }
}

#[test]
fn a_command_s_output_before_a_table_is_skipped_with_a_warning() {
    let Some(lab) = Lab::new(&["perf"]) else { return };
    lab.run("perf stat -e faults sh -c 'echo 12 files copied; echo done' >in 2>&1");
    let run = lab.run("perfkit stat -i in --json");
    assert!(run.stdout.contains(r#""counters":{"faults":"#), "{}", run.stdout);
    assert!(run.stderr.contains("skipped before a table: 2, from line 1"), "{}", run.stderr);
}
