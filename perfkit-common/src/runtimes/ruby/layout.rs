//! Where CRuby keeps things.

use bytemuck::{Pod, Zeroable};

use crate::runtimes::{Evaluator, Extent};

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Layout {
    /// `vm_exec`, and inside it `vm_exec_core`.
    pub evaluator: Evaluator,
    /// All of the interpreter's code.
    pub text: Extent,
    pub offsets: Offsets,
}

/// Byte offsets in CRuby's structures, each named after its structure and its field.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Offsets {
    pub context_stack: u32,
    pub context_stack_words: u32,
    pub context_frame: u32,
    pub context_thread: u32,
    pub thread_context: u32,
    pub frame_bytes: u32,
    pub frame_pc: u32,
    pub frame_iseq: u32,
    pub frame_environment: u32,
    pub iseq_body: u32,
    pub body_words: u32,
    pub body_instructions: u32,
    pub body_path: u32,
    pub body_base_label: u32,
    pub body_label: u32,
    pub body_first_line: u32,
    pub body_extent: u32,
    pub body_lines: u32,
    pub body_line_count: u32,
    pub body_line_index: u32,
    pub line_bytes: u32,
    pub definition_name: u32,
    /// These two are 0 before 3.3, where they are instance variables of the class.
    pub class_path: u32,
    pub class_attached: u32,
}
