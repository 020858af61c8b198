//! Inferred rules against those that compilers describe.

use perfkit_common::unwind::register::BP;
use perfkit_common::unwind::table::CHUNK_BYTES;
use perfkit_common::unwind::{Kind, Rule, Saved};

use super::instruction::{Flow, decode};
use super::search::layouts;
use crate::binaries::parse::ElfFile;
use crate::binaries::parse::cfi::tests::{compile, library, open};

/// The rule at each instruction.
fn rules(code: &[u8]) -> Vec<String> {
    let layouts = layouts(&Vec::from_iter(decode(0, code)));
    let rules = layouts.into_iter().map(|layout| layout.and_then(|layout| layout.rule()));
    rules.map(|rule| rule.map_or("-".into(), |rule| rule.offset().to_string())).collect()
}

#[test]
fn libraries_without_their_descriptions_get_the_same_rules_at_calls() {
    for path in ["libc.so.6", "libm.so.6", "libssl.so.3"].map(library) {
        let (described, mut bytes) = (open(&path), std::fs::read(&path).unwrap());
        let section = |name| described.elf().section(name).unwrap();
        let range = |name| section(name).offset..section(name).offset + section(name).size;
        let text = range(".text");
        for part in [".eh_frame_hdr", ".eh_frame"].map(range) {
            bytes[part.start as usize..part.end as usize].fill(0);
        }
        let code = decode(text.start, &bytes[text.start as usize..text.end as usize]);
        let calls = code.filter(|it| matches!(it.flow, Flow::Call(_))).map(|it| it.end - 1);
        let calls = Vec::from_iter(calls);
        let bare = ElfFile::from_bytes(bytes);
        let (mut unknown, mut wrong) = (0, 0);
        for calls in calls.chunk_by(|a, b| a / CHUNK_BYTES == b / CHUNK_BYTES) {
            let chunk = calls[0] / CHUNK_BYTES * CHUNK_BYTES;
            let tables = [&described, &bare].map(|binary| compile(binary, chunk));
            for call in calls {
                let [truth, ours] = tables.each_ref().map(|rows| {
                    rows[rows.partition_point(|row| u64::from(row.0) <= call - chunk) - 1].1
                });
                let frame = |rule: Rule| (rule.register(), rule.offset());
                // A description may be late in saying that a register is saved, or restored.
                let saves = [ours.bp(), truth.bp()].contains(&Saved::UNCHANGED);
                match ours.kind() {
                    Kind::Guess => unknown += usize::from(frame(truth) != (BP, 16)),
                    Kind::Inferred if frame(ours) == frame(truth) => {
                        wrong += usize::from(ours.bp() != truth.bp() && !saves);
                    }
                    _ => wrong += usize::from(ours != truth),
                }
            }
        }
        let figures = format!("{path:?}: {} calls, {unknown} unknown, {wrong} wrong", calls.len());
        println!("{figures}");
        assert!(unknown * 30 < calls.len() && wrong * 100 < calls.len(), "{figures}");
    }
}

#[test]
fn a_call_that_never_returns_leaves_the_next_function_alone() {
    // push rax; call far; then push rbx; pop rbx; ret
    assert_eq!(rules(b"\x50\xe8\0\0\0\x70\x53\x5b\xc3"), ["8", "16", "8", "16", "8"]);
}

#[test]
fn the_cases_of_a_switch_have_its_frame() {
    // push rbx; jmp rax; then twice pop rbx; ret
    assert_eq!(rules(b"\x53\xff\xe0\x5b\xc3\x5b\xc3"), ["8", "16", "16", "8", "16", "8"]);
}

#[test]
fn code_in_the_middle_of_a_frame_is_not_taken_for_a_function() {
    // push qword [rbp - 8]; call far; int3
    assert_eq!(rules(b"\xff\x75\xf8\xe8\0\0\0\x70\xcc"), ["-"; 3]);
    // pop rbx; ret
    assert_eq!(rules(b"\x5b\xc3"), ["-"; 2]);
}

#[test]
fn a_frame_pointer_is_left_to_serve_whatever_follows_it() {
    // push rbp; mov rbp, rsp; push rax; call far; leave; pop r10; push r10; ret
    let found = rules(b"\x55\x48\x89\xe5\x50\xe8\0\0\0\x70\xc9\x41\x5a\x41\x52\xc3");
    assert_eq!(found[..5], ["8", "16", "-", "-", "-"]);
}

#[test]
fn code_that_makes_every_supposition_fail_late_is_given_up() {
    // Many jumps to one long run of `cld`, which ends in `pop rax`. Then `ret`.
    let jumps =
        (0..8000).rev().flat_map(|after: i32| [&[0xe9][..], &(after * 5).to_le_bytes()].concat());
    let code = Vec::from_iter(jumps.chain([0xfc; 50_000]).chain([0x58, 0xcc, 0xc3]));
    assert!(rules(&code).iter().all(|rule| rule == "-"));
}
