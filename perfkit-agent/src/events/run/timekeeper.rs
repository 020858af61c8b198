//! The thread that launches the command and turns the events on and off.

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use super::ending::{Cause, Ending};
use crate::events::Switch;
use crate::events::command::Launched;
use crate::sys::monotonic_now;
use crate::sys::process::Scheduling;

/// When to measure.
#[derive(Clone, Copy, Debug, Default)]
pub struct Schedule {
    /// From the command's exec, or from the start if there is no command, to enabling.
    pub delay: Duration,
    /// From enabling to disabling. Without one, the run lasts until something else ends it.
    pub duration: Option<Duration>,
}

/// What the run's threads and its owner share.
pub(super) struct Shared {
    /// Readable from the first request to stop on, since nothing ever reads it.
    pub stop: OwnedFd,
    pub stop_cause: OnceLock<Cause>,
    pub enabled_at: OnceLock<u64>,
}

impl Shared {
    pub fn request_stop(&self, cause: Cause) {
        self.stop_cause.get_or_init(|| cause);
        // An eventfd refuses a write only when its count would overflow.
        let _ = rustix::io::write(&self.stop, &1u64.to_ne_bytes());
    }
}

pub(super) struct Timekeeper {
    pub schedule: Schedule,
    pub command: Option<Vec<OsString>>,
    pub child_stdout_to_stderr: bool,
    pub switch: Arc<dyn Switch>,
    pub interrupt: BorrowedFd<'static>,
    pub shared: Arc<Shared>,
}

impl Timekeeper {
    pub fn run(self) -> Result<Ending> {
        let mut command = None;
        let outcome = self.measure(&mut command);
        let enabled_at = self.shared.enabled_at.get().copied();
        let disabled = enabled_at.map_or(Ok(()), |_| self.switch.disable());
        let end = monotonic_now();
        if let Some(command) = &command {
            command.terminate();
        }
        let (cause, start) = outcome?;
        disabled?;
        Ok(Ending {
            enabled: enabled_at.map(|enabled_at| (enabled_at, end)),
            cause,
            delay: self.schedule.delay,
            lasted: Duration::from_nanos(end - start),
            command,
        })
    }

    /// Returns when the events are due to be disabled: why, and when the delay began.
    fn measure(&self, command: &mut Option<Launched>) -> Result<(Cause, u64)> {
        let Schedule { delay, duration } = self.schedule;
        let ordinary = Scheduling::current().context("cannot read the scheduling policy")?;
        if let Err(error) = ordinary.make_urgent() {
            log::debug!("no real-time priority, so a busy machine may shift the schedule: {error}");
        }
        if self.command.is_some() {
            self.switch.before_launch()?;
        }
        if delay.is_zero() {
            self.enable()?;
        }
        if let Some(words) = &self.command {
            *command =
                Some(Launched::start(words, self.child_stdout_to_stderr, ordinary, &*self.switch)?);
        }
        let start = monotonic_now();
        let mut measured_from = start;
        if !delay.is_zero() {
            match self.wait(start, Some(delay), command.as_ref())? {
                Cause::TimeUp => measured_from = self.enable()?,
                cause => return Ok((cause, start)),
            }
        }
        Ok((self.wait(measured_from, duration, command.as_ref())?, start))
    }

    fn enable(&self) -> Result<u64> {
        let now = *self.shared.enabled_at.get_or_init(monotonic_now);
        self.switch.enable().map(|()| now)
    }

    /// Sleeps until `time` after `start`, or until something ends the run.
    fn wait(
        &self,
        start: u64,
        time: Option<Duration>,
        command: Option<&Launched>,
    ) -> Result<Cause> {
        // A timeout of `poll` itself may be late by a thousandth of its length. A timerfd is not.
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)
            .context("cannot make a timer")?;
        if let Some(time) = time {
            let it_value = (Duration::from_nanos(start) + time).try_into()?;
            let once = Itimerspec { it_interval: Timespec::default(), it_value };
            timerfd_settime(&timer, TimerfdTimerFlags::ABSTIME, &once)
                .context("cannot set a timer")?;
        }
        let mut sources = Vec::from_iter(command.map(|c| (c.as_fd(), Cause::CommandExited)));
        sources.extend([
            (self.interrupt, Cause::Interrupted),
            (self.shared.stop.as_fd(), Cause::Stopped),
            (timer.as_fd(), Cause::TimeUp),
        ]);
        let mut fds: Vec<_> =
            sources.iter().map(|(fd, _)| PollFd::new(fd, PollFlags::IN)).collect();
        retry_on_intr(|| poll(&mut fds, None)).context("cannot wait for the run to end")?;
        let ready = fds.iter().position(|fd| !fd.revents().is_empty());
        Ok(match sources[ready.context("poll returned with nothing ready")?].1 {
            Cause::Stopped => self.shared.stop_cause.get().copied().unwrap_or(Cause::Stopped),
            cause => cause,
        })
    }
}
