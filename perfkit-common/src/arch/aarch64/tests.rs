use super::register::{FP, LR, SP, X0};
use super::rule::{self, AFTER_CLONE, FRAMELESS, Place};
use crate::arch::Architecture::Aarch64;
use crate::arch::tests::{Process, STACK};
use crate::reason::{End, Truncation};
use crate::unwind::state::NO_INFO;
use crate::unwind::{Kind, Rule};

/// A frame of `size` bytes with its record at the bottom, as GCC lays it out.
fn framed(kind: Kind, size: i32) -> Rule {
    let bottom = -i64::from(size);
    rule::new(kind, SP, size, Place::At(bottom), Place::At(bottom + 8))
}

fn unwind(rules: &[Rule], stack: &[u64], registers: &[(u8, u64)]) -> (Vec<u64>, End) {
    Process::new(Aarch64, rules, stack).unwind(registers, 0x100)
}

#[test]
fn only_the_interrupted_frame_returns_by_the_link_register() {
    assert_eq!(unwind(&[FRAMELESS], &[], &[(LR, 0x210)]), (vec![0x100, 0x20f], End::COMPLETE));
    let found = unwind(&[FRAMELESS, FRAMELESS], &[], &[(LR, 0x210)]);
    assert_eq!(found, (vec![0x100, 0x20f], End::truncated(Truncation::UnsupportedRule)));
}

#[test]
fn after_a_guess_the_frame_pointer_finds_the_caller_s_frame() {
    // The first frame has 32 bytes above its record.
    let stack = [STACK + 48, 0x210, 7, 7, 7, 7, 0, 0x310, 7, 7];
    let found = unwind(&[Rule::GUESS, framed(Kind::Offset, 32)], &stack, &[(FP, STACK)]);
    assert_eq!(found, (vec![0x100, 0x20f, 0x30f], End::COMPLETE));
}

#[test]
fn a_signal_frame_restores_the_link_register_of_a_leaf() {
    let mut stack = vec![0; 80];
    (stack[39 + 30], stack[39 + 31], stack[39 + 32]) = (0x410, STACK + 640, 0x300);
    let found = unwind(&[FRAMELESS, Rule::SIGNAL, FRAMELESS], &stack, &[(LR, 0x204)]);
    assert_eq!(found, (vec![0x100, 0x204, 0x300, 0x40f], End::COMPLETE));
}

#[test]
fn a_call_that_go_has_injected_restores_the_link_register_too() {
    let injected = rule::new(Kind::Injected, SP, 16, Place::Unchanged, Place::At(-16));
    let found = unwind(&[injected, FRAMELESS], &[0x200, 7, 0x310, 7], &[]);
    assert_eq!(found, (vec![0x100, 0x200, 0x30f], End::COMPLETE));
}

#[test]
fn a_new_thread_has_no_caller_and_its_parent_has() {
    let after = |result| unwind(&[AFTER_CLONE], &[], &[(LR, 0x210), (X0, result)]);
    assert_eq!(
        [after(0), after(9)],
        [vec![0x100], vec![0x100, 0x20f]].map(|it| (it, End::COMPLETE))
    );
}

#[test]
fn an_inferred_return_address_of_zero_is_the_end_only_below_a_program_s_arguments() {
    let end = |count, first| unwind(&[framed(Kind::Inferred, 16)], &[0, 0, count, first], &[]).1;
    assert_eq!(
        [end(2, STACK + 900), end(0, STACK + 900), end(2, 3)],
        [End::COMPLETE, NO_INFO, NO_INFO]
    );
}

#[test]
fn a_return_address_that_is_counted_from_a_guessed_stack_pointer_is_doubted() {
    let unframed = rule::new(Kind::Offset, SP, 16, Place::Unchanged, Place::At(-16));
    let found = unwind(&[Rule::GUESS, unframed], &[7, 0x210, 0, 0, 0x310, 7], &[(FP, STACK)]);
    assert_eq!(found, (vec![0x100, 0x20f], NO_INFO));
}
