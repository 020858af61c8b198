//! A process's cgroup on a host with cgroup v1, whose ids the samples do not carry.

use std::rc::Rc;
use std::sync::LazyLock;

use super::owner::Owner;

/// A process's cgroups are read at most this often, in nanoseconds.
const READ_GAP: u64 = 1_000_000_000;
/// systemd puts every unit into the first. Container engines use them all.
const HIERARCHIES: [&str; 3] = ["name=systemd", "cpu", "perf_event"];

static OWN: LazyLock<String> =
    LazyLock::new(|| std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default());

#[derive(Clone, Default)]
pub struct CgroupV1 {
    path: Option<Rc<str>>,
    next_read: u64,
}

impl CgroupV1 {
    /// Stands for a child's until its own is read.
    pub fn inherited(&self) -> Self {
        Self { path: self.path.clone(), next_read: 0 }
    }

    /// `None` without cgroup v1, or a path in it. This file takes none of the process's locks.
    pub fn of(tid: u32) -> Option<Self> {
        OWN.lines().find(|line| !line.starts_with("0::"))?;
        let lines = std::fs::read(format!("/proc/{tid}/cgroup")).ok()?;
        // The kernel shows a process that is exiting in the root cgroup.
        Some(Self { path: Some(choose(&String::from_utf8_lossy(&lines))?.into()), next_read: 0 })
    }

    /// Keeps what it knew if the process has gone.
    pub fn read(&mut self, tid: u32, time: u64) {
        if time >= self.next_read {
            self.next_read = time + READ_GAP;
            Self::of(tid).into_iter().for_each(|later| self.update(later));
        }
    }

    /// Takes the path of a later reading.
    pub fn update(&mut self, later: Self) {
        self.path = later.path;
    }

    /// Of this path and the one in cgroup v2, that which says more.
    pub fn or<'a>(&'a self, unified: &'a str) -> &'a str {
        let is_container = |path| Owner::of(path).container.is_some();
        match self.path.as_deref().filter(|&path| path != unified) {
            Some(path) if unified.len() <= 1 || is_container(path) && !is_container(unified) => {
                path
            }
            _ => unified,
        }
    }
}

/// What comes before a path in `/proc/PID/cgroup`.
pub fn hierarchy_prefix() -> &'static str {
    let line = OWN.lines().find(|line| line.starts_with("0::"));
    let line = line.or_else(|| HIERARCHIES.iter().find_map(|name| line_of(&OWN, name)));
    line.and_then(|line| Some(&line[..line.find('/')?])).unwrap_or("0::")
}

fn line_of<'a>(lines: &'a str, hierarchy: &str) -> Option<&'a str> {
    let has = |names: &str| names.split(',').any(|name| name == hierarchy);
    lines.lines().find(|line| line.split(':').nth(1).is_some_and(has))
}

fn choose(lines: &str) -> Option<&str> {
    let paths = HIERARCHIES.iter().filter_map(|name| line_of(lines, name)?.splitn(3, ':').nth(2));
    let mut paths = paths.filter(|path| path.len() > 1);
    paths.clone().find(|path| Owner::of(path).container.is_some()).or(paths.next())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_wins_over_a_unit_and_a_unit_over_the_root() {
        let (docker, unit) = (format!("/docker/{}", "a".repeat(64)), "/system.slice/a:b.service");
        let lines =
            |cpu: &str| format!("4:cpuset:/x\n3:cpu,cpuacct:{cpu}\n1:name=systemd:{unit}\n");
        assert_eq!(choose(&lines(&docker)), Some(&*docker));
        assert_eq!(choose(&lines("/system.slice")), Some(unit));
        assert_eq!(choose("2:cpu:/\n0::/a\n"), None);
        let of = |path: &str| CgroupV1 { path: Some(path.into()), next_read: 0 };
        assert_eq!([of(unit).or("/"), of(unit).or("/v2")], [unit, "/v2"]);
        assert_eq!(of(&docker).or(unit), docker);
    }
}
