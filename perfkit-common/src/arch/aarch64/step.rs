//! How a frame is left on arm64. The frame pointer and the link register are followed.

use core::hint::black_box;

use super::register::{FP, LR, SP, X0};
use super::rule::{self, AFTER_CLONE, Place};
use crate::reason::{End, Truncation};
use crate::unwind::state::{Lazy, MAX_GUESSED_FRAME, NO_INFO, UNREADABLE, UNSUPPORTED};
use crate::unwind::{Kind, Rule, UnwindSource, UnwindState};

/// The offset of `x0` in `rt_sigframe` (`arch/arm64/kernel/signal.c`). The program counter follows `sp`.
const CONTEXT_REGISTERS: u64 = 312;
const PC: u8 = 32;
/// What Go's signal handler pushes when it fakes a call: the link register, and padding.
const INJECTED_BYTES: u64 = 16;
/// The most that a frame is taken to have above its record.
const MAX_ABOVE_RECORD: u64 = 64 << 10;
/// More arguments than a program can be started with.
const MAX_ARGUMENTS: u64 = 1 << 20;

#[inline(always)]
pub fn leave(
    walk: &mut UnwindState,
    rule: Rule,
    source: &mut impl UnwindSource,
) -> Result<(), End> {
    let (kind, number) = (rule.kind(), rule::register(rule));
    let base = match kind {
        Kind::Offset | Kind::Inferred if number != SP => register(walk, number, source)?,
        Kind::Offset | Kind::Inferred => stack_pointer(walk, rule, source),
        Kind::Injected | Kind::ReturnInRegister => walk.sp,
        Kind::Outermost if rule == AFTER_CLONE && register(walk, X0, source)? != 0 => walk.sp,
        Kind::Outermost => return Err(End::COMPLETE),
        Kind::Goroutine => on_goroutine(walk.sp, source).ok_or(UNREADABLE)?,
        Kind::Signal => {
            let at = |register| in_context(walk.sp, register);
            return walk.leave_signal([at(PC), at(SP), at(FP), at(LR)], source);
        }
        Kind::Guess | Kind::FramePointer => {
            let record = register(walk, FP, source).map_err(|_| NO_INFO)?;
            walk.leave_by_record(record, kind, source)?;
            walk.ip &= source.address_mask();
            return Ok(());
        }
        Kind::Indirect | Kind::Indexed | Kind::Plt | Kind::Unsupported => return Err(UNSUPPORTED),
    };
    let cfa = base.wrapping_add_signed(rule.offset());
    rule::link(rule).follow(&mut walk.other, cfa);
    let holder = if kind == Kind::ReturnInRegister { number } else { LR };
    let ip = register(walk, holder, source)? & source.address_mask();
    // The stack pointer may fall, where a runtime has switched stacks.
    if cfa == walk.sp && ip == walk.ip && !walk.is_interrupted() {
        return Err(End::truncated(Truncation::DidNotAdvance));
    }
    // musl's entry jumps to C code with a link register of 0.
    if ip == 0 && has_arguments(cfa, source) {
        return Err(End::COMPLETE);
    }
    rule::frame_pointer(rule).follow(&mut walk.frame_pointer, cfa);
    walk.other = Lazy::UNKNOWN;
    let is_doubted = kind == Kind::Offset && number == SP && came_by_record(walk);
    walk.arrive(ip, cfa, if is_doubted { Kind::Inferred } else { kind });
    if kind == Kind::Injected {
        (walk.other, walk.sp, walk.calls) = (Lazy::at(cfa), cfa.wrapping_add(INJECTED_BYTES), 0);
    }
    Ok(())
}

/// Whether the stack is as the kernel leaves it for a new program: a count, and pointers to texts above.
#[inline(always)]
fn has_arguments(sp: u64, source: &mut impl UnwindSource) -> bool {
    source.word(sp).is_some_and(|count| (1..MAX_ARGUMENTS).contains(&count))
        && source
            .word(sp.wrapping_add(8))
            .is_some_and(|first| first.wrapping_sub(sp) < MAX_GUESSED_FRAME)
}

#[inline(always)]
fn came_by_record(walk: &UnwindState) -> bool {
    walk.came_by(Kind::Guess) || walk.came_by(Kind::FramePointer)
}

/// A frame record may lie anywhere in its frame, so following one gives only a lower bound of the
/// stack pointer. If this frame has a record too, the frame pointer tells the rest.
#[inline(always)]
fn stack_pointer(walk: &UnwindState, rule: Rule, source: &mut impl UnwindSource) -> u64 {
    if came_by_record(walk)
        && let Place::At(record) = rule::frame_pointer(rule)
        && rule::link(rule) == Place::At(record + 8)
        && let Ok(address) = register(walk, FP, source)
    {
        let sp = address.wrapping_sub((record + rule.offset()) as u64);
        if sp.wrapping_sub(walk.sp) <= MAX_ABOVE_RECORD {
            return sp;
        }
    }
    walk.sp
}

/// The goroutine's stack pointer, from the goroutine and the depth that `asmcgocall` has noted.
#[inline(always)]
fn on_goroutine(sp: u64, source: &mut impl UnwindSource) -> Option<u64> {
    let (goroutine, depth) = (source.word(sp)?, source.word(sp.wrapping_add(8))?);
    Some(source.word(goroutine.wrapping_add(8))?.wrapping_sub(depth))
}

#[inline(always)]
fn register(walk: &UnwindState, number: u8, source: &mut impl UnwindSource) -> Result<u64, End> {
    read_register(walk, number, |address| source.word(address))
}

#[inline(always)]
pub fn read_register(
    walk: &UnwindState,
    number: u8,
    word: impl FnOnce(u64) -> Option<u64>,
) -> Result<u64, End> {
    let lazy = match number {
        SP => return Ok(walk.sp),
        FP => walk.frame_pointer,
        LR => walk.other,
        // Only hand-written code needs another register, and only across calls to its own leaves.
        _ if walk.calls > 1 => return Err(UNSUPPORTED),
        // The verifier has to see the mask, which the compiler knows to be needless.
        _ if walk.context == 0 => return Ok(walk.registers[black_box(usize::from(number)) & 31]),
        _ => Lazy::at(in_context(walk.context, number)),
    };
    lazy.read(word)
}

#[inline(always)]
fn in_context(context: u64, register: u8) -> u64 {
    context.wrapping_add(CONTEXT_REGISTERS + u64::from(register) * 8)
}
