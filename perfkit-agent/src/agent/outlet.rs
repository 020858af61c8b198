//! A sink's thread and queue. What either cannot take is a loss in the next interval that it does.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::Notify;

use super::health::Guarded;
use super::{Interval, Sink, SinkHealth};
use crate::profile::Loss;

/// Intervals that may wait for a sink.
const QUEUE: usize = 16;
/// A sink that works up to its deadline needs a moment more to return.
const GRACE: Duration = Duration::from_secs(1);

/// Each sink that can still take something holds this. When none does, the agent ends.
pub struct ShutdownGuard(pub Arc<Notify>);

impl Drop for ShutdownGuard {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

pub struct Outlet {
    queue: SyncSender<Arc<Interval>>,
    shared: Arc<Shared>,
    /// Disconnected when the thread ends.
    running: Receiver<()>,
}

struct Shared {
    name: String,
    health: Arc<SinkHealth>,
    /// Losses that the sink has not been told of.
    untold: Guarded<BTreeMap<String, u64>>,
    /// Samples that are in the queue, or being accepted.
    waiting: AtomicU64,
    deadline: OnceLock<Instant>,
}

impl Outlet {
    pub fn start(
        name: String,
        sink: Box<dyn Sink>,
        health: Arc<SinkHealth>,
        guard: Arc<ShutdownGuard>,
    ) -> Result<Self> {
        let (untold, waiting, deadline) = Default::default();
        let shared = Arc::new(Shared { name, health, untold, waiting, deadline });
        let ((queue, intervals), (alive, running)) = (mpsc::sync_channel(QUEUE), mpsc::channel());
        let own = shared.clone();
        let work = move || {
            own.feed(sink, intervals, guard);
            drop(alive);
        };
        std::thread::Builder::new().spawn(work).context("cannot start a thread")?;
        Ok(Self { queue, shared, running })
    }

    pub fn offer(&self, interval: &Arc<Interval>) {
        self.shared.waiting.fetch_add(interval.samples(), Relaxed);
        if self.queue.try_send(interval.clone()).is_err() {
            self.shared.waiting.fetch_sub(interval.samples(), Relaxed);
            self.shared.lose("sink_slow", interval);
        }
    }

    /// Closes them side by side, and returns those that are not done in time.
    pub fn close_all(outlets: Vec<Self>, deadline: Instant) -> Vec<Closing> {
        let mut closing =
            Vec::from_iter(outlets.into_iter().map(|Self { shared, running, .. }| {
                shared.deadline.get_or_init(|| deadline);
                Closing { shared, running }
            }));
        closing.retain(|it| !it.ends_by(deadline + GRACE));
        closing
    }
}

/// A sink that has been told to close. Dropping this leaves it behind.
pub struct Closing {
    shared: Arc<Shared>,
    running: Receiver<()>,
}

impl Closing {
    pub fn ends_by(&self, deadline: Instant) -> bool {
        let left = deadline.saturating_duration_since(Instant::now());
        self.running.recv_timeout(left) != Err(RecvTimeoutError::Timeout)
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        if !self.ends_by(Instant::now()) {
            self.shared.health.lose("sink_slow", self.shared.waiting.load(Relaxed));
        }
    }
}

impl Shared {
    fn feed(
        &self,
        mut sink: Box<dyn Sink>,
        queue: Receiver<Arc<Interval>>,
        guard: Arc<ShutdownGuard>,
    ) {
        let (mut guard, mut is_failing) = (Some(guard), false);
        for interval in &queue {
            let interval = self.with_untold(interval);
            let outcome = sink.accept(&interval);
            self.waiting.fetch_sub(interval.samples(), Relaxed);
            let was_failing = std::mem::replace(&mut is_failing, outcome.is_err());
            let Err(error) = outcome else { continue };
            self.health.errors.fetch_add(1, Relaxed);
            let is_closed =
                error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe);
            if is_closed && guard.take().and_then(Arc::into_inner).is_some() {
                // As with any command, a closed pipe is a quiet end.
                self.health.lost.lock().clear();
                return queue.iter().for_each(drop);
            }
            if !was_failing {
                log::warn!("{}: {error:#}; its samples count as lost until it works", self.name);
            }
            self.lose(if is_closed { "sink_closed" } else { "sink_error" }, &interval);
        }
        sink.close(*self.deadline.get_or_init(Instant::now));
    }

    fn lose(&self, reason: &str, interval: &Interval) {
        self.health.lose(reason, interval.samples());
        let earlier = interval.profile.losses.iter();
        let earlier = earlier.map(|loss| (&*interval.profile.texts[loss.reason], loss.count));
        let mut untold = self.untold.lock();
        for (reason, count) in earlier.chain([(reason, interval.samples())]).filter(|it| it.1 > 0) {
            *untold.entry(reason.to_owned()).or_default() += count;
        }
    }

    fn with_untold(&self, mut interval: Arc<Interval>) -> Arc<Interval> {
        let untold = std::mem::take(&mut *self.untold.lock());
        for (reason, count) in untold {
            let profile = &mut Arc::make_mut(&mut interval).profile;
            let reason = profile.text(&reason);
            match profile.losses.iter_mut().find(|known| known.reason == reason) {
                Some(known) => known.count += count,
                None => profile.losses.push(Loss { reason, count }),
            }
        }
        interval
    }
}
