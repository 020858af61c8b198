//! How and why a run ended, and the exit status that follows.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::events::command::Launched;

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    TimeUp,
    CommandExited,
    TargetsGone,
    Interrupted,
    Stopped,
}

/// How a run ended.
pub struct Ending {
    /// Monotonic nanoseconds just before enabling and just after disabling; `None` if the run
    /// ended during the delay.
    pub enabled: Option<(u64, u64)>,
    pub(super) cause: Cause,
    pub(super) delay: Duration,
    /// From the start of the delay to the end of the run.
    pub(super) lasted: Duration,
    pub(super) command: Option<Launched>,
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
