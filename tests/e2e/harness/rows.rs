//! The agent's samples, from its JSON lines or, through DuckDB, from its store.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Lab, Stack, Stacks, objects};

#[derive(Debug)]
pub struct Row {
    pub host: String,
    pub cgroup: String,
    pub labels: BTreeMap<String, String>,
    pub stack: Stack,
}

impl Row {
    fn of(row: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let labels = match &row["labels"] {
            Value::String(json) if !json.is_empty() => serde_json::from_str(json).unwrap(),
            object => serde_json::from_value(object.clone()).unwrap_or_default(),
        };
        let frames = row["stack"].as_array().into_iter().flatten().map(text).collect();
        let stack =
            Stack { comm: text(&row["process"]), frames, count: row["count"].as_u64().unwrap() };
        Self { host: text(&row["host"]), cgroup: text(&row["cgroup"]), labels, stack }
    }

    pub fn parse(lines: &str) -> Vec<Self> {
        objects(lines).iter().map(Self::of).collect()
    }

    pub fn label(&self, key: &str) -> &str {
        self.labels.get(key).map_or("", |value| value)
    }
}

/// The stacks of a service.
pub fn stacks_of(rows: &[Row], service: &str) -> Stacks {
    let rows = rows.iter().filter(|row| row.label("service_name") == service);
    Stacks(rows.map(|row| row.stack.clone()).collect())
}

impl Lab {
    pub fn stored(&self, store: &str) -> Vec<Row> {
        let files = format!("read_parquet('{store}/*/*.parquet', union_by_name = true)");
        let query = format!("SELECT host, cgroup, labels, process, stack, count FROM {files}");
        self.run(&format!("duckdb -c \"COPY ({query}) TO 'stored.json'\""));
        Row::parse(&self.read("stored.json"))
    }
}
