//! Whether samples were taken at different rates, so that their counts do not compare.

use std::collections::{BTreeMap, BTreeSet};

use crate::profile::Profile;

/// The frequencies of each event.
#[derive(Default)]
pub struct Rates(BTreeMap<String, BTreeSet<u64>>);

impl Rates {
    pub fn add(&mut self, batch: &Profile) {
        let mut used = vec![false; batch.events.len()];
        batch.samples.iter().for_each(|sample| used[usize::from(sample.event)] = true);
        for (_, event) in batch.events.iter().filter(|it| used[usize::from(it.0)]) {
            self.note(&batch.texts[event.name], event.frequency);
        }
    }

    pub fn note(&mut self, event: &str, frequency: u64) {
        self.0.entry(event.into()).or_default().insert(frequency);
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(name, it)| self.0.entry(name).or_default().extend(it));
    }

    /// The rates of an event that has several, if all are known.
    pub fn mix(&self) -> Option<&BTreeSet<u64>> {
        let are_known = self.0.values().all(|rates| !rates.contains(&0));
        self.0.values().find(|rates| are_known && rates.len() > 1)
    }
}
