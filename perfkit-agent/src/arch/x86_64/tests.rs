//! Rules that are inferred from short routines.

use super::instruction::decode;
use super::layout::Layout;
use crate::arch::search::{Layout as _, layouts};

/// The rule at each instruction.
fn rules(code: &[u8]) -> Vec<String> {
    let layouts = layouts::<Layout>(&Vec::from_iter(decode(0, code)));
    let rules = layouts.into_iter().map(|layout| layout.and_then(|layout| layout.rule()));
    rules.map(|rule| rule.map_or("-".into(), |rule| rule.offset().to_string())).collect()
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
