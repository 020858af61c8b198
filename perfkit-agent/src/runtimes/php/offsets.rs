//! Written by `cargo xtask offsets`.

use perfkit_common::runtimes::php::Offsets;

/// Each version by its `ZEND_MODULE_API_NO`.
#[rustfmt::skip]
pub const VERSIONS: [(u32, Offsets); 6] = [
    (20200930, Offsets {
        globals_frame: 488, frame_opline: 0, frame_function: 24, frame_flags: 40,
        frame_previous: 48, function_name: 8, function_class: 16, function_opline_count: 68,
        function_oplines: 72, function_file: 144, function_first_line: 152, class_name: 8,
        opline_bytes: 32, opline_line: 24,
    }),
    (20210902, Offsets {
        globals_frame: 488, frame_opline: 0, frame_function: 24, frame_flags: 40,
        frame_previous: 48, function_name: 8, function_class: 16, function_opline_count: 68,
        function_oplines: 72, function_file: 144, function_first_line: 152, class_name: 8,
        opline_bytes: 32, opline_line: 24,
    }),
    (20220829, Offsets {
        globals_frame: 488, frame_opline: 0, frame_function: 24, frame_flags: 40,
        frame_previous: 48, function_name: 8, function_class: 16, function_opline_count: 80,
        function_oplines: 88, function_file: 152, function_first_line: 160, class_name: 8,
        opline_bytes: 32, opline_line: 24,
    }),
    (20230831, Offsets {
        globals_frame: 488, frame_opline: 0, frame_function: 24, frame_flags: 40,
        frame_previous: 48, function_name: 8, function_class: 16, function_opline_count: 76,
        function_oplines: 80, function_file: 144, function_first_line: 152, class_name: 8,
        opline_bytes: 32, opline_line: 24,
    }),
    (20240924, Offsets {
        globals_frame: 488, frame_opline: 0, frame_function: 24, frame_flags: 40,
        frame_previous: 48, function_name: 8, function_class: 16, function_opline_count: 96,
        function_oplines: 104, function_file: 168, function_first_line: 176, class_name: 8,
        opline_bytes: 32, opline_line: 24,
    }),
    (20250925, Offsets {
        globals_frame: 512, frame_opline: 0, frame_function: 24, frame_flags: 40,
        frame_previous: 48, function_name: 8, function_class: 16, function_opline_count: 96,
        function_oplines: 104, function_file: 168, function_first_line: 176, class_name: 8,
        opline_bytes: 32, opline_line: 24,
    }),
];
