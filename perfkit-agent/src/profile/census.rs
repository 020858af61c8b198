//! Which events an input has, and what their periods are like.
//!
//! Only the last batch settles which event is shown and what its samples weigh. So whatever adds
//! samples up keeps a [`Census`], keeps each [`Class`] apart, and asks for a weighing at the end.

use std::ops::AddAssign;

use indexmap::IndexMap;

use super::{Event, Sample};

/// Samples that are always counted together: those of one event, on any kind of core.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Class {
    pub event: String,
    /// Waits count with any clock.
    pub is_wait: bool,
    /// Its periods are [`Event::MILLIONTHS`].
    pub is_fractional: bool,
}

/// A class's place in one census.
pub type ClassId = u32;

/// Samples added up in each of the ways that they can be weighed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Total {
    pub count: u64,
    /// The sum of [`Sample::weight`].
    pub period: u64,
    /// Nanoseconds, where they were asked for and can be told.
    pub time: u64,
}

impl Total {
    pub fn of(sample: &Sample, time: u64) -> Self {
        Self { count: sample.count, period: sample.weight(), time }
    }
}

impl AddAssign for Total {
    fn add_assign(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.period = self.period.saturating_add(other.period);
        self.time = self.time.saturating_add(other.time);
    }
}

/// The least and the greatest period of some samples. One without a period has 0.
#[derive(Clone, Copy, Debug)]
pub struct Periods {
    pub least: u64,
    pub most: u64,
}

impl Default for Periods {
    fn default() -> Self {
        Self { least: u64::MAX, most: 0 }
    }
}

impl Periods {
    pub fn add(&mut self, &Sample { count, period, .. }: &Sample) {
        // Most samples repeat a period, which takes no division to see.
        if count > 0 && self.least.checked_mul(count) != Some(period) {
            self.merge(Self { least: period / count, most: period.div_ceil(count) });
        }
    }

    pub fn merge(&mut self, other: Self) {
        (self.least, self.most) = (self.least.min(other.least), self.most.max(other.most));
    }
}

/// The least-squares fit of samples' times to their periods.
///
/// A CPU that halts counts no cycles, so its samples have long times and small periods. They hardly
/// move this fit, where they would spoil a plain mean.
#[derive(Clone, Copy, Debug, Default)]
pub struct RateFit {
    /// The sums of period times time, and of period squared.
    pub products: f64,
    pub squares: f64,
}

impl RateFit {
    pub fn add(&mut self, sample: &Sample, time: u64) {
        if time > 0 && sample.count > 0 {
            let period = sample.period as f64 / sample.count as f64;
            self.merge(Self {
                products: period * time as f64,
                squares: period * sample.period as f64,
            });
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.products += other.products;
        self.squares += other.squares;
    }

    /// The nanoseconds of one event.
    pub fn slope(self) -> f64 {
        if self.squares > 0.0 { self.products / self.squares } else { 0.0 }
    }
}

#[derive(Clone, Debug, Default)]
pub struct ClassFacts {
    pub(super) rank: u32,
    pub(super) unit: String,
    /// Some of its samples are in a state that was asked for.
    pub is_wanted: bool,
    /// Whatever the window and the filters.
    pub read: Total,
    pub rate: RateFit,
    /// Inside the window, whatever the filters.
    pub inside: Total,
    /// Of the selected samples, before any was clipped or added to another.
    pub periods: Periods,
}

/// The classes that have samples, in the order in which they were met.
#[derive(Clone, Debug, Default)]
pub struct Census {
    pub(super) classes: IndexMap<Class, ClassFacts, foldhash::fast::RandomState>,
    /// The user named the events, so they count together.
    pub is_asked: bool,
}

impl Census {
    /// Returns the id here of each of the other's classes.
    pub fn merge(&mut self, other: &Self) -> Vec<ClassId> {
        self.is_asked |= other.is_asked;
        other.classes.iter().map(|(class, facts)| self.insert(class.clone(), facts)).collect()
    }

    pub fn insert(&mut self, class: Class, facts: &ClassFacts) -> ClassId {
        let entry = self.classes.entry(class);
        let id = entry.index() as ClassId;
        let merge = |known: &mut ClassFacts| {
            known.rank = known.rank.min(facts.rank);
            known.is_wanted |= facts.is_wanted;
            known.read += facts.read;
            known.rate.merge(facts.rate);
            known.inside += facts.inside;
            known.periods.merge(facts.periods);
        };
        entry.and_modify(merge).or_insert_with(|| facts.clone());
        id
    }

    pub fn classes(&self) -> impl Iterator<Item = &Class> {
        self.classes.keys()
    }
}

impl Class {
    pub fn new(event: &str, is_wait: bool) -> Self {
        Self { event: Event::on_any_core(event).into(), is_wait, is_fractional: false }
    }
}
