//! Starts the server, sends it requests, and decides how long to wait for each.

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::net::sockopt::{Timeout, set_socket_timeout};

use super::protocol::{Control, Reply, Request, Stat, encode};
use super::server;
use super::stalls::{self, Subject, is_readable, is_stalled};
use crate::sys::child::Child;
use crate::sys::packet::{receive, send, sockets};
use crate::sys::status::Status;
use crate::time_budget::TimeBudget;

/// How often a request that takes long is looked at, and the least that any is waited for.
const TICK: Duration = Duration::from_millis(5);
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// After this many of its longest waits, a thread waits one part in [`WAIT_SHARE`] of its time.
const WAIT_BURST: u32 = 8;
const WAIT_SHARE: u32 = 4;
/// For a server that only lacks a CPU.
const CPU_WAIT: Duration = Duration::from_secs(10);

thread_local! {
    static IDLE: RefCell<Option<Connection>> = const { RefCell::new(None) };
    static WAITS: RefCell<(Duration, TimeBudget)> = RefCell::new(waits(LONGEST_WAIT));
}

fn waits(longest: Duration) -> (Duration, TimeBudget) {
    (longest, TimeBudget::new(longest * WAIT_BURST, WAIT_SHARE))
}

/// Sets the longest time for which the calling thread waits for an answer.
pub fn limit_waits(longest: Duration) {
    WAITS.set(waits(longest));
}

struct Server {
    control: OwnedFd,
    _process: Option<Child>,
}

fn server() -> MutexGuard<'static, Option<Server>> {
    static SERVER: Mutex<Option<Server>> = Mutex::new(None);
    SERVER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Server {
    fn in_process() -> io::Result<Self> {
        let (control, theirs) = sockets()?;
        // On a thread of its own, since a command that perfkit launches must not inherit this.
        let spawn = move || {
            rustix::thread::set_no_new_privs(true)?;
            Child::start(server::NAME, theirs)
        };
        let process = std::thread::Builder::new().spawn(spawn)?.join();
        Self::new(control, Some(process.expect("spawning does not panic")?))
    }

    /// Deadlines hold as well, but a call that is stuck keeps perfkit from exiting.
    fn in_thread() -> io::Result<Self> {
        let (control, theirs) = sockets()?;
        std::thread::Builder::new().spawn(|| server::serve(theirs))?;
        Self::new(control, None)
    }

    fn new(control: OwnedFd, process: Option<Child>) -> io::Result<Self> {
        set_socket_timeout(&control, Timeout::Send, Some(CPU_WAIT))?;
        Ok(Self { control, _process: process })
    }

    fn tell(&self, message: &Control, socket: Option<BorrowedFd<'_>>) -> io::Result<()> {
        send(&self.control, [&encode(message)?, &[]], socket)
    }

    fn connect(&self) -> io::Result<Connection> {
        let (socket, theirs) = sockets()?;
        self.tell(&Control::Connect, Some(theirs.as_fd()))?;
        drop(theirs);
        set_socket_timeout(&socket, Timeout::Recv, Some(CPU_WAIT))?;
        let mut tid = [0; 4];
        receive(&socket, [&mut tid, &mut []])?;
        Ok(Connection { socket, tid: u32::from_ne_bytes(tid) })
    }
}

/// A thread of the server, which takes one request at a time.
struct Connection {
    socket: OwnedFd,
    tid: u32,
}

impl Connection {
    /// Starts a server if none is running.
    fn new() -> io::Result<Self> {
        let mut server = server();
        if let Some(Ok(connection)) = server.as_ref().map(Server::connect) {
            return Ok(connection);
        }
        let mut connect = |new: io::Result<Server>| server.insert(new?).connect();
        // The test harness and the fuzzer have a `main` of their own.
        if cfg!(any(test, feature = "fuzz")) {
            return connect(Server::in_thread());
        }
        connect(Server::in_process()).or_else(|error| {
            log::debug!("cannot start {}: {error}", server::NAME);
            connect(Server::in_thread())
        })
    }

    /// Time in which the server's thread is runnable does not count: a busy machine is no stall.
    fn answers_in_time(&self) -> bool {
        if is_readable(&self.socket, TICK) {
            return true;
        }
        let allowed = WAITS.with_borrow(|(longest, budget)| budget.left().min(*longest));
        let (start, mut blocked) = (Instant::now(), Duration::ZERO);
        let has_answered = loop {
            if !Status::read(self.tid).is_some_and(|it| it.is_runnable()) {
                blocked += TICK;
            }
            let is_over = blocked > allowed || start.elapsed() > CPU_WAIT;
            let has_answered = is_readable(&self.socket, TICK);
            if has_answered || is_over {
                break has_answered;
            }
        };
        WAITS.with_borrow(|(_, budget)| budget.charge(blocked.min(allowed)));
        has_answered
    }
}

/// Starts the server now, so that the first request does not have to wait for that.
pub fn start() {
    IDLE.set(IDLE.take().or_else(|| Connection::new().ok()));
}

/// Ends the server, which lets go of all its files.
pub fn stop() {
    server().take();
}

pub fn close(id: u64) {
    server().as_ref().inspect(|server| _ = server.tell(&Control::Close(id), None));
}

pub struct Answer {
    pub stat: Stat,
    /// Of the bytes that came with it.
    pub len: usize,
    pub file: Option<OwnedFd>,
}

pub fn ask(
    subject: Subject,
    request: &Request,
    lent: Option<BorrowedFd<'_>>,
    bytes: &mut [u8],
) -> io::Result<Answer> {
    if is_stalled(subject) {
        return Err(io::ErrorKind::TimedOut.into());
    }
    let request = encode(request)?;
    let sent = |it: Connection| send(&it.socket, [&request, &[]], lent).map(|()| it);
    // An idle connection may be to a server that has died.
    let connection = match IDLE.take().map(sent) {
        Some(Ok(connection)) => connection,
        _ => sent(Connection::new()?)?,
    };
    if !connection.answers_in_time() {
        stalls::add(subject, connection.socket);
        return Err(io::ErrorKind::TimedOut.into());
    }
    let mut reply = Reply::default();
    let received = receive(&connection.socket, [bytemuck::bytes_of_mut(&mut reply), bytes]);
    let (len, file) = received.map_err(|error| io::Error::new(io::ErrorKind::TimedOut, error))?;
    IDLE.set(Some(connection));
    match reply.errno {
        0 => Ok(Answer { stat: reply.stat, len: len.saturating_sub(size_of::<Reply>()), file }),
        errno => Err(io::Error::from_raw_os_error(errno as i32)),
    }
}
