//! The offsets in CPython's structures, for 64-bit builds.
//!
//! Since 3.13, `_PyRuntime` starts with `_Py_DebugOffsets`, a list of them whose order is fixed for
//! each minor version. Those of earlier versions come from their headers.

use perfkit_common::runtimes::Evaluator;
use perfkit_common::runtimes::python::Layout;

use super::lines::Format;

/// Enough of `_PyRuntime` for any version's list.
pub const MAX_BYTES: u64 = 1024;
const COOKIE: u64 = u64::from_le_bytes(*b"xdebugpy");
/// Structures change until the first release candidate.
const RELEASE_CANDIDATE: u64 = 0xc;
/// `FRAME_OWNED_BY_CSTACK`, and since 3.14 `FRAME_OWNED_BY_INTERPRETER`.
const OWNED_BY_C: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Offsets {
    /// Its address is relative to `_PyRuntime`.
    pub layout: Layout,
    pub lines: Format,
    pub object_type: u32,
    pub type_name: u32,
    pub bytes_length: u32,
    pub bytes_data: u32,
    pub text_state: u32,
    /// The bits of a string's state that come before its kind.
    pub interned_bits: u32,
    pub compact_header: u32,
}

const V3_11: Offsets = Offsets {
    layout: Layout {
        interpreters: 40,
        evaluator: Evaluator::NONE,
        interpreter_next: 0,
        interpreter_threads: 16,
        thread_previous: 0,
        thread_next: 8,
        thread_id: 152,
        thread_frame: 56,
        has_cframes: 1,
        cframe_frame: 8,
        cframe_previous: 16,
        frame_previous: 48,
        frame_code: 32,
        frame_instruction: 56,
        frame_entry: 68,
        entry_from: 1,
        code_file: 112,
        code_name: 128,
        code_lines: 136,
        code_first_line: 72,
        code_instructions: 184,
        code_copies: 0,
        frame_copy: 0,
        text_length: 16,
        ascii_header: 48,
        unused: 0,
    },
    lines: Format::Locations,
    object_type: 8,
    type_name: 24,
    bytes_length: 16,
    bytes_data: 32,
    text_state: 32,
    interned_bits: 2,
    compact_header: 72,
};

const V3_12: Offsets = Offsets {
    layout: Layout {
        interpreter_threads: 72,
        thread_id: 136,
        cframe_frame: 0,
        cframe_previous: 0,
        frame_previous: 8,
        frame_code: 0,
        frame_entry: 70,
        entry_from: OWNED_BY_C,
        code_first_line: 68,
        code_instructions: 192,
        ascii_header: 40,
        ..V3_11.layout
    },
    compact_header: 56,
    ..V3_11
};

pub const V3_10: Offsets = Offsets {
    layout: Layout {
        interpreters: 32,
        interpreter_threads: 8,
        thread_id: 176,
        thread_frame: 24,
        has_cframes: 0,
        cframe_previous: 0,
        frame_previous: 24,
        frame_instruction: 96,
        entry_from: 0,
        code_file: 104,
        code_name: 112,
        code_lines: 120,
        code_first_line: 40,
        ..V3_11.layout
    },
    lines: Format::Ranges,
    ..V3_11
};

/// Those of 3.9 too.
pub const V3_8: Offsets = Offsets {
    layout: Layout { frame_instruction: 104, ..V3_10.layout },
    lines: Format::Increments,
    ..V3_10
};

impl Offsets {
    /// From the start of `_PyRuntime`, or from `Py_Version`. The error describes the version.
    pub fn find(runtime: &[u8], version: impl FnOnce() -> Option<u64>) -> Result<Self, String> {
        let words =
            Vec::from_iter(runtime.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
        let version = match words[..] {
            [COOKIE, version, ..] => version,
            _ => version().ok_or("of no known version")?,
        };
        let (major, minor, level) = (version >> 24, version >> 16 & 0xff, version >> 4 & 15);
        let found = match (major, minor) {
            _ if level < RELEASE_CANDIDATE => return Err(format!("a preview of {major}.{minor}")),
            (3, 11) => Some(V3_11),
            (3, 12) => Some(V3_12),
            (3, 13..=15) if words.first() == Some(&COOKIE) => Self::listed(&words, minor as usize),
            _ => None,
        };
        found.ok_or_else(|| format!("{major}.{minor}"))
    }

    /// Each triple is a word's index in 3.13, 3.14 and 3.15.
    fn listed(words: &[u64], minor: usize) -> Option<Self> {
        let word = |places: [usize; 3]| u32::try_from(*words.get(places[minor - 13])?).ok();
        let is_free_threaded = word([2; 3])? != 0;
        let has_copies = is_free_threaded && minor >= 14;
        let ascii_header = word([70, 80, 92])?;
        Some(Self {
            layout: Layout {
                interpreters: word([5; 3])?.into(),
                interpreter_next: word([8; 3])?,
                interpreter_threads: word([9; 3])?,
                thread_previous: word([20, 23, 23])?,
                thread_next: word([21, 24, 24])?,
                thread_frame: word([23, 26, 26])?,
                thread_id: word([24, 27, 30])?,
                has_cframes: 0,
                frame_previous: word([29, 32, 40])?,
                frame_code: word([30, 33, 41])?,
                frame_instruction: word([31, 34, 42])?,
                frame_entry: word([33, 36, 44])?,
                code_file: word([35, 40, 48])?,
                code_name: word([37, 42, 50])?,
                code_lines: word([38, 43, 51])?,
                code_first_line: word([39, 44, 52])?,
                code_instructions: word([43, 48, 56])?,
                code_copies: if has_copies { word([0, 49, 57])? } else { 0 },
                frame_copy: if has_copies { word([0, 38, 46])? } else { 0 },
                text_length: word([69, 79, 91])?,
                ascii_header,
                ..V3_12.layout
            },
            lines: Format::Locations,
            object_type: word([45, 51, 59])?,
            type_name: word([47, 53, 61])?,
            bytes_length: word([65, 75, 87])?,
            bytes_data: word([66, 76, 88])?,
            text_state: word([68, 78, 90])?,
            interned_bits: if is_free_threaded && minor >= 14 { 8 } else { 2 },
            // The length and the address of its UTF-8 form.
            compact_header: ascii_header.checked_add(16)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_released_versions_that_are_known_have_offsets() {
        let listed = |version: u64| {
            Offsets::find(bytemuck::cast_slice(&[COOKIE, version]), || None).unwrap_err()
        };
        assert_eq!(listed(0x0310_00f0), "3.16");
        assert_eq!(listed(0x030f_00a1), "a preview of 3.15");
        assert_eq!(listed(0x030d_00f0), "3.13", "its list is cut short");
        assert_eq!(Offsets::find(&[], || Some(0x030c_00c1)), Ok(V3_12));
    }
}
