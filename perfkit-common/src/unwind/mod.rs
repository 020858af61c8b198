//! The unwinder: one step from a frame to its caller, run both in the kernel and in the agent.
//!
//! The caller supplies an [`UnwindSource`], which finds the rule for an address and reads words of the
//! stack. Nothing here knows about DWARF, files or maps.

mod rule;
mod source;
pub(crate) mod state;
mod step;
pub mod table;

pub use rule::{Kind, Rule, Saved};
pub use source::UnwindSource;
pub use state::UnwindState;
pub use step::Step;
