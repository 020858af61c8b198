//! Reads pprof. Samples come before the tables that they refer to, so the message is held whole.

use std::collections::BTreeMap;
use std::io::Read;
use std::mem::take;

use anyhow::{Context, Result, ensure};
use prost::Message;
use prost::encoding::decode_varint;

use super::tables::Tables;
use super::{USER_LABEL, proto};
use crate::formats::batches::{check_depth, is_full};
use crate::formats::input::Each;
use crate::profile::{Event, FrameId, Loss, Map, Pid, Profile, Sample, State, Thread, Tid};

const LARGEST: usize = 256 << 20;
const LARGEST_LABELS: usize = 64 << 10;
const SAMPLE_FIELD: u64 = 2;
const DAMAGED: &str = "it is pprof that is cut off or damaged; fetch or write it again";

/// pprof has no magic number, but few other files start as a series of its fields.
pub fn starts(head: &[u8]) -> bool {
    let is_binary = head.iter().any(|&byte| byte < b'\t');
    let is_field = |mut rest: &[u8]| {
        let key = decode_varint(&mut rest).map(|key| (key >> 3, key & 7));
        matches!(key, Ok((1..=6 | 11 | 13, 2) | (7..=10 | 12..=15, 0)))
    };
    let (mut rest, mut fields) = (head, 0);
    while is_field(rest) && next_field(&mut rest).is_some() {
        fields += 1;
    }
    is_binary && fields > 0 && (rest.len() < 2 || is_field(rest))
}

/// Takes a field off a message. Gives its number, all of its bytes, and those of its value.
fn next_field<'a>(message: &mut &'a [u8]) -> Option<(u64, &'a [u8], &'a [u8])> {
    let mut rest = *message;
    let key = decode_varint(&mut rest).ok()?;
    let length = match key & 7 {
        0 => decode_varint(&mut rest).map(|_| 0).ok()?,
        1 => 8,
        2 => decode_varint(&mut rest).ok()?,
        5 => 4,
        _ => return None,
    };
    let (value, rest) = rest.split_at_checked(length.try_into().ok()?)?;
    let whole = &message[..message.len() - rest.len()];
    *message = rest;
    Some((key >> 3, whole, value))
}

pub fn read(stream: impl Read, name: &str, each: Each<'_>) -> Result<()> {
    let mut bytes = Vec::new();
    stream.take(LARGEST as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= LARGEST, "it is over the limit of 256 MiB for unpacked pprof");
    let (mut message, mut rest) = (proto::Profile::default(), &*bytes);
    while !rest.is_empty() {
        let (number, whole, _) = next_field(&mut rest).context(DAMAGED)?;
        if number != SAMPLE_FIELD {
            message.merge(whole).context(DAMAGED)?;
        }
    }
    let tables = Tables::new(&message);
    let columns = Columns::new(&message, &tables).context(DAMAGED)?;
    let mut batch = Batch::default();
    for &comment in &message.comments {
        batch.comment(tables.text(comment).context(DAMAGED)?);
    }
    let (mut rest, mut negative) = (&*bytes, 0);
    while let Some((number, _, value)) = next_field(&mut rest) {
        if number != SAMPLE_FIELD {
            continue;
        }
        let sample = proto::Sample::decode(value).context(DAMAGED)?;
        if sample.values.iter().any(|&value| value < 0) {
            negative += 1;
            continue;
        }
        batch.add(&sample, &tables, &columns)?;
        if is_full(&batch.profile, batch.bytes) {
            each(take(&mut batch).profile)?;
        }
    }
    if negative > 0 {
        log::warn!("{name}: skipped {negative} stacks with negative values, as a difference has");
    }
    each(batch.profile)
}

/// Which of a sample's values are its count and its period.
struct Columns<'a> {
    width: usize,
    count: Option<usize>,
    /// The one that pprof shows by default.
    shown: usize,
    event: &'a str,
    /// How much of the shown value makes one sample.
    step: u64,
}

impl<'a> Columns<'a> {
    fn new(message: &proto::Profile, tables: &'a Tables<'_>) -> Option<Self> {
        let texts = |it: &proto::ValueType| Some((tables.text(it.name)?, tables.text(it.unit)?));
        let types: Vec<_> = message.sample_types.iter().map(texts).collect::<Option<_>>()?;
        let default = tables.text(message.default_sample_type)?;
        let shown = types.iter().position(|it| it.0 == default).or(types.len().checked_sub(1))?;
        let count = types[..=shown].iter().rposition(|it| it.1 == "count");
        let count = types.iter().position(|it| it.0 == "samples").or(count);
        let event = match types[shown] {
            ("cpu", "nanoseconds") => "cpu-clock",
            ("samples" | "events", _) => "",
            (name, _) => name,
        };
        Some(Self { width: types.len(), count, shown, event, step: message.period.max(1) as u64 })
    }
}

#[derive(Default)]
struct Batch {
    profile: Profile,
    /// The frames of each location, root first.
    locations: Map<u64, Vec<FrameId>>,
    bytes: usize,
}

impl Batch {
    fn comment(&mut self, text: &str) {
        let parts = text.strip_prefix("lost ").and_then(|it| it.split_once(" samples: "));
        if let Some((Ok(count), reason)) = parts.map(|(count, reason)| (count.parse(), reason)) {
            let reason = self.profile.text(reason);
            self.profile.losses.push(Loss { reason, count });
        }
    }

    fn add(
        &mut self,
        from: &proto::Sample,
        tables: &Tables<'_>,
        columns: &Columns<'_>,
    ) -> Result<()> {
        ensure!(from.values.len() == columns.width, DAMAGED);
        let (mut thread, mut event) = (Thread::default(), None);
        let (mut state, mut labels) = (State::Running, BTreeMap::new());
        for label in &from.labels {
            let text = tables.text(label.text).context(DAMAGED)?;
            let id = if text.is_empty() { label.number.try_into().ok() } else { text.parse().ok() };
            match tables.text(label.key).context(DAMAGED)? {
                "event" => event = Some(text),
                "host" => thread.host = self.profile.text(text),
                "cgroup" => thread.cgroup = self.profile.text(text),
                "process" => thread.process = self.profile.text(text),
                "thread" => thread.name = self.profile.text(text),
                "pid" => thread.pid = id.map(Pid),
                "tid" => thread.tid = id.map(Tid),
                "task" => thread.task = self.profile.text(text),
                "state" => state = State::named(text).unwrap_or_default(),
                key => labels.extend(key.strip_prefix(USER_LABEL).map(|key| (key, text))),
            }
        }
        if !labels.is_empty() {
            let size = labels.iter().map(|(key, text)| key.len() + text.len()).sum::<usize>();
            ensure!(size <= LARGEST_LABELS, "a sample's labels are over the limit of 64 KiB");
            self.bytes += size;
            thread.labels = self.profile.text(&serde_json::to_string(&labels)?);
        }
        let value = |column: usize| from.values[column] as u64;
        let period = match columns.count {
            // With several events, perfkit fills only the column of the sample's own.
            Some(0) if event.is_some() => (1..columns.width).map(value).max().unwrap_or(0),
            Some(column) if column == columns.shown => 0,
            _ => value(columns.shown),
        };
        let count = columns.count.map_or(period.div_ceil(columns.step), value).max(period.min(1));
        if count == 0 {
            return Ok(());
        }
        let mut frames = Vec::new();
        for &id in from.location_ids.iter().rev() {
            if !self.locations.contains_key(&id) {
                let location = tables.frames(id, &mut self.profile).context(DAMAGED)?;
                self.locations.insert(id, location);
            }
            frames.extend(&self.locations[&id]);
            check_depth(frames.len())?;
        }
        self.bytes += size_of_val(&*frames);
        let name = self.profile.text(event.unwrap_or(columns.event));
        let event = self.profile.events.intern(Event { name, ..Event::default() });
        let (thread, stack) = (self.profile.threads.intern(thread), self.profile.stack(&frames));
        self.profile.samples.push(Sample {
            thread,
            event,
            state,
            stack,
            count,
            period,
            ..Sample::default()
        });
        Ok(())
    }
}
