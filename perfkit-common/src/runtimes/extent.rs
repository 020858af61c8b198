//! A range of addresses that can lie in a map.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Extent {
    pub start: u64,
    pub len: u64,
}

impl Extent {
    pub const NONE: Self = Self { start: 0, len: 0 };

    #[inline(always)]
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.len
    }

    #[inline(always)]
    pub fn relocate(&mut self, shift: u64) {
        self.start = self.start.wrapping_add(shift);
    }
}

impl From<Range<u64>> for Extent {
    fn from(range: Range<u64>) -> Self {
        Self { start: range.start, len: range.end.saturating_sub(range.start) }
    }
}
