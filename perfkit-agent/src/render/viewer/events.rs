//! The choices of the page's event picker, each with the weighing that `report` would give it.

use serde::Serialize;

use crate::profile::{Basis, Census, Weighing, Weight};
use crate::render::printable;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    name: String,
    /// For each class, whether it counts.
    classes: Vec<bool>,
    /// The column that is a sample's weight, once it is multiplied by `factor`.
    column: &'static str,
    factor: f64,
    /// Weights are nanoseconds.
    is_time: bool,
    /// What else they are, unless they are samples.
    unit: Option<String>,
}

/// The first is the one that the page opens with.
pub fn choices(census: &Census, weight: Weight) -> Vec<Choice> {
    let first = census.weighing(weight);
    let others = first.others.iter().map(|name| census.weighing_of(Some(name), weight));
    let choice = |weighing: Weighing| {
        let classes = (0..census.classes().count() as u32).map(|id| weighing.counts(id)).collect();
        let timed = weighing.in_time().filter(|timed| timed.read().weight > 0);
        let (column, factor) = match timed.as_ref().unwrap_or(&weighing).basis {
            Basis::Samples => ("count", 1.0),
            Basis::Period => ("period", 1.0),
            Basis::Time => ("spent", 1.0),
            Basis::Rate(each) => ("period", each),
        };
        let unit =
            (weighing.basis == Basis::Period).then(|| weighing.unit.as_deref().unwrap_or("events"));
        let (name, unit) =
            (printable(&weighing.events.join(", ")).into(), unit.map(|it| printable(it).into()));
        Choice { name, classes, column, factor, is_time: timed.is_some(), unit }
    };
    [first.clone()].into_iter().chain(others).map(choice).collect()
}
