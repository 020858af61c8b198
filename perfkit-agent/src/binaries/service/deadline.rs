//! A worker's socket, for the length of one request.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::Pid;

use super::protocol::MAX_FILES;

/// The timeout of the socket: how often a request that takes long is looked at.
pub const TICK: Duration = Duration::from_millis(50);
/// However busy the machine is, a request takes no more than so many times its limit.
const MAX_STRETCH: u32 = 10;

/// Time in which the worker waits for a CPU does not count, nor that in which perfkit is stopped.
pub struct TimedSocket<'a> {
    socket: &'a UnixStream,
    worker: Option<Pid>,
    limit: Duration,
    pub waited: Duration,
    first_delay: Option<Duration>,
    /// They go with the next bytes.
    pub lent: Vec<BorrowedFd<'a>>,
}

impl<'a> TimedSocket<'a> {
    pub fn new(socket: &'a UnixStream, worker: Option<Pid>, limit: Duration) -> Self {
        Self { socket, worker, limit, waited: Duration::ZERO, first_delay: None, lent: Vec::new() }
    }

    fn in_time(&mut self, mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
        while self.waited < self.limit * MAX_STRETCH {
            let start = Instant::now();
            let outcome = call();
            self.waited += start.elapsed().min(TICK);
            match outcome.as_ref().map_err(io::Error::kind) {
                Err(ErrorKind::WouldBlock) if self.is_late() => break,
                Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                _ => return outcome,
            }
        }
        Err(ErrorKind::TimedOut.into())
    }

    /// Counts what perfkit does for the worker as part of the request.
    pub fn meanwhile<T>(&mut self, work: impl FnOnce() -> T) -> io::Result<T> {
        let (start, outcome) = (Instant::now(), work());
        self.waited += start.elapsed().min(TICK);
        if self.waited > TICK && self.is_late() {
            Err(ErrorKind::TimedOut.into())
        } else {
            Ok(outcome)
        }
    }

    fn is_late(&mut self) -> bool {
        let delay = self.worker.and_then(run_queue_delay).unwrap_or_default();
        self.waited > self.limit + delay.saturating_sub(*self.first_delay.get_or_insert(delay))
    }
}

impl Read for TimedSocket<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut socket = self.socket;
        self.in_time(|| socket.read(buffer))
    }
}

impl Write for TimedSocket<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (socket, lent) = (self.socket, std::mem::take(&mut self.lent));
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
        let mut files = SendAncillaryBuffer::new(&mut space);
        if !lent.is_empty() {
            files.push(SendAncillaryMessage::ScmRights(&lent));
        }
        self.in_time(|| {
            Ok(sendmsg(socket, &[IoSlice::new(bytes)], &mut files, SendFlags::NOSIGNAL)?)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// How long a process has waited for a CPU in all.
fn run_queue_delay(pid: Pid) -> Option<Duration> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/schedstat")).ok()?;
    text.split(' ').nth(1)?.parse().ok().map(Duration::from_nanos)
}
