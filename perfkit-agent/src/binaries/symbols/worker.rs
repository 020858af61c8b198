//! A second perfkit process for parsing that a crafted file could stall, or make run out of memory.
//!
//! Its standard input is a socket, on which each message is a length and that many bytes.

use std::io::{self, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The test harness has its own `main`, and reaches [`serve_if_one_of`] through a test.
const ARGUMENTS: &[&str] = if cfg!(test) { &["--ignored", "serve_as_the_worker"] } else { &[] };

pub struct Job {
    /// The worker's `argv[0]`, which is how it knows what it is.
    pub name: &'static str,
    /// For one answer.
    pub timeout: Duration,
    pub memory: u64,
    pub serve: fn(&mut Channel) -> io::Result<()>,
}

pub struct Worker {
    process: Child,
    /// After an error, the worker is of no more use.
    pub channel: Channel,
}

impl Worker {
    pub fn start(job: &Job) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(job.timeout))?;
        ours.set_write_timeout(Some(job.timeout))?;
        let process = Command::new("/proc/self/exe")
            .arg0(job.name)
            .args(ARGUMENTS)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Names are still needed after Ctrl-C.
            .process_group(0)
            .spawn()?;
        Ok(Self { process, channel: Channel(BufReader::new(ours)) })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub struct Channel(BufReader<UnixStream>);

impl Channel {
    pub fn ask<T: DeserializeOwned>(&mut self, question: &impl Serialize) -> io::Result<T> {
        self.send(question)?;
        self.receive()
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.send_bytes(&serde_json::to_vec(message)?)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        Ok(serde_json::from_slice(&self.receive_bytes()?)?)
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_ref().write_all(&bytes.len().to_ne_bytes())?;
        self.0.get_ref().write_all(bytes)
    }

    pub fn receive_bytes(&mut self) -> io::Result<Vec<u8>> {
        let mut len = [0; size_of::<usize>()];
        self.0.read_exact(&mut len)?;
        let mut bytes = vec![0; usize::from_ne_bytes(len)];
        self.0.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

pub fn serve_if_one_of(jobs: &[Job]) -> bool {
    let name = std::env::args_os().next().unwrap_or_default();
    // It ends with the error of a closed socket. The parent notices any other by itself.
    jobs.iter().find(|job| name == job.name).map(serve).is_some()
}

fn serve(job: &Job) -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    rustix::thread::set_name(c"perfkit")?;
    for (resource, limit) in [(Resource::Data, job.memory), (Resource::Core, 0)] {
        setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) })?;
    }
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    (job.serve)(&mut Channel(BufReader::new(socket)))
}

#[cfg(test)]
#[test]
#[ignore = "the entry point of the worker that other tests start"]
fn serve_as_the_worker() {
    super::serve_if_worker();
}
