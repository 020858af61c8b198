//! How much time each sample stands for.

use crate::profile::{Event, EventId, Importer, Map, Profile, Sample};

/// Batches gathered into one profile, with every sample kept, in the order of arrival.
///
/// [`Idle`](super::Idle) tells which of them are idle.
#[derive(Default)]
pub struct Timeline {
    pub profile: Profile,
}

impl Timeline {
    pub fn add(&mut self, batch: &Profile) {
        let mut importer = Importer::new(batch, &mut self.profile);
        importer.losses();
        importer.changes();
        for sample in &batch.samples {
            let sample = importer.sample(sample);
            importer.into.samples.push(sample);
        }
    }

    /// For each sample, the nanoseconds that it stands for, or 0 where nothing tells them.
    pub fn times(&self) -> Vec<u64> {
        let profile = &self.profile;
        let gaps = gaps(profile);
        let mut by_event = Map::<EventId, Vec<u64>>::default();
        for (sample, &gap) in profile.samples.iter().zip(&gaps) {
            by_event.entry(sample.event).or_default().extend(gap.filter(|&gap| gap > 0));
        }
        let medians: Map<_, _> = by_event.into_iter().map(|(id, it)| (id, median(it))).collect();
        let time = |((sample, own), gap): ((&Sample, Option<u64>), Option<u64>)| {
            let median = medians[&sample.event].or(nominal(&profile.events[sample.event]));
            let median = median.unwrap_or(0);
            let gap = gap.filter(|&gap| sample.count == 1 && gap <= median.saturating_mul(2));
            own.or(gap).unwrap_or(median.saturating_mul(sample.count))
        };
        profile.samples.iter().zip(own_times(profile)).zip(gaps).map(time).collect()
    }
}

/// For each sample, its time if that does not depend on other samples.
pub fn own_times(profile: &Profile) -> impl Iterator<Item = Option<u64>> {
    let names = profile.events.iter().map(|(_, event)| &*profile.texts[event.name]);
    let kinds = Vec::from_iter(names.map(|name| (Event::is_timed(name), Event::is_clock(name))));
    profile.samples.iter().map(move |sample| {
        let (is_timed, is_clock) = kinds[usize::from(sample.event)];
        if !is_timed {
            Some(0)
        } else if is_clock && (sample.period > 0 || sample.count == 0) {
            Some(sample.period)
        } else if sample.count > 1 || sample.duration > 0 || sample.time.is_none() {
            // Samples that were added up have no gaps between them.
            let each = nominal(&profile.events[sample.event]);
            each.or(sample.time.is_none().then_some(0)).map(|it| it.saturating_mul(sample.count))
        } else {
            None
        }
    })
}

/// The time between samples that was asked for.
fn nominal(event: &Event) -> Option<u64> {
    1_000_000_000_u64.checked_div(event.frequency)
}

/// For each sample, the time since the one before it of the same event on its CPU or thread.
fn gaps(profile: &Profile) -> Vec<Option<u64>> {
    let samples = &profile.samples;
    let mut gaps = vec![None; samples.len()];
    if own_times(profile).all(|time| time.is_some()) {
        return gaps;
    }
    let mut order = Vec::from_iter(0..samples.len());
    order.sort_by_key(|&index| samples[index].time);
    let mut last = Map::default();
    for index in order {
        let Sample { time: Some(time), cpu, thread, event, .. } = samples[index] else { continue };
        let thread = &profile.threads[thread];
        let task = cpu.is_none().then_some((thread.pid, thread.tid));
        gaps[index] = last.insert((event, thread.host, cpu, task), time).map(|last| time - last);
    }
    gaps
}

fn median(mut values: Vec<u64>) -> Option<u64> {
    values.sort_unstable();
    let upper = *values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}
