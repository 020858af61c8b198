//! What the labels cost an agent on a node whose containers come and go.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::cgroups::Tree;
use super::table::{Table, median};
use super::{Benchmark, Running, Setting};
use crate::install::debian;

pub(super) const BENCHMARK: Benchmark =
    Benchmark { name: "labels", tools: &[debian("gcc", "gcc")], run };

const CONTAINERS: usize = 500;
/// The oldest container is replaced this often.
const TURN: Duration = Duration::from_millis(100);
/// Each holds two drains.
const WINDOW: Duration = Duration::from_secs(20);
const SETTLING: Duration = Duration::from_secs(11);
const ROUNDS: usize = 3;
const TASKS: &str = "run/containerd/io.containerd.runtime.v2.task/k8s.io";

fn run(setting: &Setting) -> Result<()> {
    println!("{CONTAINERS} busy containers, of which one is replaced every {TURN:?}.\n");
    setting.compile("bench_deep", "-O2 -fomit-frame-pointer")?;
    let rounds = (0..ROUNDS).map(|_| Ok([measure(setting, true)?, measure(setting, false)?]));
    let rounds = rounds.collect::<Result<Vec<_>>>()?;
    let mut table = Table::new(["cgroups", "own CPU, %", "samples with a pod, %"]);
    for (index, name) in ["containers", "plain"].into_iter().enumerate() {
        table.figures(name, [0, 1].map(|part| median(rounds.iter().map(|it| it[index][part]))));
    }
    table.print();
    let mut targets = Table::of_targets();
    let share = median(rounds.iter().map(|[with, without]| 1.0 - without[0] / with[0]));
    targets.at_most("the labels' share of the agent's CPU", share, 0.1);
    targets.print();
    Ok(())
}

/// The agent's share of the machine, and that of the load's samples that have a pod, in percent.
fn measure(setting: &Setting, are_containers: bool) -> Result<[f64; 2]> {
    let tree = Tree::new(&format!("perfkit-bench-{}", std::process::id()), 1)?;
    let start = |number| Container::start(setting, &tree, number, are_containers);
    let mut containers = (0..CONTAINERS).map(start).collect::<Result<VecDeque<_>>>()?;
    let script = r#"echo $$ > "$0/cgroup.procs"; mount --bind run /run; exec "$1" -q agent"#;
    let mut agent = setting.command("unshare", "--mount sh -ec");
    agent.arg(script).arg(tree.child(0)).arg(setting.perfkit);
    let mut agent = Running::start(agent.stdout(File::create(setting.scratch.join("rows"))?))?;
    let (began, mut turns) = (Instant::now(), 0);
    let mut churn_until = |end: Duration| {
        while TURN * turns < end {
            turns += 1;
            std::thread::sleep((TURN * turns).saturating_sub(began.elapsed()));
            containers.pop_front();
            containers.push_back(start(CONTAINERS + turns as usize)?);
        }
        anyhow::Ok((tree.cpu_time(0)?, Instant::now()))
    };
    let (first, last) = (churn_until(SETTLING)?, churn_until(SETTLING + WINDOW)?);
    ensure!(agent.goes_on()?, "the agent ended early");
    let machine =
        (last.1 - first.1).as_secs_f64() * std::thread::available_parallelism()?.get() as f64;
    let (mut all, mut named) = (0.0, 0.0);
    let rows = fs::read_to_string(setting.scratch.join("rows"))?;
    let rows = rows.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    for row in rows.filter(|row| row["process"] == "bench_deep") {
        let count = row["count"].as_f64().unwrap_or_default();
        all += count;
        named += if row["labels"]["pod"].is_string() { count } else { 0.0 };
    }
    Ok([100.0 * (last.0 - first.0).as_secs_f64() / machine, 100.0 * named / all])
}

/// A process in a cgroup, and the record that containerd would keep of it.
struct Container {
    process: Option<Running>,
    cgroup: PathBuf,
    record: PathBuf,
}

impl Container {
    fn start(setting: &Setting, tree: &Tree, number: usize, is_container: bool) -> Result<Self> {
        let (id, uid) =
            (format!("{number:064x}"), format!("00000000-0000-0000-0000-{number:012x}"));
        // A plain cgroup's path is as long, but its names are no ids.
        let names = if is_container {
            [format!("pod{uid}"), id.clone()]
        } else {
            [format!("job{uid}"), format!("x{}", &id[1..])]
        };
        let cgroup = tree.folder.join(&names[0]).join(&names[1]);
        let record = setting.scratch.join(TASKS).join(&id);
        [&cgroup, &record].into_iter().try_for_each(fs::create_dir_all)?;
        let annotations = json!({
            "io.kubernetes.cri.sandbox-namespace": "shop",
            "io.kubernetes.cri.sandbox-name": format!("web{number}-5d4f8b7c9d-x2k4z"),
            "io.kubernetes.cri.container-name": "server",
            "io.kubernetes.cri.image-name": "registry.example.com/shop/web:1.2",
        });
        // A real one has some 10 kB of mounts, variables and system calls.
        let rest = Vec::from_iter((0..500).map(|index| format!("VARIABLE_{index}=value")));
        let config = json!({"process": {"env": rest}, "annotations": annotations});
        fs::write(record.join("config.json"), config.to_string())?;
        let mut shell = setting.command("sh", "-ec");
        shell.arg(r#"echo $$ > "$0/cgroup.procs"; exec chrt --idle 0 ./bench_deep 120000"#);
        Ok(Self { process: Some(Running::start(shell.arg(&cgroup))?), cgroup, record })
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        // At its idle priority, it would end only when its turn came among all the others.
        let pids = fs::read_to_string(self.cgroup.join("cgroup.procs")).unwrap_or_default();
        for pid in pids.lines() {
            let _ = Command::new("chrt").args(["--other", "--pid", "0", pid]).status();
        }
        self.process = None;
        let _ = fs::remove_dir_all(&self.record);
        self.cgroup.ancestors().take(2).for_each(|folder| _ = fs::remove_dir(folder));
    }
}
