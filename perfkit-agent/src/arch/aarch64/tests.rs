//! Rules that are inferred from short routines, whose words are GNU as's.

use perfkit_common::arch::aarch64::instruction::{POP_RECORD, PUSH_RECORD, RET};
use perfkit_common::arch::aarch64::rule::{self, Place};

use super::instruction::decode;
use super::layout::Layout;
use crate::arch::search::{Layout as _, layouts};

/// `bl` to a place far away.
const CALL: u32 = 0x9410_0000;

/// At each instruction: the CFA, and where the return address is from there.
fn rules(code: &[u32]) -> Vec<String> {
    let layouts = layouts::<Layout>(&Vec::from_iter(decode(0, bytemuck::cast_slice(code))));
    let describe = |it| match rule::link(it) {
        Place::At(slot) => format!("x{}+{} {slot}", rule::register(it), it.offset()),
        _ => format!("x{}+{}", rule::register(it), it.offset()),
    };
    layouts.into_iter().map(|it| it.and_then(|it| it.rule()).map_or("-".into(), describe)).collect()
}

#[test]
fn a_record_at_the_bottom_of_its_frame_serves_while_the_stack_pointer_varies() {
    // stp x29, x30, [sp, #-48]!; mov x29, sp; sub sp, sp, x0; bl; mov sp, x29; ldp x29, x30, [sp], #48
    let code = [0xa9bd_7bfd, 0x9100_03fd, 0xcb20_63ff, CALL, 0x9100_03bf, 0xa8c3_7bfd, RET];
    let body = "x29+48 -40";
    assert_eq!(rules(&code), ["x31+0", "x31+48 -40", body, body, body, body, "x31+0"]);
}

#[test]
fn the_return_address_is_in_its_register_until_it_is_stored() {
    // sub sp, sp, #32; str x30, [sp, #16]; bl; ldr x30, [sp, #16]; add sp, sp, #32
    let code = [0xd100_83ff, 0xf900_0bfe, CALL, 0xf940_0bfe, 0x9100_83ff, RET];
    assert_eq!(rules(&code), ["x31+0", "x31+32", "x31+32 -16", "x31+32 -16", "x31+32", "x31+0"]);
}

#[test]
fn a_veneer_is_a_leaf() {
    // adrp x16, 0; add x16, x16, #0; br x16
    assert_eq!(rules(&[0x9000_0010, 0x9100_0210, 0xd61f_0200]), ["x31+0"; 3]);
}

#[test]
fn a_call_that_never_returns_leaves_the_next_function_alone() {
    let found = rules(&[PUSH_RECORD, CALL, PUSH_RECORD, POP_RECORD, RET]);
    assert_eq!(found, ["x31+0", "x31+16 -8", "x31+0", "x31+16 -8", "x31+0"]);
    assert_eq!(rules(&[PUSH_RECORD, CALL, PUSH_RECORD, CALL]), found[..4]);
}

#[test]
fn code_in_the_middle_of_a_frame_is_not_taken_for_a_function() {
    assert_eq!(rules(&[CALL, RET])[0], "-");
    assert_eq!(rules(&[POP_RECORD, RET])[0], "-");
}
