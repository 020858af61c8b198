//! OTLP to a real OpenTelemetry Collector. What the agent prints on stdout is the truth to match.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Cgroup, Collector, Counts, Lab, Received, Row, objects};

const AGENT: &str = "perfkit agent -F 999 --interval 200ms --stdout --spool spool";

fn names(sample: &Received) -> String {
    Vec::from_iter(sample.frames.iter().map(|frame| &*frame.0)).join(";")
}

#[track_caller]
fn expect_what_was_printed(lab: &Lab, collector: &Collector) {
    let [mut printed, mut received] = [(); 2].map(|()| Counts::new());
    for Row { stack, .. } in Row::parse(&lab.read("rows")) {
        *printed.entry(stack.frames.join(";")).or_default() += stack.count;
    }
    for sample in collector.received(lab) {
        *received.entry(names(&sample)).or_default() += sample.value;
    }
    assert!(printed.keys().any(|stack| stack.contains("main;heavy")), "{printed:?}");
    assert_eq!(received, printed);
}

#[test]
fn the_collector_gets_every_stack_once_across_its_restart() {
    for is_grpc in [true, false] {
        let Some(lab) = Lab::with("split", &[]) else { return };
        let Some(mut collector) = Collector::new(&lab) else { return };
        collector.start(&lab);
        let load = lab.start("./split 300000");
        let (port, protocol) =
            if is_grpc { (collector.grpc, "grpc") } else { (collector.http, "http") };
        let sink = format!("--otlp http://127.0.0.1:{port} --otlp-protocol {protocol}");
        let agent = lab.start(&format!("{AGENT} -p {} {sink} > rows 2> log", load.pid()));
        agent.wait_until("samples arrive", || !collector.received(&lab).is_empty());
        collector.stop();
        agent.wait_until("it has missed the Collector", || lab.read("log").contains("tried again"));
        let before = collector.received(&lab).len();
        collector.start(&lab);
        agent.wait_until("more arrive", || collector.received(&lab).len() > before);
        agent.signal(Signal::TERM);
        agent.finish().expect_status(0);
        collector.stop();
        expect_what_was_printed(&lab, &collector);
    }
}

#[test]
fn the_standard_variables_give_the_address_the_certificates_and_the_token() {
    let Some(lab) = Lab::with("split", &["openssl"]) else { return };
    let Some(mut collector) = Collector::new(&lab) else { return };
    lab.run(
        "for name in server client; do openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
         -nodes -subj /CN=$name -addext subjectAltName=IP:127.0.0.1 -keyout $name.key \
         -addext basicConstraints=CA:FALSE -out $name.pem; done",
    );
    collector.config["extensions"] = json!({"bearertokenauth": {"token": "s3cret"}});
    collector.config["service"]["extensions"] = json!(["bearertokenauth"]);
    for protocol in ["grpc", "http"] {
        let receiver = &mut collector.config["receivers"]["otlp"]["protocols"][protocol];
        receiver["auth"] = json!({"authenticator": "bearertokenauth"});
        receiver["tls"] = json!({"cert_file": "server.pem", "key_file": "server.key", "client_ca_file": "client.pem"});
    }
    collector.start(&lab);
    for (port, protocol) in [(collector.grpc, "grpc"), (collector.http, "http/protobuf")] {
        let run = |token: &str, compression: &str| {
            let variables = [
                &format!("ENDPOINT=https://127.0.0.1:{port}"),
                &format!("PROFILES_PROTOCOL={protocol}"),
                &format!("HEADERS=authorization=Bearer%20{token}"),
                &format!("COMPRESSION={compression}"),
                "CERTIFICATE=server.pem",
                "CLIENT_CERTIFICATE=client.pem",
                "CLIENT_KEY=client.key",
            ];
            let variables =
                String::from_iter(variables.map(|it| format!("OTEL_EXPORTER_OTLP_{it} ")));
            lab.run(&format!("{variables} {AGENT} -- sh -c './split 100 >&2' >> rows")).stderr
        };
        let said = run("expired", "gzip");
        assert!(said.contains("for the next run") && !said.contains("expired"), "{said}");
        for compression in ["gzip", "none"] {
            let said = run("s3cret", compression);
            assert!(!said.contains("cannot deliver"), "{said}");
        }
    }
    collector.stop();
    expect_what_was_printed(&lab, &collector);
}

#[test]
fn a_collector_without_profiles_is_told_apart_and_loses_nothing() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let Some(mut collector) = Collector::new(&lab) else { return };
    let pipelines = &mut collector.config["service"]["pipelines"];
    *pipelines = json!({"logs": pipelines["profiles"]});
    collector.start(&lab);
    for (port, protocol) in [(collector.grpc, "grpc"), (collector.http, "http")] {
        let sink = format!("--otlp http://127.0.0.1:{port} --otlp-protocol {protocol}");
        let said = lab.run(&format!("{AGENT} {sink} -- ./split 100")).stderr;
        assert!(
            said.contains("service.profilesSupport") && said.contains("for the next run"),
            "{said}"
        );
    }
}

#[test]
fn profiles_follow_the_semantic_conventions() {
    let Some(lab) = Lab::new(&["unshare", "mount"]) else { return };
    let Some(python) = lab.installed("python-3.13/bin/python3") else { return };
    let Some(mut collector) = Collector::new(&lab) else { return };
    let Some(node) = Cgroup::new("kubepods") else { return };
    let (uid, id) = ("0b1c2d3e-4f50-6172-8394-a5b6c7d8e9f0", "c0".repeat(32));
    let pod = node.child(&format!("pod{uid}"));
    let container = pod.child(&id);
    let annotations = [
        ("sandbox-namespace", "shop"),
        ("sandbox-name", "web-5d4f8b7c9d-x2k4z"),
        ("container-name", "server"),
        ("image-name", "hub:5000/web:1.2"),
    ];
    let annotations =
        annotations.map(|(key, value)| (format!("io.kubernetes.cri.{key}"), value.into()));
    lab.write(
        "config.json",
        &json!({"annotations": serde_json::Map::from_iter(annotations)}).to_string(),
    );
    lab.write(
        "job.py",
        "import time\ndef spin(): sum(range(9**6))\nfor _ in range(150): spin(); time.sleep(0.005)",
    );
    collector.start(&lab);
    let send = |flags: &str| {
        lab.attempt_with_own_mounts(&format!(
            "mount -t tmpfs none /run; task=/run/containerd/io.containerd.runtime.v2.task/k8s.io/{id}
             mkdir -p $task; cp config.json $task
             OTEL_RESOURCE_ATTRIBUTES='cloud.region=eu%2C1,service.name=agent' \
             {AGENT} --host node-1 --otlp http://127.0.0.1:{} {flags} -- {} >> rows",
            collector.http,
            container.around(&format!("{python} job.py")),
        ))
        .expect_status(0);
    };
    send("--off-cpu");
    send("-e page-faults:u --otlp-ids");
    collector.stop();

    let all = collector.received(&lab);
    let is_job = |it: &&Received| it.frames.iter().any(|frame| frame.0 == "<module>");
    let job = Vec::from_iter(all.iter().filter(is_job));
    let expected = json!({
        "service.name": "web",
        "host.name": "node-1",
        "cloud.region": "eu,1",
        "k8s.namespace.name": "shop",
        "k8s.pod.name": "web-5d4f8b7c9d-x2k4z",
        "k8s.pod.uid": uid,
        "k8s.deployment.name": "web",
        "k8s.container.name": "server",
        "container.id": id,
        "container.image.name": "hub:5000/web",
        "container.image.tags": ["1.2"],
        "process.executable.name": "python3.13",
        "process.linux.cgroup": format!("0::/{}", container.name),
    });
    for sample in &job {
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(sample.attributes.get(key), Some(value), "{key} in {sample:?}");
        }
        assert_eq!(sample.attributes.contains_key("process.pid"), sample.types.contains("faults"));
        assert_eq!(sample.timestamps, 1);
    }
    let frames =
        BTreeSet::from_iter(job.iter().flat_map(|it| &it.frames).map(|it| (&*it.0, &*it.1)));
    for frame in [("spin", "cpython"), ("Py_BytesMain", "native"), ("do_nanosleep", "kernel")] {
        assert!(frames.contains(&frame), "no {frame:?} in {frames:?}");
    }
    let rows = objects(&lab.read("rows"));
    for (types, event, waits, field) in [
        ("samples:count:cpu:nanoseconds", "cpu-clock", false, "count"),
        ("off_cpu:nanoseconds::", "cpu-clock", true, "period"),
        ("page_faults_u:count:page_faults_u:count", "page-faults:u", false, "period"),
    ] {
        let printed =
            rows.iter().filter(|it| it["event"] == event && (it["state"] != "running") == waits);
        let printed =
            printed.filter(|it| !it["pid"].is_null()).map(|it| it[field].as_u64().unwrap());
        let sent = all.iter().filter(|it| it.types == types && !names(it).starts_with("[lost"));
        let (sent, printed) = (sent.map(|it| it.value).sum::<u64>(), printed.sum::<u64>());
        assert!(sent > 0 && sent == printed, "{types}: {sent} were sent, and {printed} printed");
    }
}

#[test]
fn only_tls_needs_the_certificates_of_the_system() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let Some(mut collector) = Collector::new(&lab) else { return };
    collector.start(&lab);
    let without = "SSL_CERT_FILE=/dev/null SSL_CERT_DIR=absent";
    let agent = |scheme| {
        let sink = format!("--otlp {scheme}://127.0.0.1:{}", collector.http);
        format!("env {without} {AGENT} {sink} -- ./split 300 > rows")
    };
    lab.attempt(&agent("https")).expect_error(&["CA certificates"]);
    lab.run(&agent("http"));
    collector.stop();
    expect_what_was_printed(&lab, &collector);
}
