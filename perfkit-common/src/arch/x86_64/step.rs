//! How a frame is left on x86-64. The return address is at `CFA - 8`, and `bp` and `bx` are followed.

use super::register::{AX, BP, BX, SP};
use crate::reason::{End, Truncation};
use crate::unwind::state::{Lazy, NO_INFO, UNREADABLE, UNSUPPORTED};
use crate::unwind::{Kind, Rule, Saved, UnwindSource, UnwindState};

/// Just after `clone`: the parent has pushed nothing, and the child, whose `ax` is 0, has no caller.
pub const AFTER_CLONE: Rule = Rule::new(Kind::Outermost, AX, 8, 1);
/// The rule at a function's `ret`. No function that keeps the stack aligned has it at a call.
pub const AT_RETURN: Rule = Rule::new(Kind::Offset, SP, 8, 0);

/// The offset of the general registers in `ucontext_t`.
const CONTEXT_REGISTERS: u64 = 40;
/// For each DWARF register, in four bits, its place among those registers.
const CONTEXT_ORDER: u64 = 0x7654_3210_fa89_becd;
const CONTEXT_IP: u64 = CONTEXT_REGISTERS + 16 * 8;

#[inline(always)]
pub fn leave(
    walk: &mut UnwindState,
    rule: Rule,
    source: &mut impl UnwindSource,
) -> Result<(), End> {
    let kind = rule.kind();
    let offset = rule.offset();
    let mut base = walk.sp;
    let cfa = match kind {
        Kind::Offset if rule.register() == SP => walk.sp.wrapping_add_signed(offset),
        Kind::Outermost if rule == AFTER_CLONE && register(walk, AX, source)? != 0 => {
            walk.sp.wrapping_add_signed(offset)
        }
        Kind::Injected => walk.sp.wrapping_add_signed(offset),
        Kind::Goroutine => on_goroutine(walk, offset, source)?,
        Kind::Outermost => return Err(End::COMPLETE),
        Kind::Unsupported => return Err(UNSUPPORTED),
        Kind::Signal => {
            let at = |register| in_context(walk.sp, register);
            return walk
                .leave_signal([walk.sp.wrapping_add(CONTEXT_IP), at(SP), at(BP), at(BX)], source);
        }
        Kind::Guess | Kind::FramePointer => {
            let record = register(walk, BP, source).map_err(|_| NO_INFO)?;
            return walk.leave_by_record(record, kind, source);
        }
        Kind::Plt => {
            let pushed = if walk.ip % 16 >= rule.extra() { 8 } else { 0 };
            walk.sp.wrapping_add_signed(offset + pushed)
        }
        Kind::Offset | Kind::Inferred | Kind::Indirect | Kind::Indexed | Kind::ReturnInRegister => {
            base = register(walk, rule.register(), source)?;
            let address = match kind {
                Kind::Indexed => walk.sp.wrapping_add(base.wrapping_mul(8)),
                Kind::ReturnInRegister => walk.sp,
                _ => base,
            }
            .wrapping_add_signed(offset);
            if matches!(kind, Kind::Indirect | Kind::Indexed) || rule.extra() != 0 {
                source.word(address).ok_or(UNREADABLE)?.wrapping_add(rule.extra() * 8)
            } else {
                address
            }
        }
    };
    let ip = match kind {
        Kind::ReturnInRegister => base,
        _ => source.word(cfa.wrapping_sub(8)).ok_or(UNREADABLE)?,
    };
    // The stack pointer may fall, where a runtime has switched stacks.
    if cfa == walk.sp && ip == walk.ip {
        return Err(End::truncated(Truncation::DidNotAdvance));
    }
    follow(&mut walk.frame_pointer, rule.frame_pointer(), cfa, base);
    follow(&mut walk.other, rule.other(), cfa, base);
    walk.arrive(ip, cfa, kind);
    if kind == Kind::Injected {
        walk.calls = 0;
    }
    Ok(())
}

/// A call back into Go may have moved the goroutine's stack, and left `bp` pointing at the old
/// one. So `bp` serves only where the goroutine cannot be read, as in a copy of the stack.
#[inline(always)]
fn on_goroutine(
    walk: &UnwindState,
    offset: i64,
    source: &mut impl UnwindSource,
) -> Result<u64, End> {
    let depth = source.word(walk.sp).ok_or(UNREADABLE)?;
    let goroutine = source.word(walk.sp.wrapping_add(8)).ok_or(UNREADABLE)?;
    match source.word(goroutine.wrapping_add(8)) {
        Some(top) => Ok(top.wrapping_sub(depth).wrapping_add_signed(offset)),
        None => Ok(register(walk, BP, source)?.wrapping_add(16)),
    }
}

#[inline(always)]
fn follow(register: &mut Lazy, saved: Saved, cfa: u64, base: u64) {
    *register = match saved {
        Saved::UNCHANGED => return,
        Saved::UNKNOWN => Lazy::UNKNOWN,
        Saved::AT_BASE => Lazy::at(base),
        Saved(slot) => Lazy::at(cfa.wrapping_add_signed(i64::from(slot) * 8)),
    }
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
        BP => walk.frame_pointer,
        BX => walk.other,
        // Only hand-written code keeps its frame in another register, and it does so only
        // across calls to its own leaf routines, which leave that register alone.
        _ if walk.calls > 1 => return Err(UNSUPPORTED),
        _ if walk.context == 0 => return Ok(walk.registers[usize::from(number & 15)]),
        _ => Lazy::at(in_context(walk.context, number)),
    };
    lazy.read(|slot| word(slot).or_else(|| popped(walk, number, slot)))
}

/// Unwind information goes on naming a register's slot after the epilogue has popped it, and
/// perf's copy of a stack has nothing below the stack pointer.
#[inline(always)]
fn popped(walk: &UnwindState, number: u8, slot: u64) -> Option<u64> {
    let is_popped =
        walk.context == 0 && (1..=16 * 8).contains(&walk.registers[SP as usize].wrapping_sub(slot));
    (cfg!(not(target_arch = "bpf")) && is_popped).then(|| walk.registers[usize::from(number & 15)])
}

#[inline(always)]
fn in_context(context: u64, register: u8) -> u64 {
    let place = CONTEXT_ORDER >> ((register & 15) * 4) & 15;
    context.wrapping_add(CONTEXT_REGISTERS + place * 8)
}

/// Whether these eight bytes can end in a call: `E8 rel32`, or `FF /2` in 2, 3, 4, 6 or 7 bytes.
#[inline(always)]
pub fn ends_in_call(code: u64) -> bool {
    let indirect = |length: u32| code >> (64 - 8 * length) & 0x38ff == 0x10ff;
    code >> 24 & 0xff == 0xe8
        || indirect(2)
        || indirect(3)
        || indirect(4)
        || indirect(6)
        || indirect(7)
}
