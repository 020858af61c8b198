//! DWARF register numbers, which are also those in instructions.

pub const X0: u8 = 0;
pub const FP: u8 = 29;
/// The link register, where a call leaves its return address.
pub const LR: u8 = 30;
pub const SP: u8 = 31;
