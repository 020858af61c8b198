//! What a page shows of all the input, whatever part of it the page holds.

use crate::analysis::{Timeline, Window};
use crate::profile::Census;

/// What depends on all the input, so that no filter changes it.
#[derive(Clone)]
pub struct Whole {
    /// The nanoseconds of each sample in the page.
    pub times: Vec<u64>,
    /// The earliest timestamp, and what the samples cover.
    pub span: Option<(u64, Window)>,
    pub census: Census,
}

impl Whole {
    pub(super) fn of(timeline: &Timeline, is_asked: bool) -> Self {
        let (times, samples) = (timeline.times(), &timeline.profile.samples);
        let covers =
            samples.iter().zip(&times).filter_map(|(sample, &it)| Window::covered(sample, it));
        let first = samples.iter().filter_map(|sample| sample.earliest()).min();
        let span = first.zip(covers.reduce(Window::union));
        let mut census = Census::of(&timeline.profile, &times);
        census.is_asked = is_asked;
        Self { times, span, census }
    }
}
