//! One JSON object for each reading.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::Number;

use crate::counters::{Count, Reading, Value};

#[derive(Serialize)]
struct Object<'a> {
    timestamp: Option<f64>,
    duration: Option<f64>,
    interval: Option<f64>,
    cgroup: Option<&'a str>,
    cpu: Option<u32>,
    scope: Option<&'a str>,
    backend: Option<&'a str>,
    #[serde(serialize_with = "counters")]
    counters: &'a [Count],
    not_supported: Vec<String>,
    not_counted: Vec<String>,
}

pub fn write(readings: &[Reading], out: &mut impl Write) -> io::Result<()> {
    for reading in readings {
        let keys =
            |value| reading.counts.iter().filter(|it| it.value == value).map(Count::key).collect();
        let object = Object {
            timestamp: reading.timestamp,
            duration: reading.duration,
            interval: reading.interval,
            cgroup: reading.cgroup.as_deref(),
            cpu: reading.cpu,
            scope: reading.scope.as_deref(),
            backend: reading.backend,
            counters: &reading.counts,
            not_supported: keys(Value::NotSupported),
            not_counted: keys(Value::NotCounted),
        };
        serde_json::to_writer(&mut *out, &object)?;
        writeln!(out)?;
    }
    Ok(())
}

fn counters<S: Serializer>(counts: &[Count], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(counts.iter().filter_map(|count| {
        let number = match count.value {
            Value::Counted(whole) if whole == whole as u64 as f64 => Number::from(whole as u64),
            Value::Counted(number) => Number::from_f64(number)?,
            Value::NotCounted => Number::from(0),
            Value::NotSupported => return None,
        };
        Some((count.key(), number))
    }))
}
