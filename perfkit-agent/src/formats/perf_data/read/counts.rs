//! The counts that the members of a group add to their leader's samples: `-e '{a,b}:S'`.

use super::attr::{Attr, Fields};
use super::description::Description;
use crate::profile::Map;

/// The last count of each event id, and of each thread where every thread has its own.
#[derive(Default)]
pub struct Counts(Map<(u64, Option<u32>), u64>);

impl Counts {
    /// The events that a record is a sample of, each with its period. As in perf, that is what an
    /// event has gained since its last sample, and one that has gained nothing has no sample.
    pub fn periods(
        &mut self,
        (event, attr): (usize, &Attr),
        fields: &Fields,
        about: &Description,
    ) -> Vec<(usize, u64)> {
        let Some(counts) = attr.counts(fields) else { return vec![(event, fields.period)] };
        let thread = fields.task.map(|(_, tid)| tid).filter(|_| attr.is_inherited);
        let gain = |(id, count): (u64, u64)| {
            let event = about.event_with(id)?;
            let last = self.0.insert((id, thread), count).unwrap_or(0);
            // A lower count is that of a new thread with an old one's id.
            Some((event, count.checked_sub(last).unwrap_or(count)))
        };
        counts.filter_map(gain).filter(|&(_, period)| period > 0).collect()
    }
}
