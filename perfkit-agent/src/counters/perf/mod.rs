//! The back end that runs the installed `perf stat` and reads its text.

mod arguments;
mod process;
mod switch;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::text::Parser;
use super::{Reading, Request, Sink};
use crate::events::{Ending, Run, Schedule, Scope};
use crate::sys::unix_offset;
use arguments::Arguments;
use switch::{News, PerfSwitch};

/// How long perf may take to start, or to end, besides `FOR_EACH_ROW`.
const TIMEOUT: Duration = Duration::from_secs(4);
const FOR_EACH_ROW: Duration = Duration::from_millis(20);
/// Nothing marks an interval's last row, and a hybrid CPU has more rows than were asked for.
const PAUSE: Duration = Duration::from_millis(20);

pub async fn count(request: &Request, sink: Sink<'_>) -> Result<Ending> {
    let arguments = Arguments::new(request)?;
    process::probe()?;
    let Request { target, schedule, .. } = request;
    let time_limit = TIMEOUT + FOR_EACH_ROW * arguments.rows as u32;
    let (sender, mut news) = unbounded_channel();
    let switch = Arc::new(PerfSwitch {
        words: arguments.words.clone(),
        follows_command: target.scope == Scope::Command,
        is_delayed: !schedule.delay.is_zero(),
        time_limit,
        news: sender,
        state: Default::default(),
    });
    // The duration is timed here, since it counts from the moment at which perf is ready.
    let open_ended = Schedule { duration: None, ..*schedule };
    let (command, to_stderr) = (target.command.as_deref(), request.child_stdout_to_stderr);
    let mut run =
        Run::start(open_ended, command, to_stderr, switch.clone())?.until_gone(&target.scope);
    let mut parser = Parser::with_separator(arguments.separator);
    let mut delivered = false;
    let mut deliver = |readings: Vec<Reading>| {
        let readings =
            Vec::from_iter(readings.into_iter().filter_map(|it| place(it, &switch, &arguments)));
        delivered |= !readings.is_empty();
        readings.chunk_by(|a, b| a.interval == b.interval).try_for_each(&mut *sink)
    };
    let unreadable = "cannot read what perf printed";
    let (mut deadline, mut is_closed) = (None, false);
    let ending = loop {
        let is_whole = request.interval.is_some() && parser.rows() >= arguments.rows;
        tokio::select! {
            biased;
            ending = run.ended() => break ending?,
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                deadline = None;
                run.stop();
            }
            Some(news) = news.recv() => match news {
                News::Enabled => deadline = schedule.duration.map(|time| Instant::now() + time),
                News::Line(line) => {
                    parser.line(&line).context(unreadable)?;
                    deliver(parser.take_earlier())?;
                }
                News::Closed => {
                    is_closed = true;
                    run.stop();
                }
            },
            () = sleep(PAUSE), if is_whole => deliver(parser.take())?,
        }
    };
    let perf = switch.state().perf.take();
    let (Some(perf), Some(_)) = (perf, ending.enabled) else { return Ok(ending) };
    perf.finish(time_limit, "end after its duration")?;
    while !is_closed {
        match timeout(time_limit, news.recv()).await.context("perf's output did not end")? {
            Some(News::Line(line)) => parser.line(&line).context(unreadable)?,
            Some(News::Enabled) => {}
            Some(News::Closed) | None => is_closed = true,
        }
    }
    deliver(parser.take())?;
    ensure!(delivered, "perf printed no counts; try --backend native");
    Ok(ending)
}

/// Adds what perf does not print. An interval from before enabling is dropped.
fn place(mut reading: Reading, switch: &PerfSwitch, arguments: &Arguments) -> Option<Reading> {
    let state = switch.state();
    let seconds = |from: u64, to: u64| Some(to.checked_sub(from)? as f64 / 1e9);
    let disabled_for = seconds(state.started, state.enabled)?;
    let mut start = 0.0;
    if let Some(time) = reading.interval {
        let end = Some(time - disabled_for).filter(|end| *end > 0.0)?;
        start = (end - reading.duration?).max(0.0);
        (reading.interval, reading.duration) = (Some(end), Some(end - start));
    } else {
        reading.duration = seconds(state.enabled, state.disabled);
    }
    reading.timestamp = Some((state.enabled as i64 + unix_offset()) as f64 / 1e9 + start);
    reading.cgroup =
        reading.cgroup.map(|name| arguments.cgroups.get(&name).cloned().unwrap_or(name));
    reading.backend = Some("perf");
    Some(reading)
}
