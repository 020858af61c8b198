//! Makes a fleet's store out of what a real agent wrote.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::super::Setting;
use crate::tools;

/// Every host's name is as long, so that a copy differs in place.
const MODEL: &str = "host-xxx";

/// Ten minutes of two busy CPUs at 99 Hz in intervals of 10 s, a hundred times faster.
const AGENT: &str = "agent -q -F 9900 --interval 100ms -D 2s --duration 6s";

pub const SERVER: &str = "redis-server --port 0 --unixsocket redis.sock --save '' >/dev/null &
    while :; do redis-benchmark -s redis.sock -q -n 4000 -P 4 -r 10000; done";
pub const BUILDER: &str = "build() { while :; do g++ -O2 -g -c -o $1.o big.cpp; done; }
    printf '#include <regex>\\nstd::regex of(const char *it) { return std::regex(it); }' >big.cpp
    build a & build b";

pub struct Recording {
    files: Vec<Original>,
    pub samples: f64,
    pub rows: f64,
    pub bytes: f64,
    /// In Unix seconds.
    pub start: f64,
}

struct Original {
    /// Relative to the store.
    name: String,
    content: Vec<u8>,
    /// Where the chunks of the `host` column are.
    chunks: Vec<std::ops::Range<usize>>,
}

fn query(setting: &Setting, sql: &str) -> Result<Vec<Value>> {
    Ok(serde_json::from_str(&tools::output(setting.command("duckdb", "-json -c").arg(sql))?)?)
}

impl Recording {
    pub fn of(setting: &Setting, store: &str, script: &str) -> Result<Self> {
        // `timeout` passes the agent's SIGTERM on to all that the script starts.
        let agent = format!("{AGENT} --host {MODEL} --store {store} -- timeout 60 taskset -c 0-1");
        let script = format!("exec >/dev/null 2>&1; {script}");
        tools::run(setting.command(setting.perfkit, &agent).args(["sh", "-c", &script]))?;
        let all = format!("'{store}/date=*/*.parquet'");
        let sums = format!(
            "SELECT sum(count)::DOUBLE AS samples, count(*) AS rows, min(start) AS start \
             FROM {all} WHERE lost IS NULL"
        );
        let sums = query(setting, &sums)?.remove(0);
        let chunks = format!(
            "SELECT file_name, dictionary_page_offset AS start, total_compressed_size AS size \
             FROM parquet_metadata({all}) WHERE path_in_schema = 'host' ORDER BY ALL"
        );
        let mut files = Vec::new();
        for file in query(setting, &chunks)?.chunk_by(|a, b| a["file_name"] == b["file_name"]) {
            let path = file[0]["file_name"].as_str().context("a file has no name")?;
            let range = |chunk: &Value| {
                let (start, size) = (chunk["start"].as_u64()?, chunk["size"].as_u64()?);
                Some(start as usize..(start + size) as usize)
            };
            let content = fs::read(setting.scratch.join(path))?;
            let name = Path::new(path).strip_prefix(store)?.display().to_string();
            files.push(Original { name, content, chunks: file.iter().filter_map(range).collect() });
        }
        let sum = |name: &str| sums[name].as_f64().context("the agent stored no samples");
        let bytes = files.iter().map(|file| file.content.len() as f64).sum();
        Ok(Self {
            files,
            bytes,
            samples: sum("samples")?,
            rows: sum("rows")?,
            start: sum("start")?,
        })
    }

    /// Stores the recording `copies` times as that of `host`.
    pub fn copy(&self, store: &Path, host: &str, copies: usize) -> Result<()> {
        for Original { name, content, chunks } in &self.files {
            // Such a short name is not compressed.
            let mut renamed = content.clone();
            replace(&mut renamed, MODEL, host);
            for chunk in chunks {
                let [old, new] = [content, &renamed].map(|it| crc32(&it[chunk.clone()]));
                ensure!(old != new, "the host's name is not in its column");
                replace(&mut renamed, &old, &new);
            }
            let (folder, name) = name.split_once('/').context("a file has no folder")?;
            let times = Vec::from_iter(name.split('_').skip(1).take(2)).join("_");
            fs::create_dir_all(store.join(folder))?;
            for copy in 0..copies {
                let name = format!("{folder}/{host}_{times}_{copy:016x}.parquet");
                fs::write(store.join(name), &renamed)?;
            }
        }
        Ok(())
    }
}

fn replace(bytes: &mut [u8], old: &str, new: &str) {
    for at in 0..=bytes.len() - old.len() {
        if bytes[at] == old.as_bytes()[0] && bytes[at..].starts_with(old.as_bytes()) {
            bytes[at..][..new.len()].copy_from_slice(new.as_bytes());
        }
    }
}

fn crc32(bytes: &[u8]) -> String {
    let shift = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
    format!("{:08x}", !bytes.iter().fold(!0, |crc, &it| (0..8).fold(crc ^ u32::from(it), shift)))
}
