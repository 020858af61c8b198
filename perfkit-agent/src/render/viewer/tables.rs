//! What samples refer to, reduced to what the page shows. `page/recording.js` has the same types.

use std::collections::BTreeMap;
use std::hash::Hash;

use serde::{Serialize, Serializer};

use super::Opening;
use crate::analysis::Sums;
use crate::profile::{FrameId, FrameKind, Profile, Table, TextId};
use crate::render::printable;

#[derive(Default, Serialize)]
pub struct Tables {
    pub title: String,
    pub samples: usize,
    pub stacks: usize,
    /// Absent unless every sample has a time.
    pub span: Option<Span>,
    /// Whether weights are nanoseconds. If nothing tells those, they are counts.
    pub weighed: bool,
    #[serde(serialize_with = "values")]
    functions: Table<usize, Function>,
    #[serde(serialize_with = "values")]
    processes: Table<usize, Process>,
    threads: Vec<Thread>,
    #[serde(serialize_with = "values")]
    pub cpus: Table<usize, Option<u32>>,
    pub events: Vec<String>,
    pub addresses: Vec<String>,
    pub states: Vec<&'static str>,
    pub lost: BTreeMap<String, u64>,
    pub truncated: u64,
    pub unknown: usize,
    pub opening: Opening,
}

/// What the samples cover, in nanoseconds from `origin`.
#[derive(Serialize)]
pub struct Span {
    pub start: i128,
    pub end: i128,
    /// The first sample's timestamp, in seconds.
    pub origin: f64,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
struct Function {
    name: String,
    module: String,
    kind: &'static str,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
struct Process {
    #[serde(skip)]
    host: TextId,
    name: String,
    pid: Option<u32>,
}

#[derive(Serialize)]
struct Thread {
    process: usize,
    tid: Option<u32>,
}

impl Tables {
    /// Frames that differ only in their address are one function.
    pub fn add_function(&mut self, profile: &Profile, id: FrameId) -> usize {
        let frame = &profile.frames[id];
        let kind = match frame.kind {
            FrameKind::Native => "native",
            FrameKind::Kernel => "kernel",
            FrameKind::Jit => "jit",
            FrameKind::Marker => "marker",
        };
        let name = printable(&profile.frame_name(id)).into();
        let module = printable(profile.module_name(frame.module)).into();
        self.functions.intern(Function { name, module, kind })
    }

    /// Stands for the leaf of a sample that has no frames, as in reports.
    pub fn add_unknown(&mut self) -> usize {
        self.functions.intern(Function {
            name: "[unknown]".into(),
            module: String::new(),
            kind: "native",
        })
    }

    pub fn add_threads(&mut self, profile: &Profile) {
        for ((_, thread), (host, pid, name)) in profile.threads.iter().zip(Sums::processes(profile))
        {
            let (name, pid) = (printable(&name).into(), pid.map(|pid| pid.0));
            let process = self.processes.intern(Process { host, name, pid });
            self.threads.push(Thread { process, tid: thread.tid.map(|tid| tid.0) });
        }
    }
}

fn values<T: Serialize + Hash + Eq, S: Serializer>(
    table: &Table<usize, T>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(table.iter().map(|(_, value)| value))
}
