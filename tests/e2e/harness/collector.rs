//! A real OpenTelemetry Collector, and what it has written out.

use std::collections::BTreeMap;
use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Lab, Process};

pub struct Collector {
    pub grpc: u16,
    pub http: u16,
    /// What its config file holds at the next start.
    pub config: Value,
    program: String,
    process: Option<Process>,
}

/// A sample, with the attributes of its resource among its own.
#[derive(Debug)]
pub struct Received {
    pub attributes: BTreeMap<String, Value>,
    /// The type and the unit of its values, and then those of the period.
    pub types: String,
    /// Each frame's name and type, root first.
    pub frames: Vec<(String, String)>,
    pub value: u64,
    pub timestamps: usize,
}

impl Collector {
    /// It has yet to be started.
    pub fn new(lab: &Lab) -> Option<Self> {
        let program = lab.installed("otelcol")?;
        let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [grpc, http] = free.map(|it| it.local_addr().unwrap().port());
        let on = |port| json!({"endpoint": format!("127.0.0.1:{port}")});
        let config = json!({
            "receivers": {"otlp": {"protocols": {"grpc": on(grpc), "http": on(http)}}},
            "exporters": {"file": {"path": "received.json", "append": true}},
            "service": {
                "pipelines": {"profiles": {"receivers": ["otlp"], "exporters": ["file"]}},
            },
        });
        Some(Self { grpc, http, config, program, process: None })
    }

    pub fn start(&mut self, lab: &Lab) {
        lab.write("collector.json", &self.config.to_string());
        let flags = "--config collector.json --feature-gates=service.profilesSupport";
        let process = lab.start(&format!("'{}' {flags}", self.program));
        let is_open = |port| TcpStream::connect(("127.0.0.1", port)).is_ok();
        process.wait_until("it listens", || is_open(self.grpc) && is_open(self.http));
        self.process = Some(process);
    }

    pub fn stop(&mut self) {
        let process = self.process.take().unwrap();
        process.signal(Signal::TERM);
        process.finish().expect_status(0);
    }

    pub fn received(&self, lab: &Lab) -> Vec<Received> {
        let text = std::fs::read_to_string(lab.path("received.json")).unwrap_or_default();
        let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.flat_map(|line| samples(&serde_json::from_str(line).unwrap())).collect()
    }
}

fn list(value: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// OTLP's JSON leaves out a 0, and puts a number of 64 bits in quotes.
fn number(value: &Value) -> u64 {
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).unwrap_or(0)
}

fn samples(request: &Value) -> Vec<Received> {
    let look_up =
        |table: &str, index: &Value| &request["dictionary"][table][number(index) as usize];
    let text = |index: &Value| look_up("stringTable", index).as_str().unwrap().to_owned();
    let pair = |pair: &Value| {
        let key = pair["key"].as_str().map_or_else(|| text(&pair["keyStrindex"]), String::from);
        let plain = |value: &Value| match value.as_object().unwrap().iter().next().unwrap() {
            (kind, index) if kind == "stringValueStrindex" => text(index).into(),
            (_, value) => value.clone(),
        };
        let value = match &pair["value"]["arrayValue"]["values"] {
            Value::Array(values) => values.iter().map(plain).collect(),
            _ => plain(&pair["value"]),
        };
        (key, value)
    };
    let attributes = |of: &Value| {
        let pairs = list(&of["attributeIndices"]).map(|it| pair(look_up("attributeTable", it)));
        BTreeMap::from_iter(pairs)
    };
    let frames = |location: &Value| {
        let location = look_up("locationTable", location);
        let kind = attributes(location).remove("profile.frame.type").unwrap_or_default();
        let kind = kind.as_str().unwrap_or_default().to_owned();
        let functions =
            list(&location["lines"]).rev().map(|it| look_up("functionTable", &it["functionIndex"]));
        Vec::from_iter(functions.map(|it| (text(&it["nameStrindex"]), kind.clone())))
    };
    let mut all = Vec::new();
    for resource in list(&request["resourceProfiles"]) {
        for profile in list(&resource["scopeProfiles"]).flat_map(|it| list(&it["profiles"])) {
            let types = ["sampleType", "periodType"].map(|kind| {
                ["typeStrindex", "unitStrindex"].map(|part| text(&profile[kind][part])).join(":")
            });
            all.extend(list(&profile["samples"]).map(|sample| {
                let stack = &look_up("stackTable", &sample["stackIndex"])["locationIndices"];
                let shared = list(&resource["resource"]["attributes"]).map(pair);
                Received {
                    attributes: shared.chain(attributes(sample)).collect(),
                    types: types.join(":"),
                    frames: list(stack).rev().flat_map(frames).collect(),
                    value: list(&sample["values"]).map(number).sum(),
                    timestamps: list(&sample["timestampsUnixNano"]).count(),
                }
            }));
        }
    }
    all
}
