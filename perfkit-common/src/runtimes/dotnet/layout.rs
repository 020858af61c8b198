//! Where CoreCLR keeps things, and what a frame of its code looks like.

use bytemuck::{Pod, Zeroable};

use crate::runtimes::Extent;

/// In `RealCodeHeader`, whose address precedes a compiled method.
pub const HEADER_METHOD: u32 = 24;
/// In `ReadyToRunInfo`, which starts with its module: the table of functions, and then their count.
pub const IMAGE_FUNCTIONS: u32 = 80;
/// A `RUNTIME_FUNCTION` is its start, its end and its unwind information, relative to their section.
pub const FUNCTION_BYTES: u64 = 12;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Layout {
    /// The address of `ExecutionManager::g_codeRangeMap`.
    pub sections: u64,
    /// The offsets of `Module::m_pReadyToRunInfo` and `DynamicMethodDesc::m_pszMethodName`.
    pub module_image: u32,
    pub method_name: u32,
}

/// A function, or one of its exception handlers, and its frame at one address.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Function {
    pub code: Extent,
    pub unwind_info: u64,
    pub frame: FrameRule,
    /// How far the reading has come.
    pub position: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct FrameRule {
    /// The frame's base is this far below the frame pointer or, if that is `NONE`, the stack pointer.
    pub base: u32,
    /// The distances from there to the return address, and to the caller's frame pointer or else `NONE`.
    pub return_address: u32,
    pub frame_pointer: u32,
    /// Not 0 if the unwind information is of a kind that is not known.
    pub is_unknown: u32,
}

impl FrameRule {
    pub const NONE: u32 = u32::MAX;
    pub const FRAMELESS: Self =
        Self { base: Self::NONE, return_address: 0, frame_pointer: Self::NONE, is_unknown: 0 };
}
