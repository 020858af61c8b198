//! Parquet files and the agent's store, read by DuckDB and by perfkit.

use std::collections::BTreeMap;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Cgroup, Lab, objects};

const FIELDS: &str = "start, duration, host, task, cgroup, pid, process, tid, thread, state, \
                      labels::JSON AS labels, event, stack, modules, count, period";

fn query(lab: &Lab, sql: &str) -> Vec<Value> {
    lab.write("query.sql", &format!("COPY ({sql}) TO 'rows.json';"));
    lab.run("duckdb -bail < query.sql");
    objects(&lab.read("rows.json"))
}

/// The count and the period for each value of the other fields.
fn sums(rows: impl IntoIterator<Item = Value>) -> BTreeMap<String, [u64; 2]> {
    let mut sums = BTreeMap::<_, [u64; 2]>::new();
    for mut row in rows {
        let fields = row.as_object_mut().unwrap();
        fields.remove("weight_ms");
        let [count, period] = ["count", "period"].map(|it| fields.remove(it).unwrap());
        let sum = sums.entry(row.to_string()).or_default();
        *sum = [sum[0] + count.as_u64().unwrap(), sum[1] + period.as_u64().unwrap()];
    }
    sums
}

#[test]
fn the_store_holds_exactly_the_samples_of_stdout() {
    let Some(lab) = Lab::with("split", &["duckdb"]) else { return };
    let agent = "perfkit agent -F 999 --interval 100ms --host web_1 --label 'a=\"é' --stdout";
    let lines = lab.run(&format!("{agent} --store s --store-file-time 1s -- ./split 2000")).stdout;
    let rows = query(&lab, &format!("SELECT {FIELDS} FROM 's/date=*/*.parquet'"));
    assert_eq!(sums(rows), sums(objects(&lines)));
    assert!(lab.run("ls s/date=*/*.parquet").stdout.lines().count() > 1);

    let kept = objects(&lines).into_iter().filter(|row| !row["tid"].is_null());
    let kept: u64 = kept.map(|row| row["count"].as_u64().unwrap()).sum();
    let folded = lab.run("perfkit convert s --host web_1 --format folded -o -").stdout;
    let count = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    assert_eq!(folded.lines().map(count).sum::<u64>(), kept);
    assert!(kept > 1000 && folded.contains("main;heavy"), "{folded}");
}

#[test]
fn a_killed_agent_stores_each_interval_once() {
    let Some(lab) = Lab::with("split", &["duckdb"]) else { return };
    let busy = lab.start("./split 60000");
    let agent = format!(
        "perfkit agent -p {} --interval 50ms --store s --store-file-time 200ms",
        busy.pid()
    );
    for round in 0..3 {
        let name = format!("{round}.json");
        let running = lab.start(&format!("{agent} --stdout > {name}"));
        running.wait_until("it printed", || lab.has(&name) && !lab.read(&name).is_empty());
        std::thread::sleep(Duration::from_millis(400 + 70 * round));
        running.signal(Signal::KILL);
        running.finish();
    }
    lab.run(&format!("{agent} --duration 100ms"));
    let stored = sums(query(&lab, &format!("SELECT {FIELDS} FROM 's/date=*/*.parquet'")));
    for round in 0..3 {
        let text = lab.read(&format!("{round}.json"));
        let mut printed = objects(&text[..text.rfind('\n').unwrap()]);
        // The two sinks run side by side, so either may be ahead at the end.
        let is_stored = |row: &Value| sums([row.clone()]).keys().all(|it| stored.contains_key(it));
        printed.truncate(printed.iter().rposition(is_stored).expect("nothing was stored") + 1);
        for (row, sum) in sums(printed) {
            assert_eq!(stored.get(&row), Some(&sum), "{row}");
        }
    }
    assert_eq!(lab.run("find s -name '*.batch'").stdout, "");
}

#[test]
fn a_recording_in_parquet_reports_as_its_perf_data_does() {
    let Some(lab) = Lab::with("split", &["duckdb"]) else { return };
    lab.run("perfkit record -e cpu-clock -o a.data -o a.parquet -- ./split 200");
    for view in ["convert --format folded --annotate -o -", "report --view cpu --format csv"] {
        let expected = lab.run(&format!("perfkit {view} a.data")).stdout;
        assert_eq!(lab.run(&format!("perfkit {view} a.parquet")).stdout, expected);
        assert_eq!(lab.run(&format!("gzip < a.parquet | perfkit {view} -")).stdout, expected);
    }
    lab.run("duckdb -c \"COPY (SELECT 1 AS count) TO 'other.parquet'\"");
    lab.attempt("perfkit report other.parquet").expect_error(&["other.parquet", "did not write"]);
}

#[test]
fn a_file_of_version_1_still_opens() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    let corpus = "\"$PROGRAMS/../corpus/parquet\"";
    lab.run(&format!("perfkit convert {corpus}/version-1.parquet --annotate -o a.folded"));
    lab.run(&format!("cmp a.folded {corpus}/version-1.expected.folded"));
}

#[test]
fn a_report_on_a_store_spans_its_intervals() {
    let Some(lab) = Lab::with("forks", &[]) else { return };
    let Some(cgroup) = Cgroup::new("spans") else { return };
    // Each of the many processes has only a moment of the one interval.
    let load = cgroup.around("./forks 100 5000");
    lab.run(&format!("perfkit agent -F 999 --interval 60m --store s -- {load}"));
    let report = format!("perfkit report s --view process --cgroup {}", cgroup.path.display());
    let rows = lab.run(&format!("{report} --format json")).stdout;
    let percent: f64 = objects(&rows).iter().flat_map(|row| row["weight_pct"].as_f64()).sum();
    assert!((20.0..150.0).contains(&percent), "{percent}% of one CPU: {rows}");
    lab.attempt(&format!("{report} -o s.folded"))
        .expect_wrong_usage(&["s.folded", "perfkit convert"]);
}
