//! Which events a pprof sample's values stand for.

use super::proto;
use super::tables::Tables;

/// No profiler writes more than a handful, and each makes a sample of every stack.
const MOST_TYPES: usize = 256;

pub struct SampleTypes<'a> {
    /// Names and units.
    types: Vec<(&'a str, &'a str)>,
    /// The default type comes first.
    events: Vec<Columns<'a>>,
    /// How much of a value makes one sample, where no column counts them.
    step: u64,
}

struct Columns<'a> {
    event: &'a str,
    value: usize,
    count: Option<usize>,
}

/// One event's part of a sample.
pub struct Reading<'a> {
    pub event: &'a str,
    pub unit: &'a str,
    pub rank: u32,
    pub count: u64,
    pub period: u64,
}

impl<'a> SampleTypes<'a> {
    pub fn new(message: &proto::Profile, tables: &'a Tables<'_>) -> Option<Self> {
        let texts = |it: &proto::ValueType| Some((tables.text(it.name)?, tables.text(it.unit)?));
        let types: Vec<_> = message.sample_types.iter().map(texts).collect::<Option<_>>()?;
        let last = types.len().checked_sub(1).filter(|&last| last < MOST_TYPES)?;
        let default = tables.text(message.default_sample_type)?;
        let default = types.iter().position(|it| it.0 == default).unwrap_or(last);
        let samples = types.iter().position(|it| it.0 == "samples");
        let others = (0..types.len()).filter(|&it| it != default && Some(it) != samples);
        let is_alone = others.clone().next().is_none();
        let events = [default].into_iter().chain(others).map(|value| {
            let event = match types[value] {
                ("cpu", "nanoseconds") => "cpu-clock",
                ("samples" | "events", _) if is_alone => "",
                (name, _) => name,
            };
            // Go puts a count before each size or time: `inuse_objects`, then `inuse_space`.
            let count = samples.or(types[..=value].iter().rposition(|it| it.1 == "count"));
            Columns { event, value, count }
        });
        Some(Self { events: events.collect(), types, step: message.period.max(1) as u64 })
    }

    pub fn width(&self) -> usize {
        self.types.len()
    }

    pub fn start_with_samples(&self) -> bool {
        self.types[0] == ("samples", "count")
    }

    /// perfkit fills the count, and the column of the sample's own event.
    pub fn own<'b>(&'b self, values: &[i64], event: &'b str) -> Reading<'b> {
        let column = (1..values.len()).find(|&column| values[column] > 0);
        let (unit, period) = column.map_or(("", 0), |it| (self.types[it].1, values[it] as u64));
        let count = (values[0] as u64).max(period.min(1));
        Reading { event, unit, rank: column.unwrap_or(0) as u32, count, period }
    }

    pub fn foreign(&self, values: &[i64]) -> Vec<Reading<'a>> {
        Vec::from_iter((0..).zip(&self.events).map(|(rank, columns)| {
            let value = values[columns.value] as u64;
            let (count, period) = match columns.count {
                Some(column) if column == columns.value || value == 0 => (value, 0),
                Some(column) => ((values[column] as u64).max(1), value),
                None => (value.div_ceil(self.step), value),
            };
            Reading { event: columns.event, unit: self.types[columns.value].1, rank, count, period }
        }))
    }
}
