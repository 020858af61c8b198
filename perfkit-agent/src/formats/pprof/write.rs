//! Writes pprof, with one sample for each thread, event, state and stack.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::locations::Locations;
use super::proto::{self, USER_LABEL};
use crate::formats::{OutputFile, Writer};
use crate::profile::{Census, Event, EventId, Map, Profile, Sample, Totals, Weight};

/// A sample type: its name and its unit.
type Column<'a> = (Cow<'a, str>, &'a str);

pub struct PprofWriter {
    file: OutputFile,
    totals: Totals,
}

impl PprofWriter {
    pub fn new(file: OutputFile) -> Self {
        Self { file, totals: Totals::default() }
    }
}

impl Writer for PprofWriter {
    fn write(&mut self, batch: &Profile) -> Result<()> {
        self.totals.add(batch);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<OutputFile> {
        write_pprof(&self.totals, self.file)
    }
}

pub fn write_pprof<W: Write>(totals: &Totals, out: W) -> Result<W> {
    let mut gzip = GzEncoder::new(out, Compression::default());
    gzip.write_all(&message(totals).encode_to_vec())?;
    Ok(gzip.finish()?)
}

pub fn message(totals: &Totals) -> proto::Profile {
    let profile = &totals.profile;
    let mut locations = Locations::new(profile);
    let (columns, column_of) = columns(profile);
    let sample = |sample: &Sample| {
        let own = column_of.get(&(sample.event, sample.is_wait()));
        let periods =
            (1..columns.len()).map(|it| if Some(&it) == own { sample.weight() } else { 0 });
        proto::Sample {
            location_ids: locations.stack(sample.stack),
            values: [sample.count].into_iter().chain(periods).map(signed).collect(),
            labels: labels(profile, sample, &mut locations),
        }
    };
    let samples: Vec<_> = profile.samples.iter().map(sample).collect();
    let value_type = |(name, unit): &Column<'_>| proto::ValueType {
        name: locations.text(name),
        unit: locations.text(unit),
    };
    let sample_types: Vec<_> = columns.iter().map(value_type).collect();
    let comments = profile.losses.iter().map(|loss| {
        locations.text(&format!("lost {} samples: {}", loss.count, &profile.texts[loss.reason]))
    });
    let mut message = proto::Profile { comments: comments.collect(), ..locations.finish() };

    if let [_, only] = &sample_types[..] {
        let sum = |column: usize| samples.iter().map(|it| it.values[column] as u128).sum::<u128>();
        message.period_type = Some(only.clone());
        message.period = i64::try_from(sum(1) / sum(0).max(1)).unwrap_or(i64::MAX);
    } else {
        // The count covers a clock and its waits, and will do if their periods are all the same.
        let weighing = Census::of(profile, &[]).weighing(Weight::Auto);
        let is_one_event = weighing.others.is_empty() && weighing.unit.is_none();
        message.default_sample_type = sample_types[usize::from(!is_one_event)].name;
    }
    if let Some((first, last)) = totals.span {
        message.duration_nanos = signed(last - first);
        message.time_nanos = profile.unix_offset.map_or(0, |it| it.saturating_add_unsigned(first));
    }
    proto::Profile { sample_types, samples, ..message }
}

/// The count, and then each event's periods in the input's order. Also tells which column an
/// event's samples, or its waits, fill.
fn columns(profile: &Profile) -> (Vec<Column<'_>>, Map<(EventId, bool), usize>) {
    let kinds =
        profile.samples.iter().map(|it| (it.is_wait(), profile.events[it.event].rank, it.event));
    let kinds = BTreeSet::from_iter(kinds);
    let (mut columns, mut column_of) = (vec![("samples".into(), "count")], Map::default());
    if kinds.len() < 2 && profile.samples.iter().all(|sample| sample.period == 0) {
        return (columns, column_of);
    }
    let mut clock = None;
    for (is_wait, _, id) in kinds {
        let event = &profile.events[id];
        let name = Event::on_any_core(&profile.texts[event.name]);
        let unit = Some(&*profile.texts[event.unit]).filter(|unit| !unit.is_empty());
        let unit = unit.or(Event::unit_of(&name)).unwrap_or("count");
        let column = match &*name {
            _ if is_wait => ("off_cpu".into(), "nanoseconds"),
            "" => ("events".into(), unit),
            it if Event::is_clock(it) && *clock.get_or_insert(name.clone()) == name => {
                ("cpu".into(), unit)
            }
            "samples" => ("events".into(), unit),
            _ => (name, unit),
        };
        let known = columns.iter().position(|it| *it == column);
        column_of.insert((id, is_wait), known.unwrap_or(columns.len()));
        columns.extend(known.is_none().then_some(column));
    }
    (columns, column_of)
}

fn labels(profile: &Profile, sample: &Sample, locations: &mut Locations<'_>) -> Vec<proto::Label> {
    let thread = &profile.threads[sample.thread];
    let texts = [
        ("event", profile.events[sample.event].name),
        ("host", thread.host),
        ("cgroup", thread.cgroup),
        ("task", thread.task),
        ("process", thread.process),
        ("thread", thread.name),
    ];
    let numbers = [("pid", thread.pid.map(|pid| pid.0)), ("tid", thread.tid.map(|tid| tid.0))];
    let texts = texts.into_iter().filter(|(_, text)| !text.is_empty());
    let texts = texts.map(|(key, text)| (key, text.0, 0));
    let numbers = numbers.into_iter().filter_map(|(key, number)| Some((key, 0, number?)));
    let label = |(key, text, number): (&str, u32, u32)| proto::Label {
        key: locations.text(key),
        text: text.into(),
        number: number.into(),
    };
    let mut labels: Vec<_> = texts.chain(numbers).map(label).collect();
    let mut add = |key: &str, text: &str| {
        labels.push(proto::Label {
            key: locations.text(key),
            text: locations.text(text),
            number: 0,
        });
    };
    add("state", sample.state.name());
    if !thread.labels.is_empty() {
        let own: BTreeMap<String, String> =
            serde_json::from_str(&profile.texts[thread.labels]).unwrap_or_default();
        own.iter().for_each(|(key, text)| add(&format!("{USER_LABEL}{key}"), text));
    }
    labels
}

fn signed(value: u64) -> i64 {
    i64::try_from(value).unwrap_or(i64::MAX)
}
