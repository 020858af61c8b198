//! How a runtime's code is identified.

use bytemuck::{Pod, Zeroable};

use crate::frame::{CodeId, mix};

/// Values of [`CodeRef::kind`].
pub mod kind {
    pub const PYTHON: u64 = 1;
    pub const JAVA_METHOD: u64 = 2;
    pub const JAVA_BLOB: u64 = 3;
    pub const V8_FUNCTION: u64 = 4;
    pub const V8_CODE: u64 = 5;
    pub const RUBY: u64 = 6;
    pub const PHP: u64 = 7;
    pub const DOTNET_COMPILED: u64 = 8;
    pub const DOTNET_PRECOMPILED: u64 = 9;
    pub const LAST: u64 = DOTNET_PRECOMPILED;
}

/// The most bytes of each of the [`CodeRef::texts`].
pub const MAX_TEXT: usize = 256;

/// An object that describes some code, in the memory of a process.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct CodeRef {
    pub kind: u64,
    pub address: u64,
    /// A second object, where the first does not lead to all the names.
    pub owner: u64,
    /// The process's at the sample.
    pub salt: u64,
    /// Differs from that of any other object that was or will be at the address.
    pub hash: u64,
    /// What it had at the sample of a part that may change while it stays the same code.
    pub variant: u64,
    /// A hash of what the object points to, where that can be freed before the object is
    /// overwritten. It is taken only for code that is new.
    pub witness: u64,
}

impl CodeRef {
    #[inline(always)]
    pub(super) fn new(salt: u64, kind: u64, address: u64, stamp: u64) -> Self {
        let hash = mix(mix(mix(salt, address), stamp), kind);
        Self { kind, address, owner: 0, salt, hash, variant: 0, witness: 0 }
    }

    /// Gives it another id, so that it is read again.
    #[inline(always)]
    pub fn in_variant(self, variant: u64) -> Self {
        Self { variant, hash: mix(self.hash, variant), ..self }
    }

    /// For code that is known by its texts alone: the address and the length of each.
    #[inline(always)]
    pub fn texts(&self) -> [(u64, u64); 3] {
        let len = |place: u32| self.witness >> (place * 16) & 0xffff;
        [(self.address, len(0)), (self.owner, len(1)), (self.variant, len(2))]
    }

    #[inline(always)]
    pub fn id(&self) -> CodeId {
        CodeId::of(self.hash)
    }
}
