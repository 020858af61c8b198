//! Where CPython keeps things.

use bytemuck::{Pod, Zeroable};

use crate::runtimes::Evaluator;

/// Byte offsets in CPython's structures.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Layout {
    /// The address of `_PyRuntime.interpreters.head`.
    pub interpreters: u64,
    /// Set only before 3.11, where each frame has a native one of this function to itself.
    pub evaluator: Evaluator,
    pub interpreter_next: u32,
    pub interpreter_threads: u32,
    pub thread_previous: u32,
    pub thread_next: u32,
    pub thread_id: u32,
    /// The current frame or, in 3.11 and 3.12, the `_PyCFrame` that points to it.
    pub thread_frame: u32,
    pub has_cframes: u32,
    pub cframe_frame: u32,
    /// Set only for 3.11, where the `_PyCFrame` is all that a run has on the native stack. Later
    /// versions end each run with a frame there that stands for no code.
    pub cframe_previous: u32,
    pub frame_previous: u32,
    pub frame_code: u32,
    /// Its address or, before 3.11, its index in 32 bits.
    pub frame_instruction: u32,
    /// A byte that is at least `entry_from` in the last frame of a run.
    pub frame_entry: u32,
    pub entry_from: u32,
    pub code_file: u32,
    pub code_name: u32,
    pub code_lines: u32,
    pub code_first_line: u32,
    pub code_instructions: u32,
    /// `co_tlbc`, in a free-threaded build whose threads run copies of the instructions, or else 0.
    pub code_copies: u32,
    /// `tlbc_index`: which of those a frame runs.
    pub frame_copy: u32,
    /// A string's hash follows its length.
    pub text_length: u32,
    pub ascii_header: u32,
    pub unused: u32,
}
