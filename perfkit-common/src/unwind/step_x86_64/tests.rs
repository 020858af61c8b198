use super::*;
use crate::frame::{FileId, FrameLocation};

const CALL: u64 = 0xe8 << 24;
const STACK: u64 = 0x7000;

/// Function `n` spans the 0x100 bytes from `0x100 * (n + 1)`.
struct Process {
    rules: Vec<Rule>,
    stack: Vec<u64>,
    code: u64,
}

impl UnwindSource for Process {
    fn code(&mut self, address: u64) -> Result<(Frame, Rule), End> {
        let rule = self.rules.get((address as usize / 0x100).wrapping_sub(1));
        let rule = rule.ok_or(End::truncated(Truncation::BadReturnAddress))?;
        Ok((Frame::file(FileId(1), address), *rule))
    }

    fn word(&mut self, address: u64) -> Option<u64> {
        self.stack.get(address.checked_sub(STACK)? as usize / 8).copied()
    }

    fn code_before(&mut self, _: u64) -> Option<u64> {
        Some(self.code)
    }
}

fn unwind(mut process: Process, registers: &[(u8, u64)], ip: u64) -> (Vec<u64>, End) {
    let mut walk = UnwindState::zeroed();
    walk.registers[usize::from(SP)] = STACK;
    for &(number, value) in registers {
        walk.registers[usize::from(number)] = value;
    }
    walk.start(ip);
    let offset = |frame: Frame| match frame.location() {
        FrameLocation::File { offset, .. } => offset,
        other => panic!("{other:?}"),
    };
    let mut frames = Vec::new();
    while frames.len() < 100 {
        match walk.step(&mut process) {
            Step::Frame(frame) => frames.push(offset(frame)),
            Step::Last(frame, end) => return ([frames, vec![offset(frame)]].concat(), end),
            Step::Stop(end) => return (frames, end),
        }
    }
    (frames, End::truncated(Truncation::TooDeep))
}

fn process(rules: &[Rule], stack: &[u64]) -> Process {
    Process { rules: [rules, &[Rule::OUTERMOST]].concat(), stack: stack.to_vec(), code: CALL }
}

fn offset(register: u8, offset: i32) -> Rule {
    Rule::new(Kind::Offset, register, offset, 0)
}

#[test]
fn a_saved_frame_pointer_serves_the_caller() {
    let rules = [offset(SP, 16).saving(Saved(-2), Saved::UNCHANGED), offset(BP, 16)];
    let stack = [STACK + 24, 0x210, 0, 0, 0x310];
    let found = unwind(process(&rules, &stack), &[(BP, 1)], 0x100);
    assert_eq!(found, (vec![0x100, 0x20f, 0x30f], End::COMPLETE));
}

#[test]
fn a_call_that_ends_its_function_belongs_to_that_function() {
    let found = unwind(process(&[offset(SP, 8)], &[0x300]), &[], 0x100);
    assert_eq!(found, (vec![0x100, 0x2ff], End::COMPLETE));
}

#[test]
fn a_plt_entry_is_one_word_deeper_after_its_push() {
    let plt = [Rule::new(Kind::Plt, SP, 8, 11)];
    assert_eq!(unwind(process(&plt, &[0x210, 0x220]), &[], 0x116).0, [0x116, 0x20f]);
    assert_eq!(unwind(process(&plt, &[0x210, 0x220]), &[], 0x11b).0, [0x11b, 0x21f]);
}

#[test]
fn a_signal_frame_restores_every_register() {
    let mut stack = vec![0; 32];
    stack[0] = 0x201;
    let context = 1 + 5;
    (stack[context + 2], stack[context + 15], stack[context + 16]) = (STACK + 248, STACK, 0x300);
    stack[30] = 0x410;
    let rules = [offset(SP, 8), Rule::SIGNAL, offset(10, 0)];
    let found = unwind(process(&rules, &stack), &[], 0x100);
    assert_eq!(found, (vec![0x100, 0x201, 0x300, 0x40f], End::COMPLETE));
}

#[test]
fn realigned_and_variable_frames_are_followed() {
    let stack = [0, 0, STACK + 32, 0, 0x210];
    let indirect = Rule::new(Kind::Indirect, SP, 16, 1);
    let indexed = Rule::new(Kind::Indexed, 9, 8, 1);
    for rule in [indirect, indexed, Rule::new(Kind::Inferred, SP, 16, 1)] {
        assert_eq!(unwind(process(&[rule], &stack), &[(9, 1)], 0x100).0, [0x100, 0x20f]);
    }
}

#[test]
fn a_guessed_return_address_must_follow_a_call() {
    let rules = [Rule::GUESS, offset(SP, 8)];
    let stack = [0, 0x210, 0x310];
    assert_eq!(unwind(process(&rules, &stack), &[(BP, STACK)], 0x100).1, End::COMPLETE);
    let no_call = Process { code: 0x9090_9090_9090_9090, ..process(&rules, &stack) };
    assert_eq!(unwind(no_call, &[(BP, STACK)], 0x100), (vec![0x100], NO_INFO));
}

#[test]
fn an_inferred_return_address_must_follow_a_call() {
    let rules = [Rule::new(Kind::Inferred, SP, 16, 0), offset(SP, 8)];
    let stack = [0, 0x210, 0x310];
    assert_eq!(unwind(process(&rules, &stack), &[], 0x100).1, End::COMPLETE);
    let no_call = Process { code: 0x9090_9090_9090_9090, ..process(&rules, &stack) };
    assert_eq!(unwind(no_call, &[], 0x100), (vec![0x100], NO_INFO));
    assert_eq!(unwind(process(&rules, &[0, 0xdead_0000]), &[], 0x100), (vec![0x100], NO_INFO));
}

#[test]
fn an_unused_frame_pointer_of_zero_is_not_the_end() {
    assert_eq!(unwind(process(&[Rule::GUESS], &[]), &[], 0x100), (vec![0x100], NO_INFO));
}

#[test]
fn a_wild_return_address_is_no_frame() {
    let found = unwind(process(&[offset(SP, 8)], &[0xdead_0000]), &[], 0x100);
    assert_eq!(found, (vec![0x100], End::truncated(Truncation::BadReturnAddress)));
}

#[test]
fn a_return_address_that_no_call_left_starts_a_coroutine() {
    for rule in [Rule::GUESS, offset(SP, 8)] {
        let fiber = || process(&[offset(SP, 16), rule], &[0, 0x210, 0xa5a5]);
        let planted = Process { code: 0x9090_9090_9090_9090, ..fiber() };
        assert_eq!(unwind(planted, &[], 0x100), (vec![0x100, 0x210], End::COMPLETE));
        assert_ne!(unwind(fiber(), &[], 0x100).1, End::COMPLETE);
    }
    assert_eq!(unwind(process(&[offset(SP, 16)], &[0, 0]), &[], 0x100).1, End::COMPLETE);
    let unaligned = process(&[offset(SP, 8)], &[0]);
    assert_eq!(unwind(unaligned, &[], 0x100).1, End::truncated(Truncation::BadReturnAddress));
}

#[test]
fn random_rules_and_stacks_give_only_frames_in_code() {
    let mut seed = 1;
    let mut random = || {
        seed = crate::frame::mix(seed, 0x1234_5678);
        seed
    };
    for _ in 0..20_000 {
        let rules: Vec<_> = (0..4).map(|_| Rule(random() & (random() | 0x3f_ffff_ffff))).collect();
        let words = [0x180, 0x280, STACK + 16, 0, u64::MAX];
        let stack: Vec<_> = (0..40).map(|_| words[random() as usize % words.len()]).collect();
        let (frames, _) = unwind(process(&rules, &stack), &[(BP, STACK), (BX, random())], 0x100);
        assert!(frames.iter().all(|frame| (0x100..0x600).contains(frame)));
    }
}
