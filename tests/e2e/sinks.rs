//! The agent's network sinks through outages, against a stand-in. What it prints on stdout is the truth to match.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Counts, Lab, Process, Stacks, StandIn};

const SINKS: [&str; 2] = ["otlp", "pyroscope"];

struct Scene {
    collector: StandIn,
    load: Process,
    lab: Lab,
}

impl Scene {
    fn new(answers: &str) -> Option<Self> {
        Self::in_lab(Lab::with("split", &["unshare", "mount"])?, answers)
    }

    fn in_lab(lab: Lab, answers: &str) -> Option<Self> {
        let collector = StandIn::start(&lab, answers)?;
        Some(Self { collector, load: lab.start("./split 300000"), lab })
    }

    fn agent(&self, flags: &str) -> String {
        let pid = self.load.pid();
        format!("perfkit agent -p {pid} -F 999 --interval 200ms --stdout --spool spool {flags}")
    }

    fn both(&self, flags: &str) -> String {
        let url = format!("http://127.0.0.1:{}", self.collector.port);
        self.agent(&format!("--otlp {url} --pyroscope {url}/ {flags}"))
    }

    fn rows(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.lab.path("rows")).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    fn printed(&self) -> Counts {
        let mut counts = Counts::new();
        for row in self.rows() {
            let stack: Vec<String> = serde_json::from_value(row["stack"].clone()).unwrap();
            *counts.entry(stack.join(";")).or_default() += row["count"].as_u64().unwrap();
        }
        assert!(counts.keys().any(|stack| stack.contains("main;heavy")), "{counts:?}");
        counts
    }

    /// Every printed sample has arrived or is counted, and these are the reasons of the sink's own.
    #[track_caller]
    fn expect_accounted(&self, sink: &str, reasons: &[&str]) {
        let (printed, got) = (self.printed(), self.collector.counts(sink));
        assert_eq!(got.values().sum::<u64>(), printed.values().sum::<u64>(), "{sink}: {got:?}");
        let more = got.iter().filter(|&(stack, count)| Some(count) > printed.get(stack));
        let more = Vec::from_iter(more.map(|(stack, _)| stack.clone()));
        assert_eq!(
            more,
            Vec::from_iter(reasons.iter().map(|it| format!("[lost: {it}]"))),
            "{sink}"
        );
    }

    fn spooled(&self, sink: &str) -> Vec<String> {
        let files = self.lab.run(&format!("find spool/{sink}-* -name '*.batch' | sort")).stdout;
        files.lines().map(str::to_owned).collect()
    }
}

fn stop(agent: Process) {
    agent.signal(Signal::TERM);
    agent.finish().expect_status(0);
}

#[test]
fn both_formats_carry_the_same_stacks_over_tls_with_headers_from_files() {
    let Some(lab) = Lab::with("split", &["openssl"]) else { return };
    lab.run(
        "for name in ca other; do openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
         -nodes -subj /CN=$name -addext subjectAltName=IP:127.0.0.1 -keyout $name.key \
         -addext basicConstraints=CA:FALSE -out $name.pem; done; cat ca.key ca.pem > server.pem",
    );
    lab.write("token", "\u{feff}s3cret\r\n\r\n");
    lab.write("headers", "\u{feff}# tenant\r\n\r\nX-Scope-OrgID: a=b \r\nX-Key=c:d");
    let Some(scene) = Scene::in_lab(lab, "--tls server.pem") else { return };
    let url = format!("https://127.0.0.1:{}", scene.collector.port);
    let labels = String::from_iter((0..40).map(|n| format!(" --label {n}.é=x")));
    let agent = |ca| {
        let flags = SINKS.map(|it| {
            format!("--{it} {url} --{it}-ca-file {ca} --{it}-token-file token --{it}-headers-file headers")
        });
        scene.agent(&format!("{} {labels} --duration 0.5 >> rows", flags.join(" ")))
    };
    assert!(scene.lab.run(&agent("other.pem")).stderr.contains("certificate"));
    assert!(scene.collector.requests("otlp").is_empty());
    scene.lab.run(&agent("ca.pem"));
    for sink in SINKS {
        assert_eq!(scene.collector.counts(sink), scene.printed(), "{sink}");
        let headers = &scene.collector.requests(sink)[0]["headers"];
        let sent = ["authorization", "x-scope-orgid", "x-key"].map(|name| &headers[name]);
        assert_eq!(sent, ["Bearer s3cret", "a=b", "c:d"]);
    }
    scene.lab.attempt(&agent("token")).expect_error(&["--otlp", "token", "PEM"]);
    scene.lab.write("headers", "A: b\nnonsense\n");
    scene.lab.attempt(&agent("ca.pem")).expect_error(&["headers, line 2"]);
}

#[test]
fn a_busy_or_slow_server_is_tried_again_and_what_it_refuses_is_counted() {
    let Some(scene) = Scene::new("429 503 400 200 slow drop 200 302 200 partial") else { return };
    let agent = scene.lab.start(&scene.both("> rows"));
    agent.wait_until("every answer is given", || {
        SINKS.iter().all(|sink| scene.collector.requests(sink).len() > 12)
    });
    stop(agent);
    for sink in SINKS {
        scene.expect_accounted(sink, &["refused"]);
        let requests = scene.collector.requests(sink);
        let time = |index: usize| requests[index]["time"].as_f64().unwrap();
        assert!(time(1) - time(0) >= 1.0, "{sink} ignored Retry-After");
        assert_eq!(requests[0]["profiles"], requests[2]["profiles"]);
    }
}

#[test]
fn only_a_batch_that_is_itself_at_fault_is_dropped() {
    for answers in ["401 403 200 404 200 500 500 200 408", "400 200 413"] {
        let Some(scene) = Scene::new(answers) else { return };
        // An earlier outage has left a backlog.
        scene.lab.write("requests.down", "");
        scene.lab.run(&scene.both("--duration 0.5 >> rows; rm requests.down"));
        let agent = scene.lab.start(&scene.both(">> rows"));
        agent.wait_until("every answer is given", || {
            SINKS.iter().all(|sink| scene.collector.requests(sink).len() > 10)
        });
        stop(agent);
        let reasons: &[&str] = if answers.contains("400") { &["refused"] } else { &[] };
        SINKS.iter().for_each(|sink| scene.expect_accounted(sink, reasons));
    }
}

#[test]
fn a_batch_that_always_gets_500_is_kept_and_holds_up_no_other() {
    let Some(scene) = Scene::new("poison") else { return };
    let agent = scene.lab.start(&scene.both("> rows"));
    agent.wait_until("later batches arrive", || {
        SINKS.iter().all(|sink| scene.collector.profiles(sink).0.len() > 4)
    });
    stop(agent);
    for sink in SINKS {
        assert_eq!(scene.spooled(sink).len(), 1, "{sink}");
    }
}

#[test]
fn a_dead_sink_holds_up_no_other_and_its_spool_serves_one_agent_and_one_address() {
    let Some(scene) = Scene::new("") else { return };
    // It takes connections, and never answers.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (dead, live) = (silent.local_addr().unwrap(), scene.collector.port);
    let line = scene.agent(&format!("--otlp http://{dead} --pyroscope http://127.0.0.1:{live}"));
    let agent = scene.lab.start(&format!("{line} > rows"));
    agent.wait_until("batches arrive", || scene.collector.requests("pyroscope").len() > 3);
    scene.lab.attempt(&line).expect_error(&["another agent", "spool/otlp-"]);
    drop(silent);
    stop(agent);
    scene.expect_accounted("pyroscope", &[]);
    let held = scene.spooled("otlp");
    let samples = |name: &String| name.rsplit(['-', '.']).nth(1).unwrap().parse::<u64>().unwrap();
    let taken = scene.printed().into_iter().filter(|(stack, _)| !stack.starts_with("[lost"));
    assert_eq!(held.iter().map(samples).sum::<u64>(), taken.map(|it| it.1).sum::<u64>());

    scene.lab.run(&scene.both("--duration 0.3 > rows"));
    scene.expect_accounted("otlp", &[]);
    assert_eq!(scene.spooled("otlp"), held);
}

#[test]
fn a_restart_delivers_what_waited_and_counts_damaged_files() {
    let Some(scene) = Scene::new("") else { return };
    scene.lab.write("requests.down", "");
    let said = scene.lab.run(&scene.both("--duration 0.9 >> rows")).stderr;
    assert!(said.contains("for the next run"), "{said}");
    let files = scene.spooled("otlp");
    scene.lab.run(&format!(": > {}; echo x >> {}; rm requests.down", files[0], files[1]));
    scene.lab.run(&scene.both("--duration 0.3 >> rows"));
    scene.expect_accounted("otlp", &["spool_damaged"]);
    scene.expect_accounted("pyroscope", &[]);
}

#[test]
fn a_full_spool_disk_stops_no_delivery() {
    // With no inodes left, not even the spool's folder can be made.
    for limit in ["size=4k", "size=4k,nr_inodes=2"] {
        let Some(scene) = Scene::new("503 200 503") else { return };
        let script = format!(
            "mkdir spool; mount -t tmpfs -o {limit} none spool; head -c 4096 /dev/zero > spool/other
             {} > rows; perfkit convert store -o stored.folded",
            scene.both("--store store --duration 1.5"),
        );
        let said = scene.lab.attempt_with_own_mounts(&script).expect_status(0).stderr;
        assert!(said.contains("batches wait in memory"), "{said}");
        SINKS.iter().for_each(|sink| scene.expect_accounted(sink, &[]));
        let taken = scene.printed().into_iter().filter(|(stack, _)| !stack.starts_with("[lost"));
        let stored = Stacks::parse(&scene.lab.read("stored.folded")).total();
        assert_eq!(stored, taken.map(|it| it.1).sum::<u64>());
    }
}

#[test]
fn what_neither_the_server_nor_the_disk_has_taken_by_the_end_is_counted() {
    let Some(scene) = Scene::new("") else { return };
    let script = format!(
        "mkdir spool; mount -t tmpfs -o size=8k none spool; touch requests.down
         {} >> rows; rm requests.down; mount -o remount,size=1m spool; {} >> rows",
        scene.both("--duration 1"),
        scene.both("--duration 0.3"),
    );
    scene.lab.attempt_with_own_mounts(&script).expect_status(0);
    SINKS.iter().for_each(|sink| scene.expect_accounted(sink, &["disk_full"]));
}

#[test]
fn a_killed_agent_loses_at_most_its_last_interval_and_repeats_at_most_one_request() {
    const KILLS: usize = 4;
    let Some(scene) = Scene::new("503 200 slow 503") else { return };
    let starts = || {
        let rows = scene.rows().into_iter().filter(|row| !row["pid"].is_null());
        Vec::from_iter(
            rows.map(|it| (it["start"].as_f64().unwrap(), it["count"].as_u64().unwrap())),
        )
    };
    let (mut random, mut last_starts) = (fastrand::Rng::with_seed(7), Vec::new());
    for _ in 0..KILLS {
        let before = starts().len();
        let agent = scene.lab.start(&scene.both(">> rows"));
        agent.wait_until("it prints", || starts().len() > before);
        std::thread::sleep(Duration::from_millis(random.u64(200..700)));
        agent.signal(Signal::KILL);
        agent.finish().expect_status(137);
        last_starts.push(starts().last().unwrap().0);
    }
    scene.lab.run(&scene.both("--duration 0.3 >> rows"));
    let printed = starts();
    for sink in SINKS {
        let (profiles, repeats) = scene.collector.profiles(sink);
        assert!(repeats <= KILLS && scene.spooled(sink).is_empty(), "{sink}: {repeats} repeats");
        let mut checked = BTreeSet::new();
        for &(start, _) in printed.iter().filter(|(start, _)| !last_starts.contains(start)) {
            let got = profiles.iter().filter(|it| (it.0 as f64 / 1e9 - start).abs() < 1e-4);
            let got = got.flat_map(|it| &it.1).filter(|(stack, _)| !stack.starts_with("[lost"));
            let due = printed.iter().filter(|it| it.0 == start).map(|it| it.1);
            assert_eq!(got.map(|it| it.1).sum::<u64>(), due.sum::<u64>(), "{sink} at {start}");
            checked.insert(start.to_bits());
        }
        assert!(checked.len() >= KILLS);
    }
}
