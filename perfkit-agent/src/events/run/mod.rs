//! One run: launch the command, enable the events after the delay, and disable them at the end.
//!
//! A thread of its own keeps the time, so that neither a busy machine nor a busy agent shifts it.

mod ending;
#[cfg(test)]
mod tests;
mod timekeeper;

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{EventfdFlags, eventfd};
use tokio::sync::oneshot;

use super::{Scope, Switch, tasks};
use crate::sys::{self, monotonic_now};
use ending::Cause;
pub use ending::Ending;
pub use timekeeper::Schedule;
use timekeeper::{Shared, Timekeeper};

/// A run in progress. Dropping it stops it.
pub struct Run {
    shared: Arc<Shared>,
    ending: oneshot::Receiver<Result<Ending>>,
    timekeeper: Option<JoinHandle<()>>,
}

impl Run {
    /// Starts the run. From here on, SIGINT, SIGTERM and SIGHUP end the run and not the process.
    pub fn start(
        schedule: Schedule,
        command: Option<&[OsString]>,
        child_stdout_to_stderr: bool,
        switch: Arc<dyn Switch>,
    ) -> Result<Self> {
        let interrupt = sys::process::catch_interrupts().context("cannot catch signals")?;
        let stop = eventfd(0, EventfdFlags::CLOEXEC).context("cannot make an eventfd")?;
        let shared =
            Arc::new(Shared { stop, stop_cause: OnceLock::new(), enabled_at: OnceLock::new() });
        let timekeeper = Timekeeper {
            schedule,
            command: command.map(<[_]>::to_vec),
            child_stdout_to_stderr,
            switch,
            interrupt,
            shared: shared.clone(),
        };
        let (sender, ending) = oneshot::channel();
        let thread = std::thread::Builder::new()
            .spawn(move || _ = sender.send(timekeeper.run()))
            .context("cannot start a thread")?;
        Ok(Self { shared, ending, timekeeper: Some(thread) })
    }

    /// Also ends the run when all the processes or threads that `scope` lists have exited.
    pub fn until_gone(self, scope: &Scope) -> Self {
        let (ids, wait): (_, fn(&[u32], std::os::fd::BorrowedFd<'_>) -> _) = match scope {
            Scope::Processes(pids) => (pids.clone(), tasks::wait_for_processes),
            Scope::Threads(tids) => (tids.clone(), tasks::wait_for_threads),
            Scope::Machine | Scope::Cgroups(_) | Scope::Command => return self,
        };
        let shared = self.shared.clone();
        std::thread::spawn(move || match wait(&ids, shared.stop.as_fd()) {
            Ok(()) => shared.request_stop(Cause::TargetsGone),
            Err(error) => log::warn!("cannot watch for the target's exit: {error}"),
        });
        self
    }

    /// Ends the run now. A launched command gets SIGTERM.
    pub fn stop(&self) {
        self.shared.request_stop(Cause::Stopped);
    }

    /// The time since the events were enabled, or `None` during the delay.
    pub fn elapsed(&self) -> Option<Duration> {
        self.shared.enabled_at.get().map(|start| Duration::from_nanos(monotonic_now() - start))
    }

    /// Resolves, once only, when the events have been disabled. It is cancel-safe.
    pub async fn ended(&mut self) -> Result<Ending> {
        (&mut self.ending).await.context("the thread that times the run failed")?
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.stop();
        // Waiting makes sure that the command has had its SIGTERM before perfkit exits on an error.
        if let Some(thread) = self.timekeeper.take() {
            let _ = thread.join();
        }
    }
}
