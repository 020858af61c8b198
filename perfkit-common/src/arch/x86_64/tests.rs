use super::register::{BP, SP};
use crate::arch::Architecture::X86_64;
use crate::arch::tests::{Process, STACK};
use crate::reason::{End, Truncation};
use crate::unwind::state::NO_INFO;
use crate::unwind::{Kind, Rule, Saved};

fn process(rules: &[Rule], stack: &[u64]) -> Process {
    Process::new(X86_64, rules, stack)
}

fn offset(register: u8, offset: i32) -> Rule {
    Rule::new(Kind::Offset, register, offset, 0)
}

#[test]
fn a_saved_frame_pointer_serves_the_caller() {
    let rules = [offset(SP, 16).saving(Saved(-2), Saved::UNCHANGED), offset(BP, 16)];
    let stack = [STACK + 24, 0x210, 0, 0, 0x310];
    let found = Process::unwind(process(&rules, &stack), &[(BP, 1)], 0x100);
    assert_eq!(found, (vec![0x100, 0x20f, 0x30f], End::COMPLETE));
}

#[test]
fn a_call_that_ends_its_function_belongs_to_that_function() {
    let found = Process::unwind(process(&[offset(SP, 8)], &[0x300]), &[], 0x100);
    assert_eq!(found, (vec![0x100, 0x2ff], End::COMPLETE));
}

#[test]
fn a_plt_entry_is_one_word_deeper_after_its_push() {
    let plt = [Rule::new(Kind::Plt, SP, 8, 11)];
    assert_eq!(Process::unwind(process(&plt, &[0x210, 0x220]), &[], 0x116).0, [0x116, 0x20f]);
    assert_eq!(Process::unwind(process(&plt, &[0x210, 0x220]), &[], 0x11b).0, [0x11b, 0x21f]);
}

#[test]
fn a_signal_frame_restores_every_register() {
    let mut stack = vec![0; 32];
    stack[0] = 0x201;
    let context = 1 + 5;
    (stack[context + 2], stack[context + 15], stack[context + 16]) = (STACK + 248, STACK, 0x300);
    stack[30] = 0x410;
    let rules = [offset(SP, 8), Rule::SIGNAL, offset(10, 0)];
    let found = Process::unwind(process(&rules, &stack), &[], 0x100);
    assert_eq!(found, (vec![0x100, 0x201, 0x300, 0x40f], End::COMPLETE));
}

#[test]
fn realigned_and_variable_frames_are_followed() {
    let stack = [0, 0, STACK + 32, 0, 0x210];
    let indirect = Rule::new(Kind::Indirect, SP, 16, 1);
    let indexed = Rule::new(Kind::Indexed, 9, 8, 1);
    for rule in [indirect, indexed, Rule::new(Kind::Inferred, SP, 16, 1)] {
        assert_eq!(Process::unwind(process(&[rule], &stack), &[(9, 1)], 0x100).0, [0x100, 0x20f]);
    }
}

#[test]
fn a_guessed_return_address_must_follow_a_call() {
    let rules = [Rule::GUESS, offset(SP, 8)];
    let stack = [0, 0x210, 0x310];
    assert_eq!(Process::unwind(process(&rules, &stack), &[(BP, STACK)], 0x100).1, End::COMPLETE);
    let no_call = Process { code: 0x9090_9090_9090_9090, ..process(&rules, &stack) };
    assert_eq!(Process::unwind(no_call, &[(BP, STACK)], 0x100), (vec![0x100], NO_INFO));
}

#[test]
fn an_inferred_return_address_must_follow_a_call() {
    let rules = [Rule::new(Kind::Inferred, SP, 16, 0), offset(SP, 8)];
    let stack = [0, 0x210, 0x310];
    assert_eq!(Process::unwind(process(&rules, &stack), &[], 0x100).1, End::COMPLETE);
    let no_call = Process { code: 0x9090_9090_9090_9090, ..process(&rules, &stack) };
    assert_eq!(Process::unwind(no_call, &[], 0x100), (vec![0x100], NO_INFO));
    assert_eq!(
        Process::unwind(process(&rules, &[0, 0xdead_0000]), &[], 0x100),
        (vec![0x100], NO_INFO)
    );
}

#[test]
fn an_unused_frame_pointer_of_zero_is_not_the_end() {
    assert_eq!(Process::unwind(process(&[Rule::GUESS], &[]), &[], 0x100), (vec![0x100], NO_INFO));
}

#[test]
fn a_wild_return_address_is_no_frame() {
    let found = Process::unwind(process(&[offset(SP, 8)], &[0xdead_0000]), &[], 0x100);
    assert_eq!(found, (vec![0x100], End::truncated(Truncation::BadReturnAddress)));
}

#[test]
fn a_return_address_that_no_call_left_starts_a_coroutine() {
    for rule in [Rule::GUESS, offset(SP, 8)] {
        let fiber = || process(&[offset(SP, 16), rule], &[0, 0x210, 0xa5a5]);
        let planted = Process { code: 0x9090_9090_9090_9090, ..fiber() };
        assert_eq!(Process::unwind(planted, &[], 0x100), (vec![0x100, 0x210], End::COMPLETE));
        assert_ne!(Process::unwind(fiber(), &[], 0x100).1, End::COMPLETE);
    }
    assert_eq!(Process::unwind(process(&[offset(SP, 16)], &[0, 0]), &[], 0x100).1, End::COMPLETE);
    let unaligned = process(&[offset(SP, 8)], &[0]);
    assert_eq!(
        Process::unwind(unaligned, &[], 0x100).1,
        End::truncated(Truncation::BadReturnAddress)
    );
}
