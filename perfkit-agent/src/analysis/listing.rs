//! Every selected sample, for the view that lists them.

use super::{Selected, Window};
use crate::profile::{Amount, Census, ClassId, Importer, Profile, Sample, Total, Weighing};

#[derive(Default)]
pub struct Listing {
    pub census: Census,
    /// The samples as they were before the window clipped them.
    pub profile: Profile,
    /// For each, its class, its whole time, and what is inside the window.
    parts: Vec<(ClassId, u64, Total)>,
}

pub struct Listed<'a> {
    pub sample: &'a Sample,
    pub cover: Option<Window>,
    pub whole: Amount,
    pub inside: Amount,
}

impl Listing {
    pub fn add(&mut self, Selected { batch, times, unclipped }: &Selected) {
        let classes = self.census.add(batch);
        let mut importer = Importer::new(batch, &mut self.profile);
        for (index, (part, &inside)) in batch.samples.iter().zip(times).enumerate() {
            let (sample, time) = unclipped.get(&index).copied().unwrap_or((*part, inside));
            let sample = importer.sample(&sample);
            importer.into.samples.push(sample);
            self.parts.push((classes.of(part), time, Total::of(part, inside)));
        }
    }

    /// The samples that count, in the order of their times.
    pub fn rows<'a>(&'a self, weighing: &'a Weighing) -> impl Iterator<Item = Listed<'a>> {
        let mut order = Vec::from_iter(self.profile.samples.iter().zip(&self.parts));
        order.sort_by_key(|(sample, _)| sample.time);
        order.into_iter().filter_map(|(sample, &(class, time, inside))| {
            Some(Listed {
                sample,
                cover: Window::covered(sample, time),
                whole: weighing.weigh(class, Total::of(sample, time))?,
                inside: weighing.weigh(class, inside)?,
            })
        })
    }
}
