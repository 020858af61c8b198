//! The agent's routes, read by pprof, Prometheus and curl.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Lab, Process};

pub const CURL: &str = "curl --noproxy '*' -sS -m 100";
const GUARDED: [&str; 4] = ["/", "/metrics", "/stream", "/debug/pprof/profile?seconds=1"];

/// Starts a server on a port of its choice, and returns the address that follows `words` in its log.
pub fn start(lab: &Lab, line: &str, log: &str, words: &str) -> (Process, String) {
    lab.write(log, "");
    let (server, mut address) = (lab.start(&format!("{line} 2> {log}")), None);
    server.wait_until("it listens", || {
        let log = lab.read(log);
        let rest = log.split_once(words).and_then(|(_, rest)| rest.split_once('\n'));
        address = rest.map(|(address, _)| address.trim_end_matches('/').to_owned());
        address.is_some()
    });
    (server, address.unwrap())
}

pub fn agent(lab: &Lab, flags: &str) -> (Process, String) {
    let line = format!("perfkit agent --stdout --interval 250ms --listen 127.0.0.1:0 {flags}");
    start(lab, &line, "agent.log", "listening on http://")
}

fn status(lab: &Lab, flags: &str, address: &str, route: &str) -> String {
    let url = format!("'http://{address}{route}'");
    lab.run(&format!("{CURL} -I -o /dev/null -w '%{{http_code}}' {flags} {url}")).stdout
}

#[test]
fn pprof_the_stream_and_the_viewer_show_a_known_load() {
    let Some(lab) = Lab::with("split", &["curl", "go"]) else { return };
    let load = lab.start("./split 6000000");
    let (agent, address) = agent(&lab, &format!("-p {}", load.pid()));
    let mut silent = TcpStream::connect(&address).unwrap();
    silent.write_all(b"GET /stream HTT").unwrap();
    lab.write("streamed", "");
    let stream = lab.start(&format!("{CURL} -N http://{address}/stream > streamed"));
    stream.wait_until("lines come", || lab.read("streamed").contains("heavy"));

    let url = format!("http://{address}/debug/pprof/profile?seconds");
    let top = lab.run(&format!("PPROF_TMPDIR=. go tool pprof -top -symbolize=none {url}=1")).stdout;
    let first = top.lines().skip_while(|line| !line.contains("flat%")).nth(1);
    assert!(first.is_some_and(|line| line.ends_with(" heavy")), "{top}");
    assert!(top.contains("Duration: "), "{top}");
    for seconds in ["0", "601", "x"] {
        assert_eq!(
            status(&lab, "", &address, &format!("/debug/pprof/profile?seconds={seconds}")),
            "400"
        );
    }
    let page = lab.run(&format!("{CURL} -f http://{address}/")).stdout;
    assert!(page.contains("id=\"tables\"") && page.contains("\"heavy\""));
    assert_eq!(status(&lab, "", &address, "/healthz"), "200");

    agent.signal(Signal::TERM);
    let printed = agent.finish().expect_status(0).stdout;
    stream.finish().expect_status(0);
    assert!(printed.ends_with(&lab.read("streamed")), "the stream is not the tail of stdout");
}

#[test]
fn prometheus_scrapes_the_metrics_with_a_token() {
    let Some(lab) = Lab::with("split", &["curl", "prometheus", "promtool"]) else { return };
    let _load = lab.start("./split 6000000");
    lab.write("token", "sesame\n");
    let (agent, address) = agent(&lab, "--token-file token");
    let target = format!("static_configs: [{{targets: ['{address}']}}]");
    let job = format!("job_name: a, authorization: {{credentials_file: token}}, {target}");
    lab.write("p.yml", &format!("global: {{scrape_interval: 1s}}\nscrape_configs: [{{{job}}}]\n"));
    let line =
        "prometheus --config.file p.yml --storage.tsdb.path data --web.listen-address 127.0.0.1:0";
    let (_prometheus, server) = start(&lab, line, "prometheus.log", "\"Listening on\" address=");

    for route in GUARDED {
        for flags in ["", "-H 'Authorization: Bearer sesam'", "-u sesame:wrong"] {
            assert_eq!(status(&lab, flags, &address, route), "401", "{route} {flags}");
        }
    }
    assert_eq!(status(&lab, "", &address, "/healthz"), "200");
    assert_eq!(status(&lab, "-u any:sesame -H 'Host: web.example'", &address, "/metrics"), "200");

    for name in
        ["perfkit_samples_total", "process_cpu_seconds_total", "process_resident_memory_bytes"]
    {
        agent.wait_until(&format!("Prometheus has {name}"), || {
            let query = format!("sleep 0.1; {CURL} http://{server}/api/v1/query?query={name}");
            let answer: Value = serde_json::from_str(&lab.run(&query).stdout).unwrap_or_default();
            answer["data"]["result"][0]["value"][1].as_str().is_some_and(|value| value != "0")
        });
    }
    lab.run(&format!("{CURL} -f -u :sesame -o metrics http://{address}/metrics"));
    lab.run("promtool check metrics < metrics");
}

#[test]
fn without_a_token_only_local_names_are_served() {
    let Some(lab) = Lab::new(&["curl"]) else { return };
    let (_agent, address) = agent(&lab, "");
    for route in GUARDED {
        assert_eq!(status(&lab, "-H 'Host: web.example'", &address, route), "403", "{route}");
    }
    assert_eq!(status(&lab, "-H 'Host: localhost:1'", &address, "/metrics"), "200");
}

#[test]
fn an_address_that_cannot_be_served_is_refused() {
    let Some(lab) = Lab::new(&["unshare"]) else { return };
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    lab.attempt(&format!("perfkit agent --listen {taken}")).expect_error(&[&taken, "in use"]);
    // In a network of its own, this address cannot be bound: trying first would give another error.
    let agent = |flags| lab.attempt(&format!("unshare --net perfkit agent --duration 1 {flags}"));
    agent("--listen 192.0.2.1:7070").expect_wrong_usage(&["192.0.2.1:7070", "add --token-file"]);
    agent("--listen 7070").expect_wrong_usage(&["IP:PORT"]);
    agent("--listen 127.0.0.1:0 --token-file absent").expect_error(&["--token-file absent"]);
}
