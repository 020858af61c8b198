//! The unwinder: one step from a frame to its caller, run both in the kernel and in the agent.
//!
//! The caller supplies a [`UnwindSource`], which finds the rule for an address and reads words of the
//! stack. Nothing here knows about DWARF, files or maps.

mod rule_x86_64;
mod step_x86_64;
pub mod table;

pub use rule_x86_64::{Kind, Rule, Saved, register};
pub(crate) use step_x86_64::ends_in_call;
pub use step_x86_64::{Step, UnwindState};

use crate::frame::Frame;
use crate::reason::End;

/// The process being unwound.
pub trait UnwindSource {
    /// The frame at a code address and the rule that leads to its caller, or else how the unwind ends.
    fn code(&mut self, address: u64) -> Result<(Frame, Rule), End>;

    /// Reads an aligned word of the stack.
    fn word(&mut self, address: u64) -> Option<u64>;

    /// The eight bytes of code before an address, as a little-endian word.
    fn code_before(&mut self, address: u64) -> Option<u64>;
}
