//! Written by `cargo xtask offsets`.

use perfkit_common::runtimes::ruby::Offsets;

/// Each version by its number, as 304 for 3.4.
#[rustfmt::skip]
pub const VERSIONS: [(u32, Offsets); 5] = [
    (301, Offsets {
        context_stack: 0, context_stack_words: 8, context_frame: 16, context_thread: 48,
        thread_context: 40, frame_bytes: 64, frame_pc: 0, frame_iseq: 16,
        frame_environment: 32, iseq_body: 16, body_words: 4, body_instructions: 8,
        body_path: 64, body_base_label: 72, body_label: 80, body_first_line: 88,
        body_extent: 100, body_lines: 120, body_line_count: 136, body_line_index: 144,
        line_bytes: 12, definition_name: 32, class_path: 0, class_attached: 0,
    }),
    (302, Offsets {
        context_stack: 0, context_stack_words: 8, context_frame: 16, context_thread: 48,
        thread_context: 48, frame_bytes: 64, frame_pc: 0, frame_iseq: 16,
        frame_environment: 32, iseq_body: 16, body_words: 4, body_instructions: 8,
        body_path: 64, body_base_label: 72, body_label: 80, body_first_line: 88,
        body_extent: 96, body_lines: 112, body_line_count: 128, body_line_index: 136,
        line_bytes: 12, definition_name: 32, class_path: 0, class_attached: 0,
    }),
    (303, Offsets {
        context_stack: 0, context_stack_words: 8, context_frame: 16, context_thread: 48,
        thread_context: 48, frame_bytes: 56, frame_pc: 0, frame_iseq: 16,
        frame_environment: 32, iseq_body: 16, body_words: 4, body_instructions: 8,
        body_path: 64, body_base_label: 72, body_label: 80, body_first_line: 88,
        body_extent: 96, body_lines: 112, body_line_count: 128, body_line_index: 136,
        line_bytes: 12, definition_name: 32, class_path: 152, class_attached: 128,
    }),
    (304, Offsets {
        context_stack: 0, context_stack_words: 8, context_frame: 16, context_thread: 48,
        thread_context: 48, frame_bytes: 56, frame_pc: 0, frame_iseq: 16,
        frame_environment: 32, iseq_body: 16, body_words: 4, body_instructions: 8,
        body_path: 64, body_base_label: 72, body_label: 80, body_first_line: 88,
        body_extent: 96, body_lines: 112, body_line_count: 128, body_line_index: 136,
        line_bytes: 12, definition_name: 32, class_path: 152, class_attached: 128,
    }),
    (400, Offsets {
        context_stack: 0, context_stack_words: 8, context_frame: 16, context_thread: 48,
        thread_context: 48, frame_bytes: 56, frame_pc: 0, frame_iseq: 16,
        frame_environment: 32, iseq_body: 16, body_words: 4, body_instructions: 8,
        body_path: 64, body_base_label: 72, body_label: 80, body_first_line: 88,
        body_extent: 96, body_lines: 112, body_line_count: 128, body_line_index: 136,
        line_bytes: 12, definition_name: 32, class_path: 152, class_attached: 136,
    }),
];
