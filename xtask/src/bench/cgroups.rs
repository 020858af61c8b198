//! Cgroups that a benchmark makes for itself.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

/// A cgroup and its children, which are removed with it.
pub struct Tree {
    pub folder: PathBuf,
}

impl Tree {
    pub fn new(name: &str, children: usize) -> Result<Self> {
        let mounts = fs::read_to_string("/proc/self/mounts")?;
        let root =
            mounts.lines().find_map(|line| line.split_once(" cgroup2 ")?.0.split(' ').nth(1));
        let folder = PathBuf::from(root.context("cgroup v2 is not mounted")?).join(name);
        let tree = Self { folder };
        fs::create_dir_all(&tree.folder)?;
        (0..children).try_for_each(|index| fs::create_dir_all(tree.child(index)))?;
        Ok(tree)
    }

    pub fn child(&self, index: usize) -> PathBuf {
        self.folder.join(index.to_string())
    }

    /// The CPU time that a child's processes have used.
    pub fn cpu_time(&self, index: usize) -> Result<Duration> {
        let stat = fs::read_to_string(self.child(index).join("cpu.stat"))?;
        let time = stat.lines().find_map(|line| line.strip_prefix("usage_usec "));
        Ok(Duration::from_micros(time.context("cpu.stat has no usage")?.parse()?))
    }

    /// The sum of the resident sizes of the processes in a child.
    pub fn resident_bytes(&self, index: usize) -> Result<u64> {
        let pids = fs::read_to_string(self.child(index).join("cgroup.procs"))?;
        Ok(1024
            * pids
                .lines()
                .filter_map(|pid| super::cost::kibibytes(pid, ["VmRSS:"])[0])
                .sum::<u64>())
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        // A process that was killed takes a moment to leave.
        for _ in 0..100 {
            let children = self.folder.read_dir().into_iter().flatten().flatten();
            children.for_each(|child| _ = fs::remove_dir(child.path()));
            if fs::remove_dir(&self.folder).is_ok() {
                return;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}
