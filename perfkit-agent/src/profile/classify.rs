//! Sorts a profile's samples into the classes of a census.

use super::{Census, Class, ClassFacts, ClassId, Event, Profile, Sample, Total};

impl Census {
    /// Of all a profile's samples. `times` has the nanoseconds of each, or is empty.
    pub fn of(profile: &Profile, times: &[u64]) -> Self {
        let mut facts = EventFacts::new(profile);
        for (index, sample) in profile.samples.iter().enumerate() {
            let total = Total::of(sample, times.get(index).copied().unwrap_or(0));
            let facts = facts.of(sample);
            facts.read += total;
            facts.rate.add(sample, total.time);
            facts.inside += total;
            facts.periods.add(sample);
            facts.is_wanted = true;
        }
        facts.census(profile)
    }

    /// Takes a batch in, and tells the class of each of its samples.
    pub fn add(&mut self, batch: &Profile) -> ClassIds {
        match &batch.census {
            Some(census) => self.merge(census),
            None => self.merge(&Self::of(batch, &[])),
        };
        self.ids(batch)
    }

    /// For a profile whose samples have been taken in.
    pub fn ids(&self, profile: &Profile) -> ClassIds {
        let id = |event, is_wait| self.classes.get_index_of(&Class::of(profile, event, is_wait));
        let both = |(_, event)| [false, true].map(|it| id(event, it).unwrap_or(0) as ClassId);
        ClassIds(profile.events.iter().map(both).collect())
    }
}

impl Class {
    fn of(profile: &Profile, event: &Event, is_wait: bool) -> Self {
        let is_fractional = &*profile.texts[event.unit] == Event::MILLIONTHS;
        Self { is_fractional, ..Self::new(&profile.texts[event.name], is_wait) }
    }
}

pub struct ClassIds(Vec<[ClassId; 2]>);

impl ClassIds {
    pub fn of(&self, sample: &Sample) -> ClassId {
        self.0[usize::from(sample.event)][usize::from(sample.is_wait())]
    }
}

/// One batch's census in the making, by the batch's own ids.
pub struct EventFacts(Vec<[Option<ClassFacts>; 2]>);

impl EventFacts {
    pub fn new(batch: &Profile) -> Self {
        Self(vec![[None, None]; batch.events.len()])
    }

    pub fn of(&mut self, sample: &Sample) -> &mut ClassFacts {
        self.0[usize::from(sample.event)][usize::from(sample.is_wait())].get_or_insert_default()
    }

    pub fn census(self, batch: &Profile) -> Census {
        let mut census = Census::default();
        for ((_, event), both) in batch.events.iter().zip(self.0) {
            for (is_wait, facts) in [false, true].into_iter().zip(both) {
                let Some(facts) = facts else { continue };
                let (rank, unit) = (event.rank, batch.texts[event.unit].to_string());
                census
                    .insert(Class::of(batch, event, is_wait), &ClassFacts { rank, unit, ..facts });
            }
        }
        census
    }
}
