//! Hands samples over in batches, each with just the entries of the tables that it needs.

use anyhow::Result;

use crate::profile::{Importer, Loss, Profile, Sample};

const SAMPLES: usize = 1 << 14;

pub struct Batches<'a> {
    /// The tables outlast a batch, so that what was resolved once need not be again.
    pub known: Profile,
    /// The samples so far.
    pub total: u64,
    /// The consumer's error, which must not be taken for damage in the file.
    pub failed: bool,
    losses: Vec<(String, u64)>,
    each: &'a mut dyn FnMut(Profile) -> Result<()>,
}

impl<'a> Batches<'a> {
    pub fn new(each: &'a mut dyn FnMut(Profile) -> Result<()>) -> Self {
        Self { known: Profile::default(), total: 0, failed: false, losses: Vec::new(), each }
    }

    pub fn push(&mut self, sample: Sample) -> Result<()> {
        self.known.samples.push(sample);
        self.total = self.total.saturating_add(sample.count);
        if self.known.samples.len() >= SAMPLES { self.flush() } else { Ok(()) }
    }

    pub fn lose(&mut self, reason: &str, count: u64) {
        match self.losses.iter_mut().find(|(known, _)| known == reason) {
            Some((_, sum)) => *sum = sum.saturating_add(count),
            None if count > 0 => self.losses.push((reason.into(), count)),
            None => {}
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.known.samples.is_empty() && self.losses.is_empty() {
            return Ok(());
        }
        let mut batch = Profile::default();
        let mut importer = Importer::new(&self.known, &mut batch);
        let samples = self.known.samples.iter().map(|sample| importer.sample(sample)).collect();
        batch.samples = samples;
        self.known.samples.clear();
        for (reason, count) in self.losses.drain(..) {
            let reason = batch.text(&reason);
            batch.losses.push(Loss { reason, count });
        }
        (self.each)(batch).inspect_err(|_| self.failed = true)
    }

    /// Empties the tables.
    pub fn restart(&mut self) -> Result<()> {
        self.flush()?;
        self.known = Profile::default();
        Ok(())
    }
}
