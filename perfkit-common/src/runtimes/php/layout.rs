//! Where PHP keeps things.

use bytemuck::{Pod, Zeroable};

use crate::runtimes::Evaluator;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Layout {
    /// `execute_ex`.
    pub evaluator: Evaluator,
    /// A return address in it, where its frame is whole.
    pub in_evaluator: u64,
    /// The address of `executor_globals` or, in a thread-safe build, of `executor_globals_offset`.
    pub globals: u64,
    /// That of `pcre2_jit_match` or, if it is imported, of the slot that holds it.
    pub matcher: u64,
    pub is_thread_safe: u32,
    pub is_matcher_imported: u32,
    pub offsets: Offsets,
}

/// Byte offsets in PHP's structures, each named after its structure and its field.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Offsets {
    pub globals_frame: u32,
    pub frame_opline: u32,
    pub frame_function: u32,
    pub frame_flags: u32,
    pub frame_previous: u32,
    pub function_name: u32,
    pub function_class: u32,
    pub function_opline_count: u32,
    pub function_oplines: u32,
    pub function_file: u32,
    pub function_first_line: u32,
    pub class_name: u32,
    pub opline_bytes: u32,
    pub opline_line: u32,
}
