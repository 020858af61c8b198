//! A second perfkit process, which knows its job by its `argv[0]` and talks on its standard input.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const EXIT_WAIT: Duration = Duration::from_millis(100);
/// The test harness has its own `main`, and reaches the worker's through a test.
const ARGUMENTS: &[&str] = if cfg!(test) { &["--ignored", "serve_as_the_worker"] } else { &[] };

/// It is killed when this is dropped.
pub struct Child(std::process::Child);

impl Child {
    pub fn start(name: &str, socket: OwnedFd) -> io::Result<Self> {
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0(name)
            .args(ARGUMENTS)
            .stdin(socket)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // The environment may hold a store's keys. The child is still needed after Ctrl-C.
        command.env_clear().process_group(0).spawn().map(Self)
    }

    pub fn pid(&self) -> rustix::process::Pid {
        rustix::process::Pid::from_child(&self.0)
    }
}

impl Drop for Child {
    /// One with a thread that is stuck in the kernel never ends, and is left behind.
    fn drop(&mut self) {
        let (_, start) = (self.0.kill(), Instant::now());
        while matches!(self.0.try_wait(), Ok(None)) && start.elapsed() < EXIT_WAIT {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

pub fn is_started_as(name: &str) -> bool {
    std::env::args_os().next().is_some_and(|first| first == name)
}
