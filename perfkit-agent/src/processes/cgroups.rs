//! The paths of cgroups, which samples know by id.

use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::events::cgroup::unified_root;
use crate::profile::Map;

/// The hierarchy is searched at most this often, in nanoseconds.
const SEARCH_GAP: u64 = 1_000_000_000;
/// Past this many, the paths are dropped, and those that still exist are found again.
const MAX_PATHS: usize = 1 << 15;

pub struct CgroupPaths {
    root: Option<PathBuf>,
    paths: Map<u64, Box<str>>,
    next_search: u64,
}

impl CgroupPaths {
    pub fn new() -> Self {
        Self { root: unified_root(), paths: Map::default(), next_search: 0 }
    }

    /// Notes a new cgroup, which may be gone by the time that its samples are read.
    pub fn created(&mut self, id: u64, path: &str) {
        // The kernel reports the hierarchy of perf events, which may be a v1 one with other ids.
        let folder = self.root.as_ref().map(|root| root.join(path.trim_start_matches('/')));
        if folder.is_some_and(|folder| folder.metadata().map_or(true, |found| found.ino() == id)) {
            if self.paths.len() >= MAX_PATHS {
                (self.paths, self.next_search) = (Map::default(), 0);
            }
            self.paths.insert(id, path.into());
        }
    }

    /// Empty if it is unknown.
    pub fn path(&mut self, id: u64, now: u64) -> &str {
        if !self.paths.contains_key(&id)
            && now >= self.next_search
            && let Some(root) = self.root.clone()
        {
            self.next_search = now + SEARCH_GAP;
            self.search(&root);
            // One outside perfkit's cgroup namespace is not searched for again.
            self.paths.entry(id).or_default();
        }
        self.paths.get(&id).map_or("", |path| path)
    }

    /// Those that exist now.
    pub fn all(&mut self) -> impl Iterator<Item = &str> {
        self.root.clone().inspect(|root| self.search(root));
        self.paths.values().map(|path| &**path)
    }

    fn search(&mut self, root: &Path) {
        let mut pending = Vec::from_iter(root.metadata().map(|top| (top.ino(), PathBuf::new())));
        for _ in 0..MAX_PATHS {
            let Some((id, path)) = pending.pop() else { return };
            for entry in root.join(&path).read_dir().into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push((entry.ino(), path.join(entry.file_name())));
                }
            }
            self.paths.insert(id, format!("/{}", path.display()).into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make(root: &Path, path: &str) -> u64 {
        std::fs::create_dir_all(root.join(path)).unwrap();
        root.join(path).metadata().unwrap().ino()
    }

    #[test]
    fn an_unknown_id_is_searched_for_at_most_once_a_second() {
        let root = tempfile::tempdir().unwrap();
        let mut paths = CgroupPaths { root: Some(root.path().into()), ..CgroupPaths::new() };
        assert_eq!(paths.path(make(root.path(), "a/b"), 0), "/a/b");
        assert_eq!(paths.path(make(root.path(), ""), 0), "/");
        let late = make(root.path(), "late");
        assert_eq!(paths.path(late, SEARCH_GAP - 1), "");
        assert_eq!(paths.path(late, SEARCH_GAP), "/late");
    }

    #[test]
    fn a_cgroup_that_is_gone_keeps_its_path_but_one_of_another_hierarchy_gets_none() {
        let root = tempfile::tempdir().unwrap();
        let mut paths = CgroupPaths { root: Some(root.path().into()), ..CgroupPaths::new() };
        make(root.path(), "both");
        paths.created(u64::MAX, "/gone");
        paths.created(u64::MAX - 1, "/both");
        assert_eq!(paths.path(u64::MAX, 0), "/gone");
        assert_eq!(paths.path(u64::MAX - 1, 0), "");
    }
}
