//! DWARF register numbers, from the psABI.

pub const AX: u8 = 0;
pub const BX: u8 = 3;
pub const BP: u8 = 6;
pub const SP: u8 = 7;
