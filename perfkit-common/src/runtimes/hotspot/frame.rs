//! What an architecture is told of a frame in generated code, and what it finds out.

use bytemuck::{Pod, Zeroable};

/// A method has at most 65,535 locals and as many operands, of a word each.
pub const MAX_FRAME: u64 = 1 << 20;
/// Room for all arguments and locals of any method but a generated giant.
pub const MAX_ARGUMENTS: u64 = 1 << 12;

/// How far an interpreted frame's slots are below its frame pointer.
pub const CALLER_SP: u64 = 8;
pub const METHOD: u64 = 24;

/// The blob that a frame is in.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Blob {
    pub address: u64,
    /// The address of its name, and the first eight bytes there.
    pub text: u64,
    pub name: u64,
    /// In the interpreter, the method and the address of its bytecode. Both are 0 between two methods.
    pub method: u64,
    pub bytecode: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Caller {
    pub ip: u64,
    pub sp: u64,
    /// Where its frame pointer is saved, or 0 if the register still has it.
    pub saved_at: u64,
}

impl Caller {
    pub const NONE: Self = Self { ip: 0, sp: 0, saved_at: 0 };
}
