//! Reads pprof. Samples come before the tables that they refer to, so the message is held whole.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Read;
use std::mem::take;

use anyhow::{Context, Result, ensure};
use prost::Message;
use prost::encoding::decode_varint;

use super::proto::{self, USER_LABEL};
use super::sample_types::{Reading, SampleTypes};
use super::tables::Tables;
use crate::formats::batches::{Each, check_depth, is_full};
use crate::profile::{
    Event, FrameId, Loss, Map, Pid, Profile, Sample, StackId, State, Thread, ThreadId, Tid,
};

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
    let types = SampleTypes::new(&message, &tables).context(DAMAGED)?;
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
        batch.add(&sample, &tables, &types)?;
        if is_full(&batch.profile, batch.bytes) {
            each(take(&mut batch).profile)?;
        }
    }
    if negative > 0 {
        log::warn!("{name}: skipped {negative} stacks with negative values, as a difference has");
    }
    each(batch.profile)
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
        types: &SampleTypes<'_>,
    ) -> Result<()> {
        ensure!(from.values.len() == types.width(), DAMAGED);
        let mut labels = BTreeMap::new();
        for label in &from.labels {
            let text = match tables.text(label.text).context(DAMAGED)? {
                "" => Cow::Owned(label.number.to_string()),
                text => Cow::Borrowed(text),
            };
            labels.insert(tables.text(label.key).context(DAMAGED)?, text);
        }
        // perfkit gives every sample a state.
        let state = labels.get("state").and_then(|name| State::named(name));
        let state = state.filter(|_| types.start_with_samples());
        let readings = match state {
            Some(_) => vec![types.own(&from.values, labels.get("event").map_or("", |it| it))],
            None => types.foreign(&from.values),
        };
        if readings.iter().all(|it| it.count == 0) {
            return Ok(());
        }
        let (thread, stack) = (self.thread(&labels, state.is_some())?, self.stack(from, tables)?);
        for Reading { event, unit, rank, count, period } in
            readings.into_iter().filter(|it| it.count > 0)
        {
            let (name, unit) = (self.profile.text(event), self.profile.text(unit));
            let event = self.profile.events.intern(Event { name, unit, rank, ..Event::default() });
            let state = state.unwrap_or_default();
            let sample = Sample { thread, event, state, stack, count, period, ..Sample::default() };
            self.profile.samples.push(sample);
        }
        Ok(())
    }

    /// All of another tool's labels are the user's, even those that perfkit has a meaning for.
    fn thread(&mut self, labels: &BTreeMap<&str, Cow<'_, str>>, is_own: bool) -> Result<ThreadId> {
        let id = |key| labels.get(key)?.parse().ok();
        let [host, cgroup, process, name, task] = ["host", "cgroup", "process", "thread", "task"]
            .map(|key| self.profile.text(labels.get(key).map_or("", |it| it)));
        let (pid, tid) = (id("pid").map(Pid), id("tid").map(Tid));
        let mut thread =
            Thread { host, cgroup, process, name, task, pid, tid, ..Thread::default() };
        let labels = BTreeMap::from_iter(labels.iter().filter_map(|(&key, text)| {
            Some((if is_own { key.strip_prefix(USER_LABEL)? } else { key }, text))
        }));
        if !labels.is_empty() {
            let size = labels.iter().map(|(key, text)| key.len() + text.len()).sum::<usize>();
            ensure!(size <= LARGEST_LABELS, "a sample's labels are over the limit of 64 KiB");
            self.bytes += size;
            thread.labels = self.profile.text(&serde_json::to_string(&labels)?);
        }
        Ok(self.profile.threads.intern(thread))
    }

    fn stack(&mut self, from: &proto::Sample, tables: &Tables<'_>) -> Result<StackId> {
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
        Ok(self.profile.stack(&frames))
    }
}
