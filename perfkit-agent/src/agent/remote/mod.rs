//! Sinks that post to a server. An interval is encoded and spooled, and sent from there.

mod body;
mod endpoint;
mod format;
mod grpc;
mod http;
mod otlp;
mod pyroscope;
mod series;
#[cfg(test)]
mod tests;

pub use endpoint::{Endpoint, Server};
pub use format::Format;
pub use otlp::Otlp;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use tokio::runtime::Runtime;

use super::health::Guarded;
use super::spool::{Delivery, Destination, Entry, Failure, Spool};
use super::{Interval, Sink, SinkHealth};
use crate::profile::{EventId, Importer, Profile, Sample, Thread};
use series::TIME_STEP;

pub struct Remote {
    format: Format,
    delivery: Delivery,
    latest: Arc<Guarded<Option<Arc<Interval>>>>,
}

impl Remote {
    /// Spools in a folder under `spools` that no other address or tenant shares.
    pub fn open(
        format: Format,
        server: &Server,
        (spools, limit): (&Path, u64),
        health: Arc<SinkHealth>,
    ) -> Result<Self> {
        let endpoint = format.endpoint(server)?;
        let folder = spools.join(format!("{}-{}", format.name(), endpoint.key()?));
        let spool = Spool::open(&folder, limit, health)?;
        let (address, latest) = (endpoint.address(), Arc::default());
        let poster = Poster {
            format: format.clone(),
            endpoint,
            latest: Arc::clone(&latest),
            runtime: None,
            next_losses: 0,
        };
        Ok(Self { format, delivery: Delivery::start(&address, spool, poster)?, latest })
    }
}

impl Sink for Remote {
    fn accept(&mut self, interval: &Arc<Interval>) -> Result<()> {
        let requests = self.format.requests(interval)?;
        *self.latest.lock() = Some(Arc::clone(interval));
        self.delivery.with_spool(|spool| {
            for (body, samples) in requests {
                match body {
                    Some(body) => spool.push(&body, samples),
                    None => spool.lose("too_large", samples),
                }
            }
            for loss in &interval.profile.losses {
                spool.relay(&interval.profile.texts[loss.reason], loss.count);
            }
        });
        Ok(())
    }

    fn close(self: Box<Self>, deadline: Instant) {
        self.delivery.close(deadline);
    }
}

struct Poster {
    format: Format,
    endpoint: Endpoint,
    /// Gives its time and labels to the rows of losses.
    latest: Arc<Guarded<Option<Arc<Interval>>>>,
    /// Made on the delivering thread, since it cannot be dropped inside another runtime.
    runtime: Option<Runtime>,
    /// The earliest time that a server can tell from that of the last rows of losses.
    next_losses: u64,
}

impl Destination for Poster {
    fn send(&mut self, _: Entry, body: Vec<u8>) -> Result<(), Failure> {
        self.post(&body)
    }

    fn send_losses(&mut self, losses: &[(String, u64)]) -> Result<(), Failure> {
        let latest = self.latest.lock().clone().context("no interval has ended yet")?;
        let mut rows = loss_rows(&latest, losses);
        rows.start = rows.start.max(self.next_losses);
        let requests = self.format.requests(&rows)?;
        self.next_losses = rows.start + requests.len() as u64 * TIME_STEP;
        requests.into_iter().try_for_each(|(body, _)| {
            self.post(&body.ok_or_else(|| Failure::Refused(anyhow!("its labels are too long")))?)
        })
    }
}

impl Poster {
    fn post(&mut self, body: &[u8]) -> Result<(), Failure> {
        let runtime = match &mut self.runtime {
            Some(runtime) => runtime,
            // Its worker answers the server between requests.
            none => {
                let mut builder = tokio::runtime::Builder::new_multi_thread();
                let built = builder.worker_threads(1).thread_name("post").enable_all().build();
                none.insert(built.context("cannot start a thread")?)
            }
        };
        let answer = match self.endpoint.server.is_grpc {
            true => runtime.block_on(grpc::call(&self.endpoint, &self.format, body)),
            false => runtime.block_on(http::post(&self.endpoint, &self.format, body)),
        }?;
        match self.format {
            Format::Otlp(_) => otlp::judge(body, &answer),
            Format::Pyroscope => Ok(()),
        }
    }
}

fn loss_rows(like: &Interval, losses: &[(String, u64)]) -> Interval {
    let mut profile = Profile::default();
    let mut importer = Importer::new(&like.profile, &mut profile);
    let (nobody, event) = (like.nobody(), importer.event(EventId(0)));
    let (host, labels) = (importer.text(nobody.host), importer.text(nobody.labels));
    let thread = profile.threads.intern(Thread { host, labels, ..Thread::default() });
    // Pyroscope needs a period, and only that of a clock is known.
    let asked = profile.events[event];
    let is_clock = crate::profile::Event::is_clock(&profile.texts[asked.name]);
    let each = 1_000_000_000u64.checked_div(asked.frequency).filter(|_| is_clock).unwrap_or(1);
    for &(ref reason, count) in losses {
        let marker = profile.marker(&format!("[lost: {reason}]"));
        let (stack, period) = (profile.stack(&[marker]), count.saturating_mul(each));
        profile.samples.push(Sample { thread, event, stack, count, period, ..Sample::default() });
    }
    Interval { start: like.start, duration: like.duration, profile }
}
