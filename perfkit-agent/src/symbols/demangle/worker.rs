//! A second perfkit process that demangles deep C++ symbols, so that it can be killed if one stalls it.
//!
//! Its standard input is a socket. A question is a symbol, and the answer a name or nothing; each
//! ends in a zero byte.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};

/// The worker's `argv[0]`, which is how it knows what it is.
const NAME: &str = "perfkit-demangle";
/// The test harness has its own `main`, and reaches [`serve_if_worker`] through a test.
const ARGUMENTS: &[&str] = if cfg!(test) { &["--ignored", "serve_as_the_worker"] } else { &[] };
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_MEMORY: u64 = 64 << 20;
/// Deep enough for real templates, and shallow enough for a stack.
const MAX_DEPTH: u32 = 256;

pub struct Worker {
    process: Child,
    socket: BufReader<UnixStream>,
}

impl Worker {
    pub fn start() -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(PATIENCE))?;
        let process = Command::new("/proc/self/exe")
            .arg0(NAME)
            .args(ARGUMENTS)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Names are still needed after Ctrl-C.
            .process_group(0)
            .spawn()?;
        Ok(Self { process, socket: BufReader::new(ours) })
    }

    /// After an error, this worker is of no more use.
    pub fn ask(&mut self, symbol: &str) -> io::Result<Option<String>> {
        send(self.socket.get_ref(), symbol)?;
        Ok(Some(receive(&mut self.socket)?).filter(|name| !name.is_empty()))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// If this process was started as the worker, answers until its parent is done, and returns true.
pub fn serve_if_worker() -> bool {
    let is_worker = std::env::args_os().next().is_some_and(|name| name == NAME);
    if is_worker {
        // It ends with the error of a closed socket. The parent notices any other by itself.
        let _ = serve();
    }
    is_worker
}

fn serve() -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    rustix::thread::set_name(c"perfkit")?;
    for (resource, limit) in [(Resource::Data, MAX_MEMORY), (Resource::Core, 0)] {
        setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) })?;
    }
    let mut socket = BufReader::new(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    loop {
        let name = super::cpp::demangle(&receive(&mut socket)?, MAX_DEPTH);
        send(socket.get_ref(), &name.unwrap_or_default())?;
    }
}

fn send(mut socket: &UnixStream, text: &str) -> io::Result<()> {
    socket.write_all(&[text.as_bytes(), &[0]].concat())
}

fn receive(socket: &mut impl BufRead) -> io::Result<String> {
    let mut bytes = Vec::new();
    socket.read_until(0, &mut bytes)?;
    let text = bytes.strip_suffix(&[0]).ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(String::from_utf8_lossy(text).into_owned())
}

#[cfg(test)]
#[test]
#[ignore = "the entry point of the worker that other tests start"]
fn serve_as_the_worker() {
    super::serve_if_worker();
}
