//! Sinks that post to a server. An interval is encoded and spooled, and sent from there.

mod endpoint;
mod otlp;
mod pyroscope;
mod series;
#[cfg(test)]
mod tests;

pub use endpoint::{Endpoint, Server};
pub use otlp::OTLP;
pub use pyroscope::PYROSCOPE;

use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use flate2::write::GzEncoder;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::RETRY_AFTER;
use sha2::{Digest, Sha256};

use super::health::Guarded;
use super::spool::{Delivery, Destination, Entry, Failure, Spool};
use super::{Interval, Sink, SinkHealth};
use crate::profile::{EventId, Importer, Profile, Sample, Thread};
use series::Series;

const LONGEST_ANSWER: u64 = 64 << 10;

/// What sets one kind of server apart.
pub struct Protocol {
    pub name: &'static str,
    pub route: &'static str,
    headers: &'static [(&'static str, &'static str)],
    encode: series::Encode,
    /// The server's complaint, if the body of a successful answer has one.
    rejection: fn(&[u8]) -> Option<String>,
}

pub struct Remote {
    protocol: &'static Protocol,
    delivery: Delivery,
    latest: Arc<Guarded<Option<Arc<Interval>>>>,
}

impl Remote {
    /// Spools in a folder under `spools` that no other address or tenant shares.
    pub fn open(
        protocol: &'static Protocol,
        server: &Server,
        (spools, limit): (&Path, u64),
        health: Arc<SinkHealth>,
    ) -> Result<Self> {
        let endpoint = Endpoint::new(server, protocol.route)?;
        let folder = spools.join(format!("{}-{}", protocol.name, endpoint.key()?));
        let spool = Spool::open(&folder, limit, health)?;
        let (address, latest) = (endpoint.address(), Arc::default());
        let poster = Poster { protocol, endpoint, latest: Arc::clone(&latest) };
        Ok(Self { protocol, delivery: Delivery::start(&address, spool, poster)?, latest })
    }
}

impl Sink for Remote {
    fn accept(&mut self, interval: &Arc<Interval>) -> Result<()> {
        let requests = series::requests(interval, self.protocol.encode)?;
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
    protocol: &'static Protocol,
    endpoint: Endpoint,
    /// Gives its time and labels to the rows of losses.
    latest: Arc<Guarded<Option<Arc<Interval>>>>,
}

impl Destination for Poster {
    fn send(&mut self, _: Entry, body: Vec<u8>) -> Result<(), Failure> {
        self.post(body)
    }

    fn send_losses(&mut self, losses: &[(String, u64)]) -> Result<(), Failure> {
        let latest = self.latest.lock().clone().context("no interval has ended yet")?;
        let requests = series::requests(&loss_rows(&latest, losses), self.protocol.encode)?;
        requests.into_iter().try_for_each(|(body, _)| {
            self.post(body.ok_or_else(|| Failure::Refused(anyhow!("its labels are too long")))?)
        })
    }
}

impl Poster {
    fn post(&self, body: Vec<u8>) -> Result<(), Failure> {
        let mut request = self.endpoint.post()?.body(body);
        for &(name, value) in self.protocol.headers {
            request = request.header(name, value);
        }
        let response = request.send().map_err(|error| anyhow!(error.without_url()))?;
        let status = response.status();
        let after = response.headers().get(RETRY_AFTER);
        let after = after.and_then(|it| retry_after(it.to_str().ok()?, Timestamp::now()));
        let mut answer = Vec::new();
        // The status has settled the matter, even if the rest never comes.
        let _ = response.take(LONGEST_ANSWER).read_to_end(&mut answer);
        let complaint = match (self.protocol.rejection)(&answer) {
            _ if !status.is_success() => String::from_utf8_lossy(&answer).into_owned(),
            Some(complaint) => complaint,
            None => return Ok(()),
        };
        let complaint = &complaint[..complaint.floor_char_boundary(200)];
        let error = anyhow!("it answered {status}: {complaint:?}");
        let after = after.unwrap_or_default();
        // Any other status, such as that of an expired token or a wrong path, says nothing of the batch.
        Err(match status.as_u16() {
            200..300 | 400 | 413 | 422 => Failure::Refused(error),
            500 => Failure::Postponed { error, after },
            _ => Failure::Retry { error, after },
        })
    }
}

/// The header holds seconds or a date.
fn retry_after(value: &str, now: Timestamp) -> Option<Duration> {
    value.parse().map(Duration::from_secs).ok().or_else(|| {
        DateTimeParser::new().parse_timestamp(value).ok()?.duration_since(now).try_into().ok()
    })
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

fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(bytes)?;
    Ok(gzip.finish()?)
}

/// Unique to a profile, and spooled with it, so that a server can tell a repeat.
fn profile_id(series: &Series, encoded: &[u8]) -> [u8; 16] {
    let hash = Sha256::new_with_prefix(&series.host).chain_update(encoded);
    let hash = hash.chain_update(Timestamp::now().as_nanosecond().to_le_bytes()).finalize();
    std::array::from_fn(|index| hash[index])
}
