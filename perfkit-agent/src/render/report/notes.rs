//! What a report says about itself.

use super::terminal::fitted;
use crate::analysis::{Outcome, Sums};
use crate::render::text::{counted, grouped};

/// The lines over a table of `shown` samples.
pub fn heading(label: &str, shown: u64, sums: &Sums, input: &Outcome, width: usize) -> String {
    let mut text = format!("{label}{}", counted(shown, "sample"));
    if let Some(window) = input.window {
        text += &format!(" in {:.3} s", window.length() as f64 / 1e9);
    }
    if shown < input.read {
        text += &format!("; {} idle or not selected", grouped(input.read - shown));
    }
    let lines = [text].into_iter().chain(gaps(sums, input).map(|gap| format!("{label}{gap}")));
    Vec::from_iter(lines.map(|line| fitted(&line, width))).join("\n")
}

/// A line for the lost samples and one for the truncated, where there are any.
pub fn gaps(sums: &Sums, input: &Outcome) -> impl Iterator<Item = String> + use<> {
    let lost = input.lost.values().copied().fold(0, u64::saturating_add);
    let gaps = [(lost, "lost while recording"), (sums.truncated, "with a truncated stack")];
    gaps.into_iter()
        .filter(|gap| gap.0 > 0)
        .map(|(count, how)| format!("{} {how}", counted(count, "sample")))
}
