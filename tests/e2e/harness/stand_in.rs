//! The stand-in for Pyroscope and for servers that fail, and what it received.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::Value;

use super::{Lab, Process};

const TESTS: &str = env!("CARGO_MANIFEST_DIR");

/// Samples by stack, whose names are joined by `;`.
pub type Counts = BTreeMap<String, u64>;

pub struct StandIn {
    pub port: u16,
    log: PathBuf,
    _process: Process,
}

impl StandIn {
    /// `arguments` are those of `python/stand_in.py`, after the log.
    pub fn start(lab: &Lab, arguments: &str) -> Option<Self> {
        let python = lab.installed("python/bin/python")?;
        let script = format!("'{python}' '{TESTS}/python/stand_in.py'");
        let process = lab.start(&format!("{script} requests {arguments}"));
        Some(Self {
            port: process.figure("port") as u16,
            log: lab.path("requests"),
            _process: process,
        })
    }

    /// The requests of one sink, all of which must have been valid.
    pub fn requests(&self, sink: &str) -> Vec<Value> {
        let log = std::fs::read_to_string(&self.log).unwrap();
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let requests = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
        let requests = requests.inspect(|it| assert!(it["fault"].is_null(), "{it}"));
        requests.filter(|request| request["sink"] == sink).collect()
    }

    /// The start and the counts of each accepted profile, and how many of them came again.
    pub fn profiles(&self, sink: &str) -> (Vec<(u64, Counts)>, usize) {
        let (mut ids, mut profiles, mut repeats) = (BTreeSet::new(), Vec::new(), 0);
        for request in self.requests(sink).iter().filter(|it| it["answer"] == "200") {
            let all: Vec<(String, u64, Counts)> =
                serde_json::from_value(request["profiles"].clone()).unwrap();
            for (id, start, counts) in all {
                match ids.insert(id) {
                    true => profiles.push((start, counts)),
                    false => repeats += 1,
                }
            }
        }
        (profiles, repeats)
    }

    pub fn counts(&self, sink: &str) -> Counts {
        let (profiles, repeats) = self.profiles(sink);
        assert_eq!(repeats, 0, "{sink} sent a profile twice");
        let mut totals = Counts::new();
        for (stack, count) in profiles.into_iter().flat_map(|(_, counts)| counts) {
            *totals.entry(stack).or_default() += count;
        }
        totals
    }
}
