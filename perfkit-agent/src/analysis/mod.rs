//! What samples mean: which of them count, how much time each stands for, and their sums.
//!
//! A [`Selection`] passes batches through a [`Filter`] and the time window, and [`Sums`] adds up
//! what is left. Nothing here does I/O.

mod filter;
mod functions;
pub mod hotspots;
mod idle;
mod rates;
mod selection;
pub mod sql;
mod sums;
#[cfg(test)]
mod tests;
mod timeline;
mod view;
mod window;

pub use filter::Filter;
pub use functions::{Change, Function, callers, changes, functions, percent};
pub use idle::Idle;
pub use selection::{Outcome, Selected, Selection};
pub use sums::{Amount, Group, Grouping, Sums};
pub use timeline::Timeline;
pub use view::View;
pub use window::{Bound, Window};
