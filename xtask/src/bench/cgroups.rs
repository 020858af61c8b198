//! Cgroups that a benchmark makes for itself.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// A cgroup and its children, which are removed with it.
pub struct Tree {
    folder: PathBuf,
    children: usize,
}

impl Tree {
    pub fn new(name: &str, children: usize) -> Result<Self> {
        let mounts = fs::read_to_string("/proc/self/mounts")?;
        let root =
            mounts.lines().find_map(|line| line.split_once(" cgroup2 ")?.0.split(' ').nth(1));
        let folder = PathBuf::from(root.context("cgroup v2 is not mounted")?).join(name);
        let tree = Self { folder, children };
        (0..children).try_for_each(|index| fs::create_dir_all(tree.child(index)))?;
        Ok(tree)
    }

    pub fn child(&self, index: usize) -> PathBuf {
        self.folder.join(index.to_string())
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        (0..self.children).for_each(|index| _ = fs::remove_dir(self.child(index)));
        let _ = fs::remove_dir(&self.folder);
    }
}
