//! One run: launch the command, enable the events after the delay, and disable them at the end.
//!
//! A thread of its own keeps the time, so that neither a busy machine nor a busy agent shifts it.

#[cfg(test)]
mod tests;
mod timekeeper;

use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::event::{EventfdFlags, eventfd};
use tokio::sync::oneshot;

use super::command::Launched;
use super::{Scope, tasks};
use crate::sys::{self, monotonic_now};
use timekeeper::Timekeeper;

/// When to measure.
#[derive(Clone, Copy, Debug, Default)]
pub struct Schedule {
    /// From the command's exec, or from the start if there is no command, to enabling.
    pub delay: Duration,
    /// From enabling to disabling. Without one, the run lasts until something else ends it.
    pub duration: Option<Duration>,
}

/// The events that a run turns on and off. All calls but one come from the same thread.
pub trait Switch: Send + Sync + 'static {
    /// Called only if there is a command, on the thread that is about to fork it.
    fn before_launch(&self) -> Result<()> {
        Ok(())
    }
    /// Whether the command is to wait for [`Self::before_exec`].
    fn needs_pid(&self) -> bool {
        false
    }
    /// Called on another thread, between the command's fork and its exec.
    fn before_exec(&self, _pid: u32) -> Result<()> {
        Ok(())
    }
    /// Starts measuring.
    fn enable(&self) -> Result<()>;
    /// Stops measuring. Called only after `enable`.
    fn disable(&self) -> Result<()>;
}

/// What the run's threads and its owner share.
struct Shared {
    /// Readable from the first request to stop on, since nothing ever reads it.
    stop: OwnedFd,
    stop_cause: OnceLock<Cause>,
    enabled_at: OnceLock<u64>,
}

impl Shared {
    fn request_stop(&self, cause: Cause) {
        self.stop_cause.get_or_init(|| cause);
        // An eventfd refuses a write only when its count would overflow.
        let _ = rustix::io::write(&self.stop, &1u64.to_ne_bytes());
    }
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    TimeUp,
    CommandExited,
    TargetsGone,
    Interrupted,
    Stopped,
}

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

/// How a run ended.
pub struct Ending {
    /// Monotonic nanoseconds just before enabling and just after disabling; `None` if the run
    /// ended during the delay.
    pub enabled: Option<(u64, u64)>,
    cause: Cause,
    delay: Duration,
    /// From the start of the delay to the end of the run.
    lasted: Duration,
    command: Option<Launched>,
}

impl Ending {
    /// Fails, saying why, if the run ended before its delay did.
    pub fn explain_if_never_enabled(&self) -> Result<()> {
        if self.enabled.is_some() {
            return Ok(());
        }
        let what = match (self.cause, &self.command) {
            (Cause::CommandExited, Some(command)) => format!("{} ended", command.name),
            (Cause::TargetsGone, _) => "the target ended".to_owned(),
            _ => "the run was interrupted".to_owned(),
        };
        let (lasted, delay) = (self.lasted.as_millis(), self.delay);
        bail!(
            "{what} after {lasted}ms, before the delay of {delay:?} was over, \
             so nothing was measured; try a shorter --delay"
        )
    }

    /// perfkit's exit status: the command's own, unless perfkit ended it as planned.
    pub fn finish(self) -> ExitCode {
        match (self.command.and_then(Launched::exit_status), self.cause) {
            (Some(status), Cause::CommandExited | Cause::Interrupted) => status.into(),
            _ => ExitCode::SUCCESS,
        }
    }
}
