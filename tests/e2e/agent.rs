//! The agent streams every sample, with its labels, and behaves as a service.

use std::collections::BTreeSet;
use std::os::unix::net::UnixDatagram;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Cgroup, Lab, wait_until};
use crate::http;

fn rows(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn twenty_drains_add_up_and_carry_their_labels() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let Some(unit) = Cgroup::new("agent.service") else { return };
    let id = "ab".repeat(32);
    let container = unit.child(&id);
    let run = lab.run(&format!(
        "perfkit agent -F 499 --interval 100ms --host h1 --label a=b -- {}",
        container.around("./split 2200")
    ));
    let all = rows(&run.stdout);
    let is_load = |row: &&Value| row["stack"].as_array().unwrap().contains(&json!("main"));
    let load = Vec::from_iter(all.iter().filter(is_load).filter(|row| row["process"] == "split"));
    let lost = all.iter().filter(|row| row["pid"].is_null());
    let count = |row: &Value| row["count"].as_f64().unwrap();
    let (taken, lost): (f64, f64) = (load.iter().copied().map(count).sum(), lost.map(count).sum());
    let spent = run.stderr.lines().find_map(|line| line.strip_prefix("main ")).unwrap();
    let due = spent.parse::<f64>().unwrap() / 1e9 * 499.0;
    assert!(taken < due * 1.03 && taken + lost > due * 0.97, "{taken} and {lost} lost, of {due}");
    let start = |row: &&Value| (row["start"].as_f64().unwrap() * 1e3).round() as u64;
    let starts = BTreeSet::from_iter(load.iter().map(start));
    assert!(starts.iter().filter(|start| *start % 100 == 0).count() >= 15, "{starts:?}");
    assert!(starts.len() >= 20, "{starts:?}");
    for row in load {
        let found =
            json!({"a": "b", "container_id": id, "unit": unit.name, "service_name": "split"});
        assert_eq!(row["labels"], found);
        assert_eq!([&row["host"], &row["task"]], ["h1", &*id]);
    }
}

#[test]
fn rules_include_and_exclude_by_name_and_cgroup() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let Some(outer) = Cgroup::new("rules") else { return };
    let inner = outer.child("inner");
    lab.run("for name in kept named nested outside; do cp split $name; done");
    let loads = [(&outer, "kept"), (&outer, "named"), (&inner, "nested")];
    let loads = loads.map(|(cgroup, name)| cgroup.around(&format!("./{name} 100")));
    lab.write("loads.sh", &format!("{}\n./outside 100\n", loads.join("\n")));
    lab.write(
        "agent.toml",
        &format!(
            "include-cgroup = ['{}']\nexclude-cgroup = ['/{}']\nexclude_process = ['named', 'sh']",
            outer.name, inner.name
        ),
    );
    for flags in ["--config agent.toml", "--include-process kept --off-cpu"] {
        let all = rows(&lab.run(&format!("perfkit agent {flags} sh loads.sh")).stdout);
        let names = all.iter().filter_map(|row| row["process"].as_str());
        assert_eq!(BTreeSet::from_iter(names.filter(|it| !it.is_empty())), ["kept"].into());
    }
}

#[test]
fn a_unit_that_comes_and_goes_is_counted() {
    let Some(lab) = Lab::with("split", &["curl"]) else { return };
    let Some(outer) = Cgroup::new("counters") else { return };
    let unit = outer.path.join("late.service");
    let load = format!("sh -c 'echo $$ > {}/cgroup.procs; exec ./split 300'", unit.display());
    let (_agent, address) = http::agent(&lab, &format!("--counters task-clock -G {}", outer.name));
    let total = || {
        let metrics = lab.run(&format!("{} http://{address}/metrics", http::CURL)).stdout;
        let row = metrics.lines().find(|row| row.contains("/late.service\""))?;
        row.rsplit(' ').next()?.parse::<f64>().ok()
    };
    std::fs::create_dir(&unit).unwrap();
    wait_until("the unit is counted", || total().is_some());
    lab.run(&format!("{load}; rmdir {}", unit.display()));
    wait_until("its last counts are in", || total() >= Some(290.0));
    let total = total().unwrap();
    assert!((290.0..400.0).contains(&total), "{total}");
}

#[test]
fn signals_reload_and_flush_and_systemd_hears_of_it() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let systemd = UnixDatagram::bind(lab.path("notify")).unwrap();
    systemd.set_nonblocking(true).unwrap();
    let config = |text: &str| lab.write("a.toml", &format!("interval = '100ms'\n{text}"));
    config("host = 'file'\n[label]\nv = 'one'");
    let load = lab.start("./split 60000");
    let agent = lab.start(&format!(
        "env NOTIFY_SOCKET=$PWD/notify WATCHDOG_USEC=900000 WATCHDOG_PID=$$ \
         perfkit agent --config a.toml --host flag -p {} >out 2>err",
        load.pid()
    ));
    let mut heard = String::new();
    let mut expect = |file: &str, text: &str| {
        agent.wait_until(text, || {
            let mut message = [0; 256];
            while let Ok(len) = systemd.recv(&mut message) {
                heard += &String::from_utf8_lossy(&message[..len]);
            }
            heard.contains(text) || (lab.has(file) && lab.read(file).contains(text))
        });
    };
    expect("out", r#""v":"one""#);
    config("lable = 1");
    agent.signal(Signal::HUP);
    expect("err", "line 2: unknown key lable; did you mean label?");
    config("label = ['v=two']");
    agent.signal(Signal::HUP);
    expect("out", r#""v":"two""#);
    ["READY=1", "RELOADING=1", "WATCHDOG=1"].iter().for_each(|state| expect("none", state));
    agent.signal(Signal::TERM);
    expect("none", "STOPPING=1");
    agent.finish().expect_status(0);
    assert!(rows(&lab.read("out")).iter().all(|row| row["host"] == "flag"));
}

#[test]
fn a_signal_is_a_success_and_otherwise_the_status_is_the_commands() {
    let Some(lab) = Lab::new(&[]) else { return };
    lab.attempt("perfkit agent -- sh -c 'exit 7'").expect_status(7);
    // A terminal or a service manager signals the command too.
    for kill in ["kill -TERM $PPID", "kill -INT $PPID", "kill -TERM 0"] {
        lab.start(&format!("perfkit agent -- sh -c '{kill}; exec sleep 600'"))
            .finish()
            .expect_status(0);
    }
}

#[test]
fn a_closed_stdout_is_a_quiet_end() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let run = lab.run("(perfkit agent --interval 100ms ./split 60000; echo $? >status) | head -1");
    assert_eq!((rows(&run.stdout).len(), &*run.stderr, &*lab.read("status")), (1, "", "0\n"));
}

#[test]
fn a_bad_config_is_refused_with_its_line() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    let check = |text: &str| {
        lab.write("a.toml", text);
        lab.attempt("perfkit agent --config a.toml --check")
    };
    check("\u{feff}# mine\r\n\r\nfreq = 19\r\noff_cpu = true\r\n").expect_status(0);
    check("freq = 19\ninterval = 10").expect_error(&["a.toml", "line 2", "interval"]);
    check("\n\nnonsense = 1").expect_error(&["line 3", "unknown key nonsense"]);
    check("stdout = true\nhost = 'a").expect_error(&["line 2"]);
}
