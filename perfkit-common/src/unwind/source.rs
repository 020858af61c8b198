//! What the unwinder needs of a process.

use super::Rule;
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

    /// The bits that an address of code can have. A signed return address has its signature above.
    fn address_mask(&self) -> u64;
}
