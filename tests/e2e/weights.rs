//! Periods, events and namesakes, in real recordings and in other tools' files.

use crate::harness::{Lab, Stacks, objects};

const FOLDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/folded");

/// A function's figure in the JSON rows of a command.
fn figure(lab: &Lab, command: &str, function: &str, field: &str) -> f64 {
    let rows = objects(&lab.run(&format!("perfkit {command} --format json")).stdout);
    let row = rows.iter().find(|row| row["function"] == function || row["func"] == function);
    row.unwrap_or_else(|| panic!("no {function} in {rows:?}"))[field].as_f64().unwrap()
}

#[test]
fn a_function_with_nine_tenths_of_the_faults_has_nine_tenths_in_every_output() {
    let Some(lab) = Lab::with("uneven_faults", &["perf"]) else { return };
    let files = ["a.data", "a.txt", "a.pb.gz", "a.parquet", "a.folded"];
    let outputs = files.join(" -o ");
    let said =
        lab.run(&format!("perfkit record -e page-faults -F 999 -o {outputs} -- ./uneven_faults"));
    assert!(said.stderr.contains("folded stacks count events"), "{}", said.stderr);
    let report = lab.run("perf report -i a.data --stdio -g none --children --sort sym").stdout;
    let line = report.lines().find(|line| line.trim_end().ends_with("[.] dense")).unwrap();
    let perf: f64 = line.split('%').next().unwrap().trim().parse().unwrap();
    // The kernel adjusts the period once a tick, so some faults go to the wrong side of the change.
    assert!((80.0..99.0).contains(&perf), "{report}");
    for file in files {
        let in_report =
            figure(&lab, &format!("report {file} --view functions"), "dense", "total_pct");
        let in_hotspots = figure(&lab, &format!("hotspots {file}"), "dense", "weight_pct");
        assert!(
            (in_report - perf).abs() < 0.1 && (in_hotspots - perf).abs() < 0.1,
            "{file}: {in_report}, {perf}"
        );
    }
}

#[test]
fn the_first_event_is_shown_and_only_clocks_and_cycles_are_time() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    let sample = |(who, time, event): (&str, u32, &str)| {
        format!("{who} [000] 1.{time:03}000: {event}:\n\t1 f (/a)\n\n")
    };
    let rows = [
        ("a 1/1", 10, "30 page-faults"),
        ("b 2/2", 20, "10000000 cpu-clock"),
        ("b 2/2", 30, "10 page-faults"),
        ("b 2/2", 50, "10000000 cpu-clock"),
    ];
    lab.write("a.txt", &String::from_iter(rows.map(sample)));
    lab.run("perfkit convert a.txt -o a.data -o a.parquet -o a.pb.gz");
    for file in ["a.txt", "a.data", "a.parquet", "a.pb.gz"] {
        let fold = |flags| lab.run(&format!("perfkit convert {file} -o - --format folded {flags}"));
        let first = fold("");
        assert_eq!(first.stdout, "a;f 30\nb;f 10\n", "{file}");
        assert!(first.stderr.contains("also has cpu-clock"), "{}", first.stderr);
        assert_eq!(fold("-e 'cpu-*'").stdout, "b;f 2\n", "{file}");
        assert_eq!(fold("-e '*' --weight samples").stdout, "a;f 1\nb;f 3\n", "{file}");
    }
    let report = |flags| {
        lab.run(&format!("perfkit report a.txt --view process --format csv {flags}")).stdout
    };
    assert_eq!(
        report(""),
        "process,pid,count,weight_ms,weight_pct,period\na,1,1,,75,30\nb,2,1,,25,10\n"
    );
    // The data covers 40 ms, however far the window reaches.
    assert_eq!(
        report("-e cpu-clock --to 100"),
        "process,pid,count,weight_ms,weight_pct\nb,2,2,20,50\n"
    );
}

#[test]
fn cycles_are_time_at_the_rate_of_the_busy_cpus() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    // CPU 0 runs at 3 GHz throughout. CPU 1 is halted for 99% of the time.
    let samples = (1..=100).flat_map(|time| [(0, time, 3_000_000), (1, time, 30_000)]);
    let sample = |(cpu, time, period)| {
        format!("a 1/1 [00{cpu}] 1.{time:03}000: {period} cycles:\n\t1 f (/a)\n\n")
    };
    lab.write("a.txt", &String::from_iter(samples.map(sample)));
    for window in ["", "--from 10.5ms --to 20.25ms"] {
        let rows = objects(
            &lab.run(&format!("perfkit report a.txt --view cpu --format json {window}")).stdout,
        );
        let busy = [0, 1].map(|cpu| rows[cpu]["weight_pct"].as_f64().unwrap());
        assert!((busy[0] - 100.0).abs() < 1.1 && (busy[1] - 1.0).abs() < 0.02, "{rows:?}");
    }
}

#[test]
fn go_profiles_weigh_their_default_type_and_keep_their_labels() {
    let Some(lab) = Lab::for_any_user(&["go"]) else { return };
    lab.run("go run \"$PROGRAMS/labels_and_heap.go\"");
    // 32 MiB in 8 blocks, beside 2,000 blocks of 32 bytes and the slice that holds them.
    let share = |flags: &str| {
        figure(&lab, &format!("report heap.pb.gz {flags}"), "main.hoard", "total_pct")
    };
    assert!(share("") > 99.0 && share("-e inuse_objects") < 1.0);
    let folded = lab.run("perfkit convert heap.pb.gz --focus hoard -o - --format folded");
    assert_eq!(Stacks::parse(&folded.stdout).total() >> 20, 32);
    assert!(folded.stderr.contains("count bytes") && folded.stderr.contains("alloc_space"));
    lab.run("perfkit convert heap.pb.gz -o again.pb.gz");
    assert_eq!(figure(&lab, "report again.pb.gz", "main.hoard", "total_pct"), share(""));
    for (tenant, function) in [("acorn", "main.dairy"), ("birch", "main.ledger")] {
        let report = format!("report cpu.pb.gz --label tenant={tenant}");
        assert!(figure(&lab, &report, function, "total_pct") > 90.0);
    }
}

#[test]
fn other_profilers_folded_stacks_keep_their_meaning() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    let fold =
        |name| lab.run(&format!("perfkit convert '{FOLDED}/{name}.folded' -o - --format folded"));
    let second = fold("two-columns");
    assert_eq!(second.stdout, "mill;grind;crush 5\nmill;grind;sieve 30\nmill;weigh 9\n");
    assert!(second.stderr.contains("shows after"), "{}", second.stderr);
    let diff = format!("diff '{FOLDED}/two-columns.folded'");
    let shares =
        ["before_pct", "after_pct"].map(|field| figure(&lab, &diff, "sieve", field).round());
    assert_eq!(shares, [27.0, 68.0]);
    lab.attempt(&format!("perfkit diff '{FOLDED}/fractions.folded'"))
        .expect_wrong_usage(&["two columns"]);

    let fractions = "mill;bag 2.75\nmill;grind 10\nmill;grind;crush 0.4\nmill;grind;sieve 0.8\n";
    assert_eq!(fold("fractions").stdout, fractions);
    assert!(
        lab.run(&format!("perfkit report '{FOLDED}/fractions.folded'"))
            .stdout
            .starts_with("13.95 samples")
    );

    assert_eq!(Stacks::parse(&fold("py-spy").stdout).total(), 161);
    assert_eq!(
        figure(&lab, &format!("report '{FOLDED}/py-spy.folded'"), "<module>", "total_count"),
        160.0
    );
}

#[test]
fn functions_of_one_name_in_two_files_stay_apart() {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(python) = lab.installed("python-3.12/bin/python3") else { return };
    let module = |seconds| {
        format!(
            "import time\ndef process():\n    end = time.process_time() + {seconds}\n    while time.process_time() < end: pass\n"
        )
    };
    lab.write("a.py", &module(0.9));
    lab.write("b.py", &module(0.3));
    let program =
        format!("{python} -c 'import a, b, time; time.sleep(0.3); a.process(); b.process()'");
    lab.run(&format!("perfkit record -o a.data -o a.pb.gz -o a.svg -- {program}"));
    lab.run(&format!("perfkit agent -F 499 --store store -- {program}"));
    for input in ["a.data", "a.pb.gz", "store"] {
        let rows = objects(
            &lab.run(&format!("perfkit report {input} --view functions --format json")).stdout,
        );
        let total = |file| {
            let row = rows.iter().find(|row| row["function"] == "process" && row["module"] == file);
            row.unwrap_or_else(|| panic!("{input}: {rows:?}"))["total_count"].as_f64().unwrap()
        };
        assert!((2.0..4.5).contains(&(total("a.py") / total("b.py"))), "{input}: {rows:?}");
        assert_eq!(
            figure(&lab, &format!("hotspots {input}"), "process (b.py)", "callee_num"),
            total("b.py")
        );
        let callers = lab.run(&format!("perfkit report {input} --callers process")).stdout;
        assert!(
            callers.contains("  process (a.py)\n") && callers.contains("  process (b.py)\n"),
            "{callers}"
        );
    }
    assert!(lab.read("a.svg").contains("<title>process (b.py) ("));
}

#[test]
fn a_spool_is_not_called_damaged() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    for input in ["spool-1", "spool-1/*.batch"] {
        let said = lab
            .attempt(&format!("perfkit report \"$PROGRAMS\"/../corpus/{input}"))
            .expect_status(1)
            .stderr;
        assert!(said.contains("agent's spool") && said.contains("leave"), "{said}");
        assert!(!said.contains("damaged") && !said.contains("remove"), "{said}");
    }
}
