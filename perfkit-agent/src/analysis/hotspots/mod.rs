//! The top functions of each phase, for each task and thread.
//!
//! Each batch becomes a [`Tally`]. Tallies merge in any order, and [`rank`] turns their sum into
//! plain [`PhaseGroup`]s. Texts are ordered by their bytes and no order has ties, so the result
//! does not depend on how the input was split.

mod groups;
mod job;
mod phases;
mod rank;
mod sql;
mod tally;
#[cfg(test)]
mod tests;

use groups::{BEFORE_FILE, finish};
pub use groups::{Hotspot, Owner, PhaseGroup};
pub use job::{GroupBy, Job};
pub use phases::Phase;
pub use rank::rank;
pub use tally::Tally;
