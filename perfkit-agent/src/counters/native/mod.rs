//! The back end that opens and reads the events itself.
//!
//! [`counter::Counter`] holds the events and knows nothing of time. This module runs one to a
//! request's schedule.

mod counter;
mod event;
mod group;
mod ledger;
mod session;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::{Count, Reading, Request, Sink, Value};
use crate::events::{Ending, Hotplug, Run};
use crate::sys::{monotonic_now, perf_event, unix_offset};
use event::Event;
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
            session.counter().admit(&hotplug.arrivals())?;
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
            let counts = counter
                .events
                .iter()
                .enumerate()
                .map(|(index, event)| sum(event, cpu, parts.iter().map(|part| part[index])));
            readings.push(Reading {
                cgroup: gain.cgroup.clone(),
                cpu,
                counts: counts.collect(),
                ..times.clone()
            });
        }
    }
    Ok(readings)
}

/// Each CPU multiplexes by itself, so each part is scaled before they are added.
fn sum(event: &Event, cpu: Option<u32>, parts: impl Iterator<Item = perf_event::Reading>) -> Count {
    let (mut value, mut running, mut enabled) = (0.0, 0, 0);
    for part in parts {
        value += event.value(part);
        running += part.running;
        enabled += if event.can_wait() { part.enabled.max(part.running) } else { part.running };
    }
    let clock_unit = event.spec.is_clock().then(|| "msec".to_owned());
    Count {
        event: event.spec.name.clone(),
        unit: clock_unit.or_else(|| event.spec.counting.unit.clone()).unwrap_or_default(),
        value: match running {
            _ if !event.counts_on(cpu) => Value::NotSupported,
            0 if value == 0.0 => Value::NotCounted,
            _ => Value::Counted(value),
        },
        running: Some(running),
        percent: Some(if running == enabled {
            100.0
        } else {
            100.0 * running as f64 / enabled as f64
        }),
    }
}
