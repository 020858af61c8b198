//! How a runtime's code is identified.

use bytemuck::{Pod, Zeroable};

use crate::frame::{CodeId, mix};

/// Values of [`CodeRef::kind`].
pub mod kind {
    pub const PYTHON: u64 = 1;
    pub const JAVA_METHOD: u64 = 2;
    pub const JAVA_BLOB: u64 = 3;
}

/// An object that describes some code, in the memory of a process.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct CodeRef {
    pub kind: u64,
    pub address: u64,
    /// Differs from that of any other object that was or will be at the address.
    pub hash: u64,
}

impl CodeRef {
    #[inline(always)]
    pub(super) fn new(salt: u64, kind: u64, address: u64, stamp: u64) -> Self {
        Self { kind, address, hash: mix(mix(mix(salt, address), stamp), kind) }
    }

    #[inline(always)]
    pub fn id(&self) -> CodeId {
        CodeId::of(self.hash)
    }
}
