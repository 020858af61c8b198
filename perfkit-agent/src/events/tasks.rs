//! Processes and threads that were running before perfkit: whether they exist, and when they end.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::sys::status::Status;

/// How often a thread is looked for. Before Linux 6.9, only whole processes have a pidfd.
const THREAD_CHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
/// Threads that have exited are soon off the list, unless a tracer holds them.
const THREADS_TRIED: usize = 8;

/// The process that `id`, or the thread of that number, belongs to.
pub fn find_process(id: u32) -> Result<u32> {
    let status = Status::read(id).with_context(|| {
        format!("there is no process {id}; `ps -e` lists those that are running")
    })?;
    // A process outlives its first thread if it has others.
    ensure!(
        !status.has_exited() || status.number("Threads:") > Some(1),
        "process {id} has already exited; `ps -e` lists those that are running"
    );
    status.number("Tgid:").with_context(|| format!("/proc/{id}/status names no process"))
}

/// `pids`, then all their living descendants. perfkit is not among those, even if they started it.
pub fn with_descendants(pids: &[u32]) -> Vec<u32> {
    let mut children = BTreeMap::<u32, Vec<u32>>::new();
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok())
            && pid != std::process::id()
            && !pids.contains(&pid)
            && let Some(parent) = Status::read(pid).and_then(|status| status.number("PPid:"))
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    let (mut found, mut next) = (pids.to_vec(), 0);
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    found
}

/// The threads of a process, or none if it has ended.
pub fn threads_of(pid: u32) -> Vec<u32> {
    let entries = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// `tid` while it runs, and then another thread of its process. `/proc` shows no memory and no
/// mappings for one that has exited, even if it is the main one.
pub fn live_thread(pid: u32, tid: u32) -> Option<u32> {
    let others = std::iter::once_with(|| std::fs::read_dir(format!("/proc/{pid}/task")));
    let others = others.flatten().flatten().take(THREADS_TRIED);
    let others = others.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    std::iter::once(tid).chain(others).find(|&tid| is_running(tid))
}

/// Refuses a thread that is not running.
pub fn require_thread(tid: u32) -> Result<()> {
    ensure!(is_running(tid), "there is no thread {tid}; `ps -eT` lists those that are running");
    Ok(())
}

/// Blocks until all of `pids` have exited, or `cancel` is readable.
pub fn wait_for_processes(pids: &[u32], cancel: BorrowedFd<'_>) -> std::io::Result<()> {
    for pid in pids.iter().filter_map(|&pid| Pid::from_raw(pid as i32)) {
        let process = match pidfd_open(pid, PidfdFlags::empty()) {
            Err(Errno::SRCH) => continue,
            process => process?,
        };
        let mut either =
            [process.as_fd(), cancel].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        retry_on_intr(|| poll(&mut either, None))?;
    }
    Ok(())
}

/// Blocks until all of `tids` have exited, or `cancel` is readable.
pub fn wait_for_threads(tids: &[u32], cancel: BorrowedFd<'_>) -> std::io::Result<()> {
    let mut cancel = [PollFd::from_borrowed_fd(cancel, PollFlags::IN)];
    for &tid in tids {
        while is_running(tid) && retry_on_intr(|| poll(&mut cancel, Some(&THREAD_CHECK)))? == 0 {}
    }
    Ok(())
}

fn is_running(tid: u32) -> bool {
    Status::read(tid).is_some_and(|status| !status.has_exited())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_has_exited_gives_way_to_one_that_runs() {
        let (pid, own) = (std::process::id(), || rustix::thread::gettid().as_raw_pid() as u32);
        assert_eq!(live_thread(pid, own()), Some(own()));
        let brief = std::thread::spawn(own).join().unwrap();
        while is_running(brief) {
            std::thread::yield_now();
        }
        assert_eq!(live_thread(pid, brief), Some(pid));

        let mut child = std::process::Command::new("true").spawn().unwrap();
        let (never, _writer) = std::io::pipe().unwrap();
        wait_for_processes(&[child.id()], never.as_fd()).unwrap();
        assert_eq!(live_thread(child.id(), child.id()), None);
        child.wait().unwrap();
    }
}
