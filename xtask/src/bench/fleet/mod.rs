//! `perfkit hotspots` over the store of a hundred hosts, beside DuckDB.

mod hosts;

use std::fs::{self, File};
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::Value;
use wait4::Wait4;

use super::table::Table;
use super::{Benchmark, Setting};
use crate::install::{conda, debian};
use crate::tools;
use hosts::{BUILDER, Recording, SERVER};

pub(super) const BENCHMARK: Benchmark = Benchmark {
    name: "fleet",
    tools: &[
        debian("g++", "g++"),
        debian("redis-server", "redis-server"),
        debian("strace", "strace"),
        conda("duckdb", "duckdb-cli"),
    ],
    run,
};

const HOSTS: usize = 100;
const SAMPLES_OF_A_HOST: f64 = 1e6;
/// DuckDB is stopped after this many seconds, which then stand for its time.
const PATIENCE: u32 = 60;

/// Summing by stack first is much quicker than unnesting every row.
const SQL: &str = "
    WITH stacks AS (
        SELECT stack, kinds, sum(count) AS n FROM 'STORE/date=*/*.parquet'
        WHERE lost IS NULL GROUP BY ALL),
    kept AS (
        SELECT n, if(regexp_full_match(kinds, '[kK]*'), stack,
                     list_filter(stack, lambda name, i: lower(kinds[i]) <> 'k')) AS names
        FROM stacks)
    SELECT func, sum(n)::BIGINT AS callee_num,
           sum(if(func = leaf, n, 0))::BIGINT AS last_level_callee_num
    FROM (SELECT n, names[-1] AS leaf, unnest(list_distinct(names)) AS func FROM kept)
    GROUP BY func ORDER BY callee_num DESC, func DESC LIMIT 100";

struct Run {
    seconds: f64,
    megabytes: f64,
    /// Absent if it was stopped.
    ranking: Option<Vec<[Value; 3]>>,
}

fn run(setting: &Setting) -> Result<()> {
    let server = Recording::of(setting, "server", SERVER)?;
    let builder = Recording::of(setting, "builder", BUILDER)?;
    let (mut all, mut tenth) = ([0.0; 3], [0.0; 3]);
    for index in 0..HOSTS {
        let model = if index % 10 == 0 { &builder } else { &server };
        let copies = (SAMPLES_OF_A_HOST / model.samples).ceil();
        let stores = [("all", &mut all), ("tenth", &mut tenth)];
        for (store, sums) in stores.into_iter().take(if index < HOSTS / 10 { 2 } else { 1 }) {
            model.copy(
                &setting.scratch.join(store),
                &format!("host-{index:03}"),
                copies as usize,
            )?;
            for (sum, more) in sums.iter_mut().zip([model.samples, model.rows, model.bytes]) {
                *sum += more * copies / 1e6;
            }
        }
    }
    rustix::fs::sync();

    let mut table = Table::new(["ten minutes of", "samples", "rows", "kB", "bytes a sample"]);
    let mut targets = Table::of_targets();
    for (name, it) in [("Redis", &server), ("g++", &builder)] {
        let each = it.bytes / it.samples;
        table.figures(name, [it.samples, it.rows, it.bytes / 1e3, each].map(Some));
        targets.at_most(&format!("bytes a sample, {name}"), Some(each), 20.0);
    }
    table.print();

    let hotspots = |store| format!("hotspots -q {store} --group-by none --idle --format json");
    let mut table =
        Table::new(["", "million samples", "million rows", "MB", "s", "peak memory, MB"]);
    let mut runs = Vec::new();
    for (store, sums) in [("tenth", tenth), ("all", all)] {
        let ours = measure(setting, &mut setting.command(setting.perfkit, &hotspots(store)))?;
        let mut duckdb = setting.command("timeout", &format!("{PATIENCE} duckdb -jsonlines -c"));
        let theirs = measure(setting, duckdb.arg(SQL.replace("STORE", store)))?;
        ensure!(theirs.ranking.is_none() || theirs.ranking == ours.ranking, "the rankings differ");
        let peer = if theirs.ranking.is_some() { "DuckDB" } else { "DuckDB (stopped)" };
        for (name, run) in [("perfkit", &ours), (peer, &theirs)] {
            let figures = sums.into_iter().chain([run.seconds, run.megabytes]);
            table.figures(&format!("{name}, {store}"), figures.map(Some));
        }
        runs.push((ours, theirs));
    }
    table.print();

    let date = |seconds: f64| {
        tools::output(&mut setting.command("date", &format!("-u -d @{seconds:.0} +%FT%TZ")))
    };
    let (from, to) = (date(server.start - 1.0)?, date(server.start + 3599.0)?);
    let hour = format!("{} --host host-042 --from {from} --to {to} -o hour", hotspots("all"));
    let mut traced = setting.command("strace", "-f -e trace=openat -o opened");
    tools::run(traced.arg(setting.perfkit).args(hour.split_whitespace()))?;
    let opened = fs::read_to_string(setting.scratch.join("opened"))?;
    let opened = opened.lines().filter(|line| line.contains(".parquet"));
    let (own, others): (Vec<_>, Vec<_>) = opened.partition(|line| line.contains("/host-042_"));
    let is_answered = setting.scratch.join("hour").metadata()?.len() > 0;
    ensure!(!own.is_empty() && is_answered, "one host's hour has no samples");

    let (ours, theirs) = &runs[1];
    targets.at_most("time over DuckDB's", Some(ours.seconds / theirs.seconds), 1.0);
    targets.at_most("peak memory, MB", Some(ours.megabytes), 1000.0);
    targets.at_most(
        "a tenth's time over the whole's",
        Some(runs[0].0.seconds / ours.seconds),
        0.125,
    );
    targets.at_most("other hosts' files opened for one's hour", Some(others.len() as f64), 0.0);
    targets.print();
    Ok(())
}

fn measure(setting: &Setting, command: &mut Command) -> Result<Run> {
    const TIMED_OUT: i32 = 124;
    let (path, start) = (setting.scratch.join("ranking"), Instant::now());
    let ended = command.stdout(File::create(&path)?).spawn()?.wait4()?;
    let (seconds, megabytes) = (start.elapsed().as_secs_f64(), ended.rusage.maxrss as f64 / 1e6);
    if ended.status.code() == Some(TIMED_OUT) {
        return Ok(Run { seconds, megabytes, ranking: None });
    }
    ensure!(ended.status.success(), "{command:?} failed: {}", ended.status);
    let mut ranking = Vec::new();
    for line in fs::read_to_string(path)?.lines() {
        let row: Value = serde_json::from_str(line)?;
        ranking.push(["func", "callee_num", "last_level_callee_num"].map(|it| row[it].clone()));
    }
    Ok(Run { seconds, megabytes, ranking: Some(ranking) })
}
