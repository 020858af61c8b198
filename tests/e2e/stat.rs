//! `perfkit stat` counts what the kernel's other accounts say that it should.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Cgroup, Finished, Lab, allowed_cpus, stolen_seconds};

const STAT: &str = "perfkit stat --backend native --json";

fn objects(text: &str) -> Vec<Value> {
    text.lines()
        .filter(|line| line.starts_with('{'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[track_caller]
fn count(object: &Value, event: &str) -> f64 {
    object["counters"][event].as_f64().unwrap_or_else(|| panic!("no {event} in {object}"))
}

fn only(run: &Finished) -> Value {
    let [object] = objects(&run.stdout).try_into().unwrap();
    object
}

fn names(cgroups: &[&Cgroup]) -> String {
    Vec::from_iter(cgroups.iter().map(|cgroup| cgroup.name.as_str())).join(",")
}

/// Enough idle cgroups for perfkit to count with eBPF.
fn crowd(parent: &Cgroup) -> Vec<Cgroup> {
    Vec::from_iter((0..300).map(|index| parent.child(&format!("idle{index}"))))
}

fn used_ms(cgroup: &Cgroup) -> f64 {
    let stat = fs::read_to_string(cgroup.path.join("cpu.stat")).unwrap();
    stat.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1e3
}

#[test]
fn every_way_of_counting_nested_cgroups_agrees_with_cpu_stat() {
    let Some(lab) = Lab::with("forks", &["perf", "prlimit"]) else { return };
    for (backend, many) in [("native", false), ("native", true), ("perf", false)] {
        let Some(outer) = Cgroup::new("stat") else { return };
        let (inner, unlisted, idle) =
            (outer.child("inner"), outer.child("other"), outer.child("idle"));
        let deep = inner.child("deep");
        let crowd = if many { crowd(&outer) } else { Vec::new() };
        let listed = Vec::from_iter([&outer, &inner, &idle].into_iter().chain(&crowd));
        lab.write(
            "load",
            &[deep.around("./forks 1 600000"), unlisted.around("./forks 1 300000")].join("\n"),
        );
        let stolen = stolen_seconds();
        let run = lab.run(&format!(
            "prlimit --nofile=256 perfkit stat --json --backend {backend} -e task-clock,faults -G {} -- sh load",
            names(&listed)
        ));
        let stolen = (stolen_seconds() - stolen) * 1e3;
        let objects = objects(&run.stdout);
        assert_eq!(objects.len(), listed.len());
        for cgroup in listed {
            let object = objects.iter().find(|object| object["cgroup"] == *cgroup.name).unwrap();
            let (counted, used) = (count(object, "task_clock"), used_ms(cgroup));
            let expected = used * 0.98..=used * 1.02 + stolen.min(used);
            assert!(expected.contains(&counted), "cpu.stat has {used} (many: {many}): {object}");
            assert_eq!(count(object, "faults") > 0.0, used > 0.0, "{object}");
        }
    }
}

#[test]
fn a_cgroup_that_vanishes_ends_only_its_own_rows() {
    let Some(lab) = Lab::new(&[]) else { return };
    for many in [false, true] {
        let Some(outer) = Cgroup::new("vanish") else { return };
        let doomed = outer.child("doomed");
        let crowd = if many { crowd(&outer) } else { Vec::new() };
        let listed =
            names(&Vec::from_iter([&outer, &doomed].into_iter().chain(crowd.iter().take(9))));
        let stat = lab.start(&format!("{STAT} -e task-clock -I 50 -G {listed} > rows{many}"));
        let text = || fs::read_to_string(lab.path(&format!("rows{many}"))).unwrap_or_default();
        let rows = |name: &str| text().matches(&format!("\"{name}\"")).count();
        stat.wait_until("it printed a row", || rows(&doomed.name) > 0);
        lab.run(&doomed.around("true"));
        fs::remove_dir(&doomed.path).unwrap();
        stat.wait_until("only the others go on", || rows(&outer.name) > rows(&doomed.name) + 2);
        stat.signal(Signal::INT);
        stat.finish().expect_status(0);
        let total = |name: &str| -> f64 {
            let objects = objects(&text());
            objects.iter().filter(|o| o["cgroup"] == name).map(|o| count(o, "task_clock")).sum()
        };
        assert!(total(&doomed.name) > 0.0 && total(&outer.name) > 0.0);
    }
}

#[test]
fn after_a_delay_nothing_earlier_is_counted_and_no_child_is_missed() {
    let Some(lab) = Lab::with("forks", &[]) else { return };
    let early =
        lab.run(&format!("{STAT} -D 1s --duration 0.1 -- sh -c './forks 1 50000; sleep 9'"));
    assert!(count(&only(&early), "task_clock") < 10.0, "{}", early.stdout);

    // Each process forks the next and exits, so one that is missed takes all later ones with it.
    lab.build("relay.c", "");
    for _ in 0..15 {
        let run = lab.run(&format!("{STAT} -e page-faults -D 10 -- ./relay 30 200"));
        assert!(count(&only(&run), "page_faults") >= 200.0, "{}", run.stdout);
    }
}

#[test]
fn a_process_is_counted_with_its_children_on_the_chosen_cpus() {
    let Some(lab) = Lab::with("forks", &["taskset"]) else { return };
    let cpu = allowed_cpus()[0];
    let load = lab.start(&format!("taskset -c {cpu} sh -c 'read cue; ./forks 3 100000'"));
    let stat = lab.start(&format!("{STAT} -e task-clock -I 50 -C {cpu} -p {} > rows", load.pid()));
    stat.wait_until("it counts", || lab.has("rows") && !lab.read("rows").is_empty());
    let stolen = stolen_seconds();
    let used = load.finish().figure("child") / 1e6;
    stat.finish().expect_status(0);
    let counted: f64 = objects(&lab.read("rows")).iter().map(|o| count(o, "task_clock")).sum();
    let most = used * 1.1 + (stolen_seconds() - stolen) * 1e3;
    assert!((used * 0.98..most).contains(&counted), "{counted} for {used}");
}

#[test]
fn intervals_keep_to_their_schedule_on_each_cpu() {
    let Some(lab) = Lab::new(&[]) else { return };
    let cpu = allowed_cpus()[0];
    let run = lab.run(&format!("{STAT} -e cpu-clock -A -C {cpu} -I 20 --duration 1"));
    let objects = objects(&run.stdout);
    assert!((40..=50).contains(&objects.len()), "{}", run.stdout);
    assert!(objects.iter().all(|object| object["cpu"] == cpu));
    let ends = Vec::from_iter(objects.iter().map(|object| object["interval"].as_f64().unwrap()));
    let punctual = ends[25..].iter().filter(|&end| end % 0.02 < 0.008).count();
    assert!(punctual * 3 > (ends.len() - 25) * 2, "{ends:?}");
    let counted: f64 = objects.iter().map(|object| count(object, "cpu_clock")).sum();
    let lasted: f64 = objects.iter().map(|object| object["duration"].as_f64().unwrap()).sum();
    assert!((counted / 1e3 / lasted - 1.0).abs() < 0.02, "{counted} ms in {lasted} s");
}

#[test]
fn tracepoints_count_where_tracefs_is_mounted() {
    let Some(lab) = Lab::with("forks", &["unshare"]) else { return };
    let hide =
        "mount -t tmpfs none /sys/kernel/tracing; mount -t tmpfs none /sys/kernel/debug || true";
    let mount = format!("{hide}; mount -t tracefs none /sys/kernel/tracing");
    let stat = |before: &str, event| {
        lab.attempt_with_own_mounts(&format!(
            "({before}) 2>/dev/null; {STAT} -e {event} -- ./forks 25 1"
        ))
    };
    let forks = "sched:sched_process_fork";
    assert_eq!(count(&only(&stat(&mount, forks).expect_status(0)), forks), 25.0);
    for (before, event, words) in [
        (hide, forks, "mount -t tracefs"),
        (&mount, "sched:sched_swich", "did you mean sched:sched_switch"),
    ] {
        let run = stat(before, event);
        assert!(run.status != 0 && run.stderr.contains(words), "{}", run.stderr);
    }
}

#[test]
fn an_unprivileged_user_counts_their_own_command() {
    let Some(lab) = Lab::with("forks", &["setpriv"]) else { return };
    let run = lab.attempt_as_nobody("stat --backend native --json -- ./forks 2 100000");
    let paranoid = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    // Some distributions add levels that forbid it.
    if paranoid.trim().parse::<i32>().unwrap() > 2 && run.status != 0 {
        return run.expect_error(&["perf_event_paranoid"]);
    }
    let object = only(&run.expect_status(0));
    assert!(count(&object, "task_clock") >= 196.0 && count(&object, "page_faults") > 0.0);
    let unsupported = object["not_supported"].as_array().unwrap().contains(&"cycles".into());
    assert_eq!(object["counters"]["cycles"].is_null(), unsupported);
}

#[test]
fn a_process_counts_with_its_descendants_unless_they_are_left_out() {
    const ALL: [&str; 5] = ["server", "new_thread", "old_worker", "old_helper", "new_worker"];
    let Some(lab) = Lab::with("prefork", &["perf"]) else { return };
    let expect = |counted: f64, load: &Finished, parts: &[&str], stolen: f64| {
        let used: f64 = parts.iter().map(|part| load.figure(part) / 1e6).sum();
        let most = used + 50.0 + (stolen_seconds() - stolen) * 1e3;
        assert!((used * 0.98..most).contains(&counted), "{counted} for {used} in {parts:?}");
    };
    for (flags, parts) in [("native", &ALL[..]), ("perf", &ALL), ("native --no-inherit", &ALL[..2])]
    {
        let load = lab.start("./prefork 100");
        load.figure("ready");
        let target = format!("-p {} -- sh -c 'echo ready 1; exec cat'", load.pid());
        let stat = lab.start(&format!(
            "perfkit stat -j -o rows -e task-clock --backend {flags} {target} 2>&1"
        ));
        stat.figure("ready");
        let (stolen, load) = (stolen_seconds(), load.finish());
        stat.finish();
        expect(count(&objects(&lab.read("rows"))[0], "task_clock"), &load, parts, stolen);
    }
    let stolen = stolen_seconds();
    let run = lab.run(&format!("{STAT} --no-inherit -e task-clock -o rows -- ./prefork 100"));
    expect(count(&objects(&lab.read("rows"))[0], "task_clock"), &run, &ALL[..2], stolen);
}

/// The kernel's software events stand in for those of each PMU.
#[test]
fn an_event_of_several_pmus_is_counted_on_each_and_only_on_its_cpus() {
    let Some(lab) = Lab::with("faults", &["unshare", "taskset"]) else { return };
    let (cpu, elsewhere) = (allowed_cpus()[0], allowed_cpus().get(1).copied().unwrap_or(4095));
    let mut script = "mount -t tmpfs none /sys/bus/event_source/devices".to_owned();
    for (pmu, list, cpu) in [
        ("uncore_imc_0", "cpumask", cpu),
        ("uncore_imc_1", "cpumask", cpu),
        ("uncore_imc_2", "cpumask", cpu),
        ("cpu_core", "cpus", cpu),
        ("cpu_atom", "cpus", elsewhere),
    ] {
        script += &format!(
            "\n(cd /sys/bus/event_source/devices; mkdir -p {pmu}/events; cd {pmu}
              echo 1 > type; echo {cpu} > {list}; echo config=2 > events/of_{list})"
        );
    }
    let stat = |flags: &str| {
        let line = format!("{script}\n{STAT} {flags} -- taskset -c {cpu} ./faults 5000");
        only(&lab.attempt_with_own_mounts(&line).expect_status(0))
    };
    let object = stat(&format!("-C {cpu} -e of_cpumask,imc/of_cpumask/,uncore_imc_1/of_cpumask/"));
    let one = count(&object, "uncore_imc_1/of_cpumask/");
    for all in ["of_cpumask", "imc/of_cpumask/"] {
        assert!(one >= 5000.0 && (count(&object, all) / one - 3.0).abs() < 0.1, "{object}");
    }
    let object = stat("-e cpu_core/of_cpus/,cpu_atom/of_cpus/");
    assert!(count(&object, "cpu_core/of_cpus/") >= 5000.0, "{object}");
    assert!(object["counters"]["cpu_atom/of_cpus/"].as_f64() < Some(500.0), "{object}");
}
