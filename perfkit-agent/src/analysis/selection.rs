//! Batches on their way through the filter and the window.
//!
//! Weights and the default window come from all the samples, so that no filter changes them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::rates::Rates;
use super::timeline::own_weights;
use super::{Filter, Timeline, Window};
use crate::profile::{Profile, State, TextId};

/// The samples of a batch that count.
pub struct Selected {
    pub batch: Profile,
    /// Each sample's whole weight in nanoseconds; 0 unless weights or a window were asked for.
    pub weights: Vec<u64>,
    /// What `--from` and `--to` leave.
    pub limits: Window,
}

/// What all the input held.
#[derive(Default)]
pub struct Outcome {
    /// Absent if no sample has a time.
    pub window: Option<Window>,
    /// The earliest timestamp.
    pub first: Option<u64>,
    pub has_cpus: bool,
    /// The samples of each named event.
    pub events: BTreeMap<String, u64>,
    /// The lost samples, by reason.
    pub lost: BTreeMap<String, u64>,
    /// The named hosts that have samples.
    pub hosts: BTreeSet<String>,
    pub states: BTreeSet<State>,
    /// Of the samples that were kept.
    pub rates: Rates,
    pub read: u64,
    pub kept: u64,
}

impl Outcome {
    /// Fits the window to `limits`, and refuses a filter that this input cannot answer.
    pub(super) fn settled(mut self, filter: &Filter, limits: Window) -> Result<Self> {
        if let Some(window) = &mut self.window {
            window.start = filter.from.map_or(window.start, |_| limits.start);
            window.end = filter.to.map_or(window.end, |_| limits.end);
        }
        let names = Vec::from_iter(self.events.keys().map(String::as_str));
        ensure!(
            filter.events.is_empty()
                || self.read == 0
                || names.iter().any(|name| filter.keeps_event(name)),
            "the input has no samples of {}; its events are: {}",
            filter.events.join(" or "),
            if names.is_empty() { "not named".into() } else { names.join(", ") }
        );
        ensure!(filter.cpus.is_empty() || self.has_cpus, "-C needs CPUs, which this input lacks");
        Ok(self)
    }
}

type Sink<'a> = &'a mut dyn FnMut(Selected) -> Result<()>;

pub struct Selection {
    filter: Filter,
    weigh: bool,
    /// The time that offsets count from.
    first: Option<u64>,
    /// The samples that wait for the median gap, which only the last one settles.
    held: Option<Timeline>,
    limits: Window,
    outcome: Outcome,
}

impl Selection {
    /// Without `first`, offsets count from the earliest sample of the first batch.
    pub fn new(filter: Filter, weigh: bool, first: Option<u64>) -> Self {
        let weigh = weigh || filter.from.is_some() || filter.to.is_some();
        Self { filter, weigh, first, held: None, limits: Window::ALL, outcome: Outcome::default() }
    }

    pub fn add(&mut self, batch: Profile, sink: Sink<'_>) -> Result<()> {
        match self.weights(&batch).filter(|_| self.held.is_none()) {
            Some(weights) => sink(self.pass(batch, weights)?),
            None => {
                self.held.get_or_insert_default().add(&batch);
                Ok(())
            }
        }
    }

    fn weights(&self, batch: &Profile) -> Option<Vec<u64>> {
        if self.weigh { own_weights(batch).collect() } else { Some(vec![0; batch.samples.len()]) }
    }

    /// The weights for [`Self::pass`], if the batch can be judged without any other.
    pub fn weights_alone(&self, batch: &Profile) -> Option<Vec<u64>> {
        self.weights(batch).filter(|_| self.first.is_some() || !self.filter.has_offsets())
    }

    /// Takes over what a twin of this selection has seen.
    pub fn absorb(&mut self, Self { limits, outcome: other, .. }: Self) {
        if limits != Window::ALL {
            self.limits = limits;
        }
        let all = &mut self.outcome;
        all.window = all.window.into_iter().chain(other.window).reduce(Window::union);
        all.first = all.first.into_iter().chain(other.first).min();
        all.has_cpus |= other.has_cpus;
        for (sums, more) in [(&mut all.events, other.events), (&mut all.lost, other.lost)] {
            for (name, count) in more {
                let sum = sums.entry(name).or_default();
                *sum = sum.saturating_add(count);
            }
        }
        all.hosts.extend(other.hosts);
        all.states.extend(other.states);
        all.rates.merge(other.rates);
        all.read = all.read.saturating_add(other.read);
        all.kept = all.kept.saturating_add(other.kept);
    }

    pub fn finish(mut self, sink: Sink<'_>) -> Result<Outcome> {
        if let Some(held) = self.held.take() {
            let weights = held.weights();
            sink(self.pass(held.profile, weights)?)?;
        }
        self.outcome.settled(&self.filter, self.limits)
    }

    pub fn pass(&mut self, mut batch: Profile, mut weights: Vec<u64>) -> Result<Selected> {
        self.place_window(&batch)?;
        let mut samples = std::mem::take(&mut batch.samples);
        let mut counts = vec![0_u64; batch.events.len()];
        let (mut threads, mut states) =
            (vec![false; batch.threads.len()], State::ALL.map(|_| None));
        let (outcome, mut matches, mut kept) = (&mut self.outcome, self.filter.matcher(&batch), 0);
        for index in 0..samples.len() {
            let (sample, weight) = (samples[index], weights[index]);
            let cover = sample.time.map(|time| Window::of(time, weight));
            if let Some(cover) = cover {
                outcome.window = Some(outcome.window.map_or(cover, |all| all.union(cover)));
                outcome.first = outcome.first.into_iter().chain(sample.time).min();
            }
            let count = &mut counts[usize::from(sample.event)];
            *count = count.saturating_add(sample.count);
            threads[usize::from(sample.thread)] = true;
            states[sample.state as usize] = Some(sample.state);
            outcome.has_cpus |= sample.cpu.is_some();
            outcome.read = outcome.read.saturating_add(sample.count);
            if cover.is_none_or(|cover| self.limits.clip(cover).is_some()) && matches(&sample) {
                outcome.kept = outcome.kept.saturating_add(sample.count);
                (samples[kept], weights[kept]) = (sample, weight);
                kept += 1;
            }
        }
        drop(matches);
        if let Some((all, since)) = outcome.window.as_mut().zip(batch.since.filter(|_| self.weigh))
        {
            all.start = all.start.min(since.into());
        }
        outcome.states.extend(states.into_iter().flatten());
        let sampled = batch.threads.iter().filter(|it| threads[usize::from(it.0)]);
        let hosts = BTreeSet::from_iter(sampled.map(|it| it.1.host).filter(|it| !it.is_empty()));
        outcome.hosts.extend(hosts.into_iter().map(|host| batch.texts[host].to_string()));
        let tally = |sums: &mut BTreeMap<String, u64>, name: TextId, count| {
            if count > 0 {
                let sum = sums.entry(batch.texts[name].to_string()).or_default();
                *sum = sum.saturating_add(count);
            }
        };
        for ((_, event), count) in
            batch.events.iter().zip(counts).filter(|it| !it.0.1.name.is_empty())
        {
            tally(&mut outcome.events, event.name, count);
        }
        batch.losses.iter().for_each(|loss| tally(&mut outcome.lost, loss.reason, loss.count));
        samples.truncate(kept);
        weights.truncate(kept);
        batch.samples = samples;
        outcome.rates.add(&batch);
        Ok(Selected { batch, weights, limits: self.limits })
    }

    fn place_window(&mut self, batch: &Profile) -> Result<()> {
        let Filter { from, to, .. } = self.filter;
        if from.or(to).is_none() {
            return Ok(());
        }
        let Some(earliest) = batch.samples.iter().map(|it| it.time).min() else { return Ok(()) };
        let first = earliest.map(|earliest| *self.first.get_or_insert(earliest));
        ensure!(
            earliest >= first || !self.filter.has_offsets(),
            "the samples are out of order, so --from and --to cannot count from the first; \
             read them from a file, not a pipe"
        );
        self.limits = Window::between(from, to, first, batch.unix_offset)?;
        Ok(())
    }
}
