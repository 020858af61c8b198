//! What systemd is told. Without it, nothing is sent.

use std::time::Duration;

use anyhow::Result;
use sd_notify::NotifyState;

pub fn tell(state: NotifyState<'_>) {
    tell_all(&[state]);
}

fn tell_all(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        log::debug!("cannot notify systemd: {error}");
    }
}

pub fn reloading() {
    let states = [NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now());
    tell_all(&Vec::from_iter(states));
}

pub fn reloaded(outcome: Result<()>) {
    match outcome {
        Ok(()) => log::info!("reloaded the sinks and labels"),
        Err(error) => log::error!("{error:#}; the old configuration stays in use"),
    }
    tell(NotifyState::Ready);
}

/// How often the watchdog should hear from the agent.
pub fn heartbeat() -> Option<Duration> {
    sd_notify::watchdog_enabled().map(|limit| (limit / 3).max(Duration::from_millis(1)))
}
