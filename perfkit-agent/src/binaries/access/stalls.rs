//! The requests that are still unanswered after their deadlines, and what each is waiting for.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{AtFlags, statat};

use crate::sys::status::Status;

/// Each holds a thread and a descriptor, and every new binary would add one.
const MAX_STALLED_SEARCHES: usize = 32;

/// What a request may have to wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// The locks and the memory of a process, by any of its threads.
    Process(u32),
    /// A file system.
    Device(u64),
    /// The folders in the paths that a process has chosen. They may be on any file system.
    Paths(u32),
    /// Likewise, those on the way to the debug files of a binary, by its id.
    DebugPaths { binary: u64, on_host: bool },
    /// Likewise, those on the way to the records of a user's containers.
    User(u32),
}

impl Subject {
    fn by_pid(self) -> Self {
        let pid = |tid| Status::read(tid).and_then(|it| it.number("Tgid:")).unwrap_or(tid);
        match self {
            Self::Process(tid) => Self::Process(pid(tid)),
            Self::Paths(tid) => Self::Paths(pid(tid)),
            _ => self,
        }
    }
}

struct Stall {
    subject: Subject,
    /// Readable once the request has been answered.
    socket: OwnedFd,
    /// The process's folder in `/proc`, which tells it from a later one with its pid.
    process: Option<File>,
}

impl Stall {
    fn lasts(&self) -> bool {
        let lives = |folder| statat(folder, "status", AtFlags::empty()).is_ok();
        !is_readable(&self.socket, Duration::ZERO) && self.process.as_ref().is_none_or(lives)
    }
}

fn stalls() -> MutexGuard<'static, Vec<Stall>> {
    static STALLS: Mutex<Vec<Stall>> = Mutex::new(Vec::new());
    STALLS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn is_stalled(subject: Subject) -> bool {
    let mut stalls = stalls();
    let has_process = stalls.iter().any(|it| it.process.is_some());
    let subject = if has_process { subject.by_pid() } else { subject };
    let is_alike = |stall: &Stall| match (stall.subject, subject) {
        (Subject::DebugPaths { on_host: a, .. }, Subject::DebugPaths { on_host: b, .. }) => a == b,
        _ => stall.subject == subject,
    };
    stalls.retain(|it| !is_alike(it) || it.lasts());
    stalls.iter().any(|it| it.subject == subject)
        || stalls.iter().filter(|it| is_alike(it)).count() >= MAX_STALLED_SEARCHES
}

pub fn add(subject: Subject, socket: OwnedFd) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        log::warn!(
            "a process's files or memory do not answer, as on a dead FUSE or NFS mount; until they \
             do, its stacks lack names or callers"
        );
    });
    let subject = subject.by_pid();
    log::debug!("no answer from {subject:?}");
    let process = match subject {
        Subject::Process(pid) | Subject::Paths(pid) => match File::open(format!("/proc/{pid}")) {
            Ok(folder) => Some(folder),
            Err(_) => return,
        },
        _ => None,
    };
    let mut stalls = stalls();
    stalls.retain(Stall::lasts);
    stalls.push(Stall { subject, socket, process });
}

/// Also true once the other end is closed.
pub fn is_readable(socket: impl AsFd, within: Duration) -> bool {
    let limit = Timespec::try_from(within).ok();
    poll(&mut [PollFd::new(&socket, PollFlags::IN)], limit.as_ref()).is_ok_and(|ready| ready > 0)
}
