//! How one Java object points to another.

use bytemuck::{Pod, Zeroable};

use crate::arch::NATIVE;
use crate::runtimes::Memory;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct References {
    /// A compressed reference has 32 bits, which are shifted and added to this.
    pub base: u64,
    pub shift: u32,
    pub is_compressed: u16,
    pub is_coloured: u16,
}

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
