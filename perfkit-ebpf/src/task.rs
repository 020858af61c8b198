//! A task's ids, as the agent's PID namespace sees them.

use perfkit_common::maps::SampleKey;

use crate::kernel::tasks::Typed;
use crate::kernel::{self, LAYOUT, config, field, read, read_volatile, repeat};

/// The kernel's `MAX_PID_NS_LEVEL`, and the initial namespace.
const LEVELS: u32 = 33;

#[derive(Clone, Copy)]
pub struct Ids {
    pub pid: u32,
    pub tid: u32,
}

#[inline(always)]
pub fn current() -> Option<Ids> {
    let ids = kernel::current_ids();
    if config!(pid_namespace) == 0 || ids == 0 {
        return Some(Ids { pid: (ids >> 32) as u32, tid: ids as u32 });
    }
    ids_of(kernel::current_task())
}

/// `None` for a task outside the agent's namespace.
#[inline(always)]
pub fn ids_of(task: u64) -> Option<Ids> {
    if config!(pid_namespace) == 0 {
        return Some(Ids { pid: read(field!(task, task_pid)), tid: read(field!(task, task_tid)) });
    }
    let ids = Ids { pid: number(read(field!(task, task_leader))), tid: number(task) };
    (ids.tid != 0).then_some(ids)
}

/// Fills in a task's names, and what tells its process from others.
#[inline(always)]
pub fn describe(task: Typed, key: &mut SampleKey) {
    (key.comm, key.execs) = (task.comm(), task.get(&LAYOUT.task_exec_id));
    if let Some(leader) = task.follow(&LAYOUT.task_leader) {
        (key.process, key.started) = (leader.comm(), leader.get(&LAYOUT.task_start_time));
    }
}

/// The kernel's `task_pid_nr_ns`.
#[inline(always)]
fn number(task: u64) -> u32 {
    let pid: u64 = read(field!(task, task_thread_pid));
    let deepest: u32 = read(field!(pid, pid_level));
    let mut found = 0;
    repeat(deepest.wrapping_add(1).min(LEVELS), |level| {
        let size = read_volatile(&LAYOUT.upid_size);
        let upid = field!(pid, pid_numbers).wrapping_add(u64::from(level.wrapping_mul(size)));
        let namespace: u64 = read(field!(upid, upid_namespace));
        let ours = read::<u32>(field!(namespace, namespace_inode)) == config!(pid_namespace);
        if ours {
            found = read(upid);
        }
        !ours
    });
    found
}
