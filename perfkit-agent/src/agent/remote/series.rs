//! Sorts samples by the labels that servers index them under, and cuts them into requests.

use std::collections::BTreeMap;

use anyhow::Result;
use indexmap::IndexMap;

use crate::agent::Interval;
use crate::profile::{Event, Importer, Profile, Sample, State};

/// Pyroscope takes 16,000 samples a profile, and bursts of 2 MB before compression. One request
/// leaves half of that to other hosts.
const MOST_ROWS: usize = 16_000;
const MOST_BYTES: usize = 1_000_000;

/// The samples of one host, task, set of labels, event and state.
pub struct Series {
    pub host: String,
    pub task: String,
    pub labels: BTreeMap<String, String>,
    pub event: String,
    pub state: State,
    /// With nothing that its samples do not use.
    pub profile: Profile,
}

impl Series {
    pub fn service(&self) -> &str {
        let own = ["service_name", "service.name"].into_iter().find_map(|key| self.labels.get(key));
        let names = [own, Some(&self.task), Some(&self.host)];
        names.into_iter().flatten().find(|name| !name.is_empty()).map_or("perfkit", |name| name)
    }

    pub fn is_clock(&self) -> bool {
        Event::is_clock(&self.event)
    }
}

pub struct Request {
    pub body: Vec<u8>,
    /// What the server finds once it has decompressed the body.
    pub size: usize,
}

pub type Encode = fn(&Interval, &[Series]) -> Result<Request>;

/// Bodies with the number of samples in each. A row that is too large by itself gets none.
pub fn requests(interval: &Interval, encode: Encode) -> Result<Vec<(Option<Vec<u8>>, u64)>> {
    let mut requests = Vec::new();
    let mut parts = Vec::from_iter(interval.profile.samples.chunks(MOST_ROWS));
    while let Some(rows) = parts.pop() {
        let request = encode(interval, &sort(&interval.profile, rows))?;
        let fits = request.size <= MOST_BYTES;
        if fits || rows.len() == 1 {
            requests.push((fits.then_some(request.body), rows.iter().map(|it| it.count).sum()));
        } else {
            parts.extend(rows.chunks(rows.len().div_ceil(request.size / MOST_BYTES + 1)));
        }
    }
    Ok(requests)
}

fn sort(from: &Profile, rows: &[Sample]) -> Vec<Series> {
    let mut groups = IndexMap::<_, Vec<&Sample>>::new();
    for row in rows {
        let thread = &from.threads[row.thread];
        let key = (thread.host, thread.task, thread.labels, row.event, row.state);
        groups.entry(key).or_default().push(row);
    }
    let series = groups.into_iter().map(|((host, task, labels, event, state), rows)| {
        let mut profile = Profile::default();
        let mut importer = Importer::new(from, &mut profile);
        profile.samples = rows.into_iter().map(|row| importer.sample(row)).collect();
        let texts = [host, task, from.events[event].name];
        let [host, task, event] = texts.map(|id| from.texts[id].to_string());
        let labels = serde_json::from_str(&from.texts[labels]).unwrap_or_default();
        Series { host, task, labels, event, state, profile }
    });
    series.collect()
}
