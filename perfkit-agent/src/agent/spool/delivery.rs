//! The thread that empties a spool into its destination, and its rules for trying again.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};

use super::{Entry, Spool};
use crate::agent::watched::Watched;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A mistaken `Retry-After` must not silence a host for days.
const LONGEST_REQUESTED_PAUSE: Duration = Duration::from_secs(15 * 60);

pub enum Failure {
    /// The same may succeed later: no sooner than `after`, which the server asked for.
    Retry { error: Error, after: Duration },
    /// The server failed, perhaps because of this batch. It is kept, and the next one goes first.
    Postponed { error: Error, after: Duration },
    /// The batch is itself at fault, so its samples are lost.
    Refused(Error),
    /// The server took at least `kept` samples of the batch, and refused the rest.
    Partial { error: Error, kept: u64 },
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Retry { error, after: Duration::ZERO }
    }
}

/// Both calls may block, but not for ever.
pub trait Destination: Send + 'static {
    fn send(&mut self, entry: Entry, body: Vec<u8>) -> Result<(), Failure>;
    /// Sends a `[lost: REASON]` row for each count.
    fn send_losses(&mut self, losses: &[(String, u64)]) -> Result<(), Failure>;
}

/// A spool with its thread. Dropping it frees the spool's folder at once.
pub struct Delivery(Arc<Shared>);

struct Shared {
    name: String,
    state: Watched<State>,
}

struct State {
    /// Absent once closed.
    spool: Option<Spool>,
    /// Losses wait for this run's first batch, which has the labels for their rows.
    has_begun: bool,
    is_closing: bool,
    is_done: bool,
}

impl Delivery {
    /// `name` stands for the destination in messages.
    pub fn start(name: &str, spool: Spool, destination: impl Destination) -> Result<Self> {
        let state =
            State { spool: Some(spool), has_begun: false, is_closing: false, is_done: false };
        let shared = Shared { name: name.into(), state: Watched::new(state) };
        let delivery = Self(Arc::new(shared));
        let shared = Arc::clone(&delivery.0);
        std::thread::Builder::new().name("deliver".into()).spawn(move || {
            shared.run(destination);
            shared.state.change(|state| state.is_done = true);
        })?;
        Ok(delivery)
    }

    /// Lets the caller add to the spool, and then wakes the thread.
    pub fn with_spool<T>(&self, work: impl FnOnce(&mut Spool) -> T) -> T {
        self.0.state.change(|state| {
            state.has_begun = true;
            work(state.spool.as_mut().expect("only dropping takes the spool"))
        })
    }

    /// Sends until nothing is left, a try fails or the deadline comes. The rest stays on disk.
    pub fn close(self, deadline: Instant) {
        self.0.state.change(|state| state.is_closing = true);
        let left = deadline.saturating_duration_since(Instant::now());
        self.0.state.wait(left, |state| state.is_done);
        self.0.spool(|spool| {
            spool.save_or_count();
            let held = spool.entries().map(|entry| entry.samples);
            let held = held.fold(0, u64::saturating_add);
            if held > 0 {
                let (name, folder) = (&self.0.name, spool.folder.display());
                log::warn!("{held} samples for {name} wait in {folder} for the next run");
            }
        });
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.0.state.change(|state| (state.spool, state.is_closing) = (None, true));
    }
}

impl Shared {
    fn run(&self, mut destination: impl Destination) {
        let (mut failures, mut takes_losses, mut postponed) = (0, true, 0);
        loop {
            let owes = move |state: &State, spool: &Spool| {
                takes_losses && state.has_begun && !spool.debts.is_empty()
            };
            let has_work = |state: &State| {
                state.spool.as_ref().is_some_and(|it| !it.entries.is_empty() || owes(state, it))
            };
            self.state.wait(Duration::MAX, |state| state.is_closing || has_work(state));
            let was_closing = match &*self.state.lock() {
                state if has_work(state) => state.is_closing,
                _ => return,
            };
            // Entries and losses take turns, so that neither starves behind a slow server.
            let sent = self.send_next(&mut destination, &mut postponed).and_then(|arrived| {
                if arrived || takes_losses {
                    takes_losses = self.send_losses(&mut destination)?;
                }
                Ok(())
            });
            let Err(requested) = sent else {
                failures = 0;
                continue;
            };
            if was_closing || self.state.lock().spool.is_none() {
                return;
            }
            // Closing cuts our own pause short for one last try, but not the server's.
            let requested = requested.min(LONGEST_REQUESTED_PAUSE);
            self.state.wait(requested, |state| state.spool.is_none());
            self.state.wait(pause(failures), |state| state.is_closing);
            failures += 1;
        }
    }

    /// Sends the oldest entry after the id `postponed`, or else the oldest of all. Says whether it
    /// arrived, or else how long the server wants to be left alone.
    fn send_next(
        &self,
        destination: &mut impl Destination,
        postponed: &mut u64,
    ) -> Result<bool, Duration> {
        let next = self.spool(|spool| {
            let later = spool.entries().find(|entry| entry.id > *postponed);
            let entry = later.or(spool.entries().next())?;
            spool.in_flight = Some(entry.id);
            Some((entry, spool.read(entry)?))
        });
        let Some((entry, body)) = next.flatten() else { return Ok(false) };
        let sent = destination.send(entry, body);
        if matches!(sent, Err(Failure::Postponed { .. })) {
            *postponed = entry.id;
        }
        let kept = match sent {
            Err(Failure::Partial { kept, .. }) => kept.min(entry.samples),
            _ => 0,
        };
        let outcome = self.judge(sent);
        self.spool(|spool| {
            // Closing may have counted it as lost meanwhile.
            let is_held = spool.entries().any(|it| it == entry);
            spool.in_flight = None;
            match outcome {
                _ if !is_held => {}
                Ok(true) => {
                    spool.remove(entry.id);
                    spool.health.delivered.fetch_add(entry.samples, Relaxed);
                }
                Ok(false) => {
                    spool.discard(Entry { samples: entry.samples - kept, ..entry }, "refused");
                    spool.health.delivered.fetch_add(kept, Relaxed);
                }
                Err(_) => {}
            }
        });
        outcome.map(|arrived| arrived || kept > 0)
    }

    /// Says whether the destination takes them. If not, they wait until an entry has arrived.
    fn send_losses(&self, destination: &mut impl Destination) -> Result<bool, Duration> {
        let has_begun = self.state.lock().has_begun;
        let losses = self.spool(|spool| spool.losses()).filter(|it| has_begun && !it.is_empty());
        let Some(losses) = losses else { return Ok(true) };
        let arrived = self.judge(destination.send_losses(&losses))?;
        if arrived {
            self.spool(|spool| spool.settle(&losses));
        }
        Ok(arrived)
    }

    fn judge(&self, result: Result<(), Failure>) -> Result<bool, Duration> {
        let (error, sequel, outcome) = match result {
            Ok(()) => return Ok(true),
            Err(Failure::Refused(error)) => (error, "the batch is counted as lost", Ok(false)),
            Err(Failure::Partial { error, .. }) => (error, "they are counted as lost", Ok(false)),
            Err(Failure::Retry { error, after } | Failure::Postponed { error, after }) => {
                (error, "it will be tried again", Err(after))
            }
        };
        log::warn!("cannot deliver a batch to {}: {error:#}; {sequel}", self.name);
        self.spool(|spool| spool.health.errors.fetch_add(1, Relaxed));
        outcome
    }

    fn spool<T>(&self, work: impl FnOnce(&mut Spool) -> T) -> Option<T> {
        self.state.lock().spool.as_mut().map(work)
    }
}

/// Doubles with each failure. Half of it is random, so that a fleet does not come back in step.
pub fn pause(failures: u32) -> Duration {
    let longest = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failures)).min(LONGEST_PAUSE);
    let random = RandomState::new().hash_one(failures) as f64 / u64::MAX as f64;
    longest.mul_f64(0.5 + random / 2.0)
}
