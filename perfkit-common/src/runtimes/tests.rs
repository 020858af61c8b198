//! An interpreter's frames among native ones, and runtimes in memory that holds nonsense.

use bytemuck::Zeroable;

use super::*;
use crate::arch::Architecture::X86_64;
use crate::arch::x86_64::register::SP;
use crate::frame::{CodeId, Frame, mix};
use crate::unwind::{Kind, Rule, UnwindSource};

const STACK: u64 = 0x7000_0000;

/// Native frames of 16 bytes, at the addresses 1 to 4, in memory that a function makes up.
struct Fake<F> {
    memory: F,
    reads: u64,
    frames: Vec<Frame>,
}

impl<F> UnwindSource for Fake<F> {
    fn code(&mut self, address: u64) -> Result<(Frame, Rule), End> {
        let rule = if address >= 4 { Rule::OUTERMOST } else { Rule::new(Kind::Offset, SP, 16, 0) };
        Ok((Frame::address(address), rule))
    }

    fn word(&mut self, address: u64) -> Option<u64> {
        address.checked_sub(STACK).map(|depth| depth / 16 + 3)
    }

    fn code_before(&mut self, _: u64) -> Option<u64> {
        None
    }

    fn address_mask(&self) -> u64 {
        u64::MAX
    }
}

impl<F: FnMut(u64) -> u64> Memory for Fake<F> {
    fn peek(&mut self, address: u64) -> u64 {
        self.reads += 1;
        (self.memory)(address)
    }
}

impl<F: FnMut(u64) -> u64> Thread for Fake<F> {
    fn repeat(limit: u32, body: impl FnMut(u32) -> bool) {
        (0..limit).all(body);
    }

    fn is_as_sampled(&self) -> bool {
        true
    }

    fn is_new(&mut self, _: &CodeRef) -> bool {
        true
    }

    fn announce(&mut self, _: CodeRef) {}

    fn is_shared_code(&mut self, address: u64) -> bool {
        address == 2
    }

    fn push(&mut self, frame: Frame) -> bool {
        self.frames.push(frame);
        self.frames.len() < MAX_USER_FRAMES
    }
}

fn unwind<F: FnMut(u64) -> u64>(
    layouts: &Layouts,
    interpreted: &mut InterpreterFrames,
    memory: F,
) -> (Fake<F>, End) {
    let mut fake = Fake { memory, reads: 0, frames: Vec::new() };
    let mut walk = UnwindState::zeroed();
    walk.registers[SP as usize] = STACK;
    walk.start(X86_64, 1);
    let workspace = &mut Workspace::zeroed();
    let sampled = Sampled { thread_pointer: 64, main_sp: 0 };
    layouts.list(workspace, sampled, &walk, interpreted, &mut fake, drop);
    let end = (0..2 * MAX_USER_FRAMES)
        .find_map(|_| advance(X86_64, &mut walk, Some(layouts), workspace, interpreted, &mut fake));
    let end = conclude(end.unwrap_or(End::truncated(Truncation::TooDeep)), interpreted, &mut fake);
    (fake, end)
}

#[test]
fn guests_come_before_the_native_frame_that_holds_their_anchor() {
    let interpreter_frame = |offset| Frame::code(CodeId::of(!0), offset);
    let mut interpreted = InterpreterFrames::zeroed();
    interpreted.clear();
    [interpreter_frame(1), interpreter_frame(2)]
        .into_iter()
        .for_each(|frame| interpreted.add(frame));
    interpreted.anchor(STACK + 16);
    interpreted.add(interpreter_frame(3));
    interpreted.anchor(STACK + 40);
    let (fake, end) = unwind(&Layouts::zeroed(), &mut interpreted, |_| 0);
    let [a, b, c, d] = [1, 2, 3, 4].map(Frame::address);
    assert_eq!(
        (fake.frames, end),
        (
            [a, interpreter_frame(1), interpreter_frame(2), b, interpreter_frame(3), c, d].into(),
            End::COMPLETE
        )
    );
}

#[test]
fn memory_full_of_loops_and_wild_pointers_costs_a_bounded_number_of_reads() {
    for seed in 0..200 {
        let mut layouts = Layouts::zeroed();
        for (index, word) in
            (0..).zip(bytemuck::cast_slice_mut::<_, u32>(core::slice::from_mut(&mut layouts)))
        {
            *word = (mix(seed, index) >> 56) as u32;
        }
        layouts.hotspot.start = 0;
        layouts.hotspot.heaps[0].start = 0;
        layouts.chosen = 2 << (seed / 4 % (STAGES.len() as u64 - 1));
        layouts.stepping = layouts.chosen;
        let mut interpreted = InterpreterFrames::zeroed();
        interpreted.clear();
        let memory = |address| {
            [64, address, mix(seed, address), mix(seed, address) >> 58][seed as usize % 4]
        };
        let (fake, _) = unwind(&layouts, &mut interpreted, memory);
        assert!(fake.reads < 1 << 20, "{seed}: {} reads", fake.reads);
    }
}

#[test]
fn a_main_thread_with_an_old_thread_pointer_has_the_frames_that_are_on_its_stack() {
    let mut layouts = Layouts::zeroed();
    let at = &mut layouts.python;
    (at.interpreters, at.interpreter_threads, at.thread_id, at.thread_frame) = (0x100, 8, 8, 16);
    (at.frame_code, at.frame_entry, at.entry_from) = (8, 16, 1);
    // An interpreter, its one thread, a frame with its code and name, and the entry frame.
    let words = [
        (0x100, 0x200),
        (0x208, 0x300),
        (0x308, 0xa000),
        (0x310, 0x400),
        (0x400, STACK + 8),
        (0x408, 0x500),
        (0x500, 0x600),
        (0x600, 4),
        (STACK + 24, 1),
    ];
    let listed = |thread_pointer, main_sp| {
        let memory = |address| words.iter().find(|it| it.0 == address).map_or(0, |it| it.1);
        let mut fake = Fake { memory, reads: 0, frames: Vec::new() };
        let (mut interpreted, sampled) =
            (InterpreterFrames::zeroed(), Sampled { thread_pointer, main_sp });
        python::list(&layouts, &mut Zeroable::zeroed(), sampled, &mut interpreted, &mut fake);
        interpreted.matter()
    };
    assert!(listed(0xa000, 0) && listed(0, STACK) && listed(0xf000, STACK));
    assert!(!listed(0xf000, 0) && !listed(0xf000, 2 * STACK));
}

#[test]
fn frames_are_listed_before_any_stage_unwinds_and_by_only_one() {
    let mut layouts = Layouts::zeroed();
    (layouts.python.interpreters, layouts.hotspot.len) = (1, 1);
    layouts.choose_stages();
    // Stages run from the lowest bit up.
    assert!(layouts.chosen & (layouts.stepping - 1) != 0 && !layouts.leaves_one_out());
    layouts.php.evaluator.hot.len = 1;
    layouts.choose_stages();
    assert!(layouts.chosen.count_ones() == 2 && layouts.leaves_one_out());
}

#[test]
fn a_ruby_thread_is_not_taken_for_its_context() {
    const THREAD: u64 = 0x5500_0000_0000;
    const CONTEXT: u64 = THREAD + 0x1000;
    let mut layouts = Layouts::zeroed();
    let at = &mut layouts.ruby.offsets;
    (at.context_stack_words, at.context_frame, at.frame_bytes) = (8, 16, 56);
    (at.context_thread, at.thread_context) = (48, 48);
    let local = |words| crate::arch::NATIVE.thread_local(0xa000, words);
    // The thread's links and its object happen to look like a stack. The context has only its last frame.
    let words = [
        (local(2), THREAD),
        (THREAD + 8, THREAD),
        (THREAD + 16, THREAD * 8 - 112),
        (THREAD + 48, CONTEXT),
        (local(3), CONTEXT),
        (CONTEXT, STACK),
        (CONTEXT + 8, 7),
        (CONTEXT + 16, STACK),
        (CONTEXT + 48, THREAD),
    ];
    let memory = |address| words.iter().find(|it| it.0 == address).map_or(0, |it| it.1);
    let mut fake = Fake { memory, reads: 0, frames: Vec::new() };
    let (mut interpreted, walk) = (InterpreterFrames::zeroed(), UnwindState::zeroed());
    interpreted.clear();
    let (cursor, sampled) =
        (&mut Zeroable::zeroed(), Sampled { thread_pointer: 0xa000, main_sp: 0 });
    assert!(ruby::Layout::list(&layouts, cursor, sampled, &walk, &mut interpreted, &mut fake));
    assert_eq!(interpreted.end, End::COMPLETE);
}
