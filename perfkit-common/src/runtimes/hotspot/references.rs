//! Follows the references between Java's objects.

use super::References;
use crate::arch::NATIVE;
use crate::runtimes::Memory;

impl References {
    /// The object in a field, or 0.
    #[inline(always)]
    pub fn follow(&self, object: u64, field: u32, memory: &mut impl Memory) -> u64 {
        let word = memory.field(object, field);
        match word & 0xffff_ffff {
            _ if self.is_compressed == 0 => self.address(word),
            0 => 0,
            compressed => self.base.wrapping_add(compressed << (self.shift % 64)),
        }
    }

    /// The object that a reference of full width points to.
    #[inline(always)]
    pub fn address(&self, reference: u64) -> u64 {
        if self.is_coloured == 0 { reference } else { NATIVE.uncolour(reference) }
    }
}
