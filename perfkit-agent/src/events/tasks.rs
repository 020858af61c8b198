//! Processes and threads that were running before perfkit: whether they exist, and when they end.

use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

/// How often a thread is looked for. Before Linux 6.9, only whole processes have a pidfd.
const THREAD_CHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// The process that `id`, or the thread of that number, belongs to.
pub fn find_process(id: u32) -> Result<u32> {
    let status = Status::read(id).with_context(|| {
        format!("there is no process {id}; `ps -e` lists those that are running")
    })?;
    // A process outlives its first thread if it has others.
    ensure!(
        !status.exited || status.threads > 1,
        "process {id} has already exited; `ps -e` lists those that are running"
    );
    Ok(status.process)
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
    Status::read(tid).is_some_and(|status| !status.exited)
}

struct Status {
    process: u32,
    threads: u32,
    exited: bool,
}

impl Status {
    fn read(tid: u32) -> Option<Self> {
        // The kernel escapes line breaks in the task's name, so a name cannot pose as a field.
        let bytes = std::fs::read(format!("/proc/{tid}/status")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        Some(Self {
            process: field("Tgid:")?.parse().ok()?,
            threads: field("Threads:")?.parse().ok()?,
            exited: field("State:")?.starts_with(['Z', 'X']),
        })
    }
}
