//! perf's command line for a request, in flags that even old versions have.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, ensure};

use crate::counters::Request;
use crate::events::{Cgroup, Scope, online_cpus};

pub struct Arguments {
    /// All but the launched command's thread and perf's own command.
    pub words: Vec<String>,
    pub separator: &'static str,
    /// From perf's name for each cgroup to the user's.
    pub cgroups: HashMap<String, String>,
    /// How many rows an interval has at least.
    pub rows: usize,
}

impl Arguments {
    pub fn new(request: &Request) -> Result<Self> {
        let Request { target, events, .. } = request;
        let is_narrowed = target.cpus != online_cpus()?;
        ensure!(
            !target.scope.is_tasks() || !(is_narrowed || request.per_cpu),
            "perf takes -C and -A only with -a or -G; try --backend native"
        );
        let list = |ids: &[u32]| Vec::from_iter(ids.iter().map(u32::to_string)).join(",");
        let mut words = Vec::from(["stat", "--log-fd", "1"].map(String::from));
        match &target.scope {
            Scope::Machine | Scope::Cgroups(_) => words.push("-a".into()),
            Scope::Processes(_) => words.extend(["-p".into(), list(&target.processes())]),
            Scope::Threads(tids) => words.extend(["-t".into(), list(tids)]),
            Scope::Command => {}
        }
        if !target.inherits && target.scope.is_tasks() {
            // perf's own flag would leave out a process's later threads too.
            ensure!(
                matches!(target.scope, Scope::Threads(_)),
                "perf takes --no-inherit only with -t; try --backend native"
            );
            words.push("--no-inherit".into());
        }
        if is_narrowed {
            words.extend(["-C".into(), list(&target.cpus)]);
        }
        if request.per_cpu {
            words.push("-A".into());
        }
        if let Some(interval) = request.interval {
            words.extend(["-I".into(), interval.as_millis().to_string()]);
        }
        let all = Vec::from_iter(events.iter().map(|event| event.typed.as_str())).join(",");
        let mut cgroups = HashMap::new();
        if let Scope::Cgroups(chosen) = &target.scope {
            // Unlike --for-each-cgroup, -G never takes a name for a regular expression.
            for cgroup in chosen {
                let name = name_under_root(cgroup)?;
                for event in events {
                    words.extend(["-e".into(), event.typed.clone(), "-G".into(), name.clone()]);
                }
                cgroups.insert(name, cgroup.name.clone());
            }
        } else {
            words.extend(["-e".into(), all.clone()]);
        }
        let is_free = |it: &&str| cgroups.keys().chain([&all]).all(|name| !name.contains(it));
        let separator = [";", "|", "\x1f"].into_iter().find(is_free);
        let separator =
            separator.context("the names hold every separator; try --backend native")?;
        words.extend(["-x".into(), separator.into()]);
        let cpus = if request.per_cpu { target.cpus.len() } else { 1 };
        Ok(Self { words, separator, rows: events.len() * cgroups.len().max(1) * cpus, cgroups })
    }
}

fn name_under_root(cgroup: &Cgroup) -> Result<String> {
    let device = |path: &std::path::Path| path.metadata().map(|folder| folder.dev()).ok();
    let own = device(&cgroup.path);
    let root = cgroup.path.ancestors().take_while(|path| device(path) == own).last();
    let name = cgroup.path.strip_prefix(root.unwrap_or(&cgroup.path))?.to_string_lossy();
    Ok(if name.is_empty() { "/".into() } else { name.into_owned() })
}
