//! The job that a process belongs to. Of a command line, only what `--task` matches is kept.

use std::rc::Rc;

use regex::bytes::Regex;

use super::owner::Owner;
use crate::binaries::access::read_of_process;

/// How much of a command line is searched. A JVM's arguments come after its class path.
const MAX_COMMAND_LINE: u64 = 256 << 10;
const MAX_TASK: usize = 256;

/// What is known of one process's command line.
#[derive(Default)]
pub struct Task {
    found: Option<Rc<str>>,
    is_read: bool,
}

impl Task {
    /// Stands for a child's until its own is read, which a short life may not allow.
    pub fn inherited(&self) -> Self {
        Self { found: self.found.clone(), is_read: false }
    }

    /// A command line is empty in the middle of an exec, so this is worth calling again.
    pub fn read(&mut self, pattern: Option<&Regex>, tid: u32) {
        let Some(pattern) = pattern.filter(|_| !self.is_read) else { return };
        let mut line = read_of_process(tid, "cmdline", MAX_COMMAND_LINE).unwrap_or_default();
        if !line.is_empty() {
            line.iter_mut().filter(|byte| **byte == 0).for_each(|byte| *byte = b' ');
            *self = Self { found: find(pattern, line.trim_ascii_end()), is_read: true };
        }
    }

    pub fn name(&self, pattern: Option<&Regex>, cgroup: &str, pid: u32) -> Rc<str> {
        let owner = || {
            let Owner { container, unit, .. } = Owner::of(cgroup);
            container.or(unit).map_or_else(|| pid.to_string().into(), Rc::from)
        };
        self.found.clone().or_else(|| find(pattern?, cgroup.as_bytes())).unwrap_or_else(owner)
    }
}

/// The first group that took part in the match, or else all of it.
fn find(pattern: &Regex, text: &[u8]) -> Option<Rc<str>> {
    let groups = pattern.captures(text)?;
    let found = groups.iter().skip(1).flatten().next().or(groups.get(0))?.as_bytes();
    (!found.is_empty()).then(|| String::from_utf8_lossy(&found[..found.len().min(MAX_TASK)]).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(task: &Task, pattern: &str, cgroup: &str) -> String {
        task.name(Some(&Regex::new(pattern).unwrap()), cgroup, 42).to_string()
    }

    #[test]
    fn a_task_is_the_match_in_the_cgroup_or_else_the_unit_or_the_pid() {
        let unread = Task::default();
        assert_eq!(name(&unread, r"build-(\d+)|job-(\d+)", "/batch/job-17"), "17");
        assert_eq!(name(&unread, r"job-\d+", "/batch/job-17"), "job-17");
        assert_eq!(name(&unread, r"job-\d+", "/system.slice/web.service"), "web.service");
        assert_eq!(name(&unread, r"(\d*)", "/"), "42");
        assert_eq!(name(&unread, "x+", &"x".repeat(1000)).len(), MAX_TASK);
    }

    #[test]
    fn a_child_has_its_parents_task_until_its_own_command_line_is_read() {
        let pattern = Regex::new(r"job-\d+").unwrap();
        let mut child = Task { found: Some("job-1".into()), is_read: true }.inherited();
        child.read(Some(&pattern), u32::MAX);
        assert_eq!(name(&child, pattern.as_str(), "/job-2"), "job-1");
        // The test's own command line has no match.
        child.read(Some(&pattern), std::process::id());
        assert_eq!(name(&child, pattern.as_str(), "/job-2"), "job-2");
    }
}
