//! Cgroups that last as long as a test.

use std::fs;
use std::path::PathBuf;

use super::skip;

pub struct Cgroup {
    /// Under the root of the hierarchy.
    pub name: String,
    pub path: PathBuf,
}

impl Cgroup {
    /// `label` keeps it apart from the other cgroups of this run.
    pub fn new(label: &str) -> Option<Self> {
        let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
        let root = mounts.lines().find_map(|line| {
            let fields = Vec::from_iter(line.split(' '));
            (fields[2] == "cgroup2").then(|| PathBuf::from(fields[1]))
        });
        let name = format!("perfkit-test-{}-{label}", std::process::id());
        let path = root.or_else(|| skip("cgroup v2"))?.join(&name);
        match fs::create_dir(&path) {
            Ok(()) => Some(Self { name, path }),
            Err(error) => skip(&format!("to make {}: {error}", path.display())),
        }
    }

    pub fn child(&self, name: &str) -> Self {
        let path = self.path.join(name);
        fs::create_dir(&path).unwrap();
        Self { name: format!("{}/{name}", self.name), path }
    }

    /// A command line that runs `line` in this cgroup.
    pub fn around(&self, line: &str) -> String {
        format!("sh -c 'echo $$ > {}/cgroup.procs && exec {line}'", self.path.display())
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.path);
    }
}
