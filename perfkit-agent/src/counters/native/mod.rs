//! The back end that opens and reads the events itself.
//!
//! [`counter::Counter`] holds the events and knows nothing of time. This module runs one to a
//! request's schedule.

mod counter;
mod event;
mod group;
mod ledger;
mod session;
mod sum;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::{Reading, Request, Sink};
use crate::events::{Ending, Hotplug, Run};
use crate::sys::{monotonic_now, unix_offset};
pub use session::Session;

pub async fn count(session: Session, request: &Request, sink: Sink<'_>) -> Result<Ending> {
    let (session, target) = (Arc::new(session), &request.target);
    // A task's events follow it to any CPU.
    let mut hotplug = (!target.scope.is_tasks()).then(Hotplug::watch);
    let (command, to_stderr) = (target.command.as_deref(), request.child_stdout_to_stderr);
    let mut run = Run::start(request.schedule, command, to_stderr, session.clone())?
        .until_gone(&target.scope);
    let mut last = None;
    let mut deliver = |start: u64, end: u64| {
        let from = last.replace(end).unwrap_or(start);
        let times = Reading {
            timestamp: Some((from as i64 + unix_offset()) as f64 / 1e9),
            duration: Some(end.saturating_sub(from) as f64 / 1e9),
            interval: request.interval.map(|_| (end - start) as f64 / 1e9),
            backend: Some("native"),
            ..Reading::default()
        };
        let readings = take(&session, request.per_cpu, &times)?;
        if readings.is_empty() { Ok(()) } else { sink(&readings) }
    };
    let ending = loop {
        tokio::select! {
            biased;
            ending = run.ended() => break ending?,
            Some(start) = interval_end(&session, request) => deliver(start, monotonic_now())?,
            true = announced(hotplug.as_ref()) => {}
        }
        if let Some(hotplug) = &mut hotplug {
            session.counter().admit(&hotplug.arrivals(), target.is_everywhere)?;
        }
    };
    if let Some((start, end)) = ending.enabled {
        deliver(start, end)?;
    }
    Ok(ending)
}

async fn announced(hotplug: Option<&Hotplug>) -> bool {
    let Some(hotplug) = hotplug else { return false };
    hotplug.announced().await;
    true
}

/// Sleeps until the next whole number of intervals after enabling, and returns the time of enabling.
/// `None` if the end of the run comes first.
async fn interval_end(session: &Session, request: &Request) -> Option<u64> {
    let interval = request.interval?.as_nanos();
    let start = (*session.enabled_at.subscribe().wait_for(Option::is_some).await.ok()?)?;
    let elapsed = u128::from(monotonic_now() - start);
    let due = (elapsed / interval + 1) * interval;
    if request.schedule.duration.is_some_and(|duration| due >= duration.as_nanos()) {
        return None;
    }
    tokio::time::sleep(Duration::from_nanos((due - elapsed).try_into().ok()?)).await;
    Some(start)
}

/// What was counted since the last call, with the rest of each reading copied from `times`.
pub(super) fn take(session: &Session, per_cpu: bool, times: &Reading) -> Result<Vec<Reading>> {
    let mut counter = session.counter();
    let mut readings = Vec::new();
    for gain in counter.take()? {
        let together = if per_cpu { 1 } else { counter.cpus.len() };
        for (cpus, parts) in counter.cpus.chunks(together).zip(gain.readings.chunks(together)) {
            let cpu = cpus[0].filter(|_| per_cpu);
            readings.push(Reading {
                cgroup: gain.cgroup.clone(),
                cpu,
                counts: sum::counts(&counter.events, cpus, parts),
                ..times.clone()
            });
        }
    }
    Ok(readings)
}
