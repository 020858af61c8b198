//! The step from a frame to its caller on x86-64.

use bytemuck::{Pod, Zeroable};

use super::register::{AX, BP, BX, SP};
use super::{Kind, Rule, Saved, UnwindSource};
use crate::frame::Frame;
use crate::reason::{End, Truncation};

/// The offset of the general registers in `ucontext_t`.
const CONTEXT_REGISTERS: u64 = 40;
/// For each DWARF register, in four bits, its place among those registers.
const CONTEXT_ORDER: u64 = 0x7654_3210_fa89_becd;
const CONTEXT_IP: u64 = CONTEXT_REGISTERS + 16 * 8;
/// A frame pointer further than this above the stack pointer is taken for some other value.
const MAX_GUESSED_FRAME: u64 = 8 << 20;

/// What coroutine libraries write for the return address of a function that must never return.
const NO_RETURN: [u64; 2] = [0, 0xdead_dead_dead_dead];
/// The rule at a function's `ret`. No function that keeps the stack aligned has it at a call.
const AT_RETURN: Rule = Rule::new(Kind::Offset, SP, 8, 0);

const UNREADABLE: End = End::truncated(Truncation::StackUnreadable);
const UNSUPPORTED: End = End::truncated(Truncation::UnsupportedRule);
const NO_INFO: End = End::truncated(Truncation::NoUnwindInfo);

/// A callee-saved register. Few frames need one, so it is read from the stack only on demand.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Lazy {
    word: u64,
    holds: u64,
}

impl Lazy {
    const VALUE: u64 = 0;
    const ADDRESS: u64 = 1;
    const NOTHING: u64 = 2;

    #[inline(always)]
    fn follow(&mut self, saved: Saved, cfa: u64, base: u64) {
        *self = match saved {
            Saved::UNCHANGED => return,
            Saved::UNKNOWN => Self { word: 0, holds: Self::NOTHING },
            Saved::AT_BASE => Self { word: base, holds: Self::ADDRESS },
            Saved(slot) => {
                Self { word: cfa.wrapping_add_signed(i64::from(slot) * 8), holds: Self::ADDRESS }
            }
        }
    }
}

/// The state of an unwind between two steps.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct UnwindState {
    /// The registers at the sample, by DWARF number.
    pub registers: [u64; 16],
    pub ip: u64,
    pub sp: u64,
    bp: Lazy,
    bx: Lazy,
    /// The address of the last signal's `ucontext_t`, which replaces `registers`, or 0.
    context: u64,
    /// Steps since the sample or that signal. At 0, `ip` is no return address.
    calls: u32,
    /// The [`Kind`] of the last rule.
    last: u32,
}

/// What a step found.
pub enum Step {
    /// A frame that has a caller.
    Frame(Frame),
    /// The last frame.
    Last(Frame, End),
    /// No frame. The walk is unchanged, so that the agent can go on with it.
    Stop(End),
}

impl UnwindState {
    /// Starts at `ip`, once `registers` is filled.
    #[inline(always)]
    pub fn start(&mut self, ip: u64) {
        self.ip = ip;
        self.sp = self.registers[SP as usize];
        self.bp = Lazy { word: self.registers[BP as usize], holds: Lazy::VALUE };
        self.bx = Lazy { word: self.registers[BX as usize], holds: Lazy::VALUE };
        self.context = 0;
        self.calls = 0;
        self.last = Kind::Offset as u32;
    }

    /// The address that the next step looks up. A call can be the last instruction of its function,
    /// so a caller is looked up inside the call and not at its return address.
    #[inline(always)]
    pub fn address(&self) -> u64 {
        if self.calls == 0 { self.ip } else { self.ip.wrapping_sub(1) }
    }

    /// Whether the current frame was stopped at any instruction, rather than at a call.
    #[inline(always)]
    pub(crate) fn is_interrupted(&self) -> bool {
        self.calls == 0
    }

    /// Moves to a caller that a runtime has found. `bp` is where its frame pointer is, unless it is 0.
    #[inline(always)]
    pub(crate) fn return_to(&mut self, ip: u64, sp: u64, bp: u64) {
        if bp != 0 {
            self.bp = Lazy { word: bp, holds: Lazy::ADDRESS };
        }
        self.bx.holds = Lazy::NOTHING;
        self.arrive(ip, sp, Kind::Guess);
    }

    /// Names the current frame and moves to its caller.
    #[inline(always)]
    pub fn step(&mut self, source: &mut impl UnwindSource) -> Step {
        let (mut frame, rule) = match source.code(self.address()) {
            Ok(found) => found,
            Err(End::DEFERRED) => return Step::Stop(End::DEFERRED),
            Err(_) if self.is_doubted() || self.last == Kind::FramePointer as u32 => {
                return Step::Stop(NO_INFO);
            }
            Err(_) if self.is_surely_returned_to() && NO_RETURN.contains(&self.ip) => {
                return Step::Stop(End::COMPLETE);
            }
            Err(end) => return Step::Stop(end),
        };
        // Nothing called a trampoline: it is returned to at its first byte.
        let trampoline = Frame(frame.0.wrapping_add(self.ip.wrapping_sub(self.address())));
        if rule == Rule::SIGNAL {
            frame = trampoline;
        } else if frame.in_file()
            && self.needs_call(rule)
            && source.code_before(self.ip).is_some_and(|code| !ends_in_call(code))
        {
            // A true return address that follows no call was put there to start a coroutine.
            return if self.is_doubted() {
                Step::Stop(NO_INFO)
            } else {
                Step::Last(trampoline, End::COMPLETE)
            };
        }
        match self.leave(rule, source) {
            Ok(()) => Step::Frame(frame),
            Err(end) => Step::Last(frame, end),
        }
    }

    /// Whether the last step had no unwind information to go by.
    #[inline(always)]
    fn is_doubted(&self) -> bool {
        self.last == Kind::Guess as u32 || self.last == Kind::Inferred as u32
    }

    /// Whether `ip` was found by unwind information, where the psABI has a return address.
    #[inline(always)]
    fn is_surely_returned_to(&self) -> bool {
        let is_described = self.last == Kind::Offset as u32 || self.last == Kind::Indirect as u32;
        self.calls != 0 && is_described && self.sp.is_multiple_of(16)
    }

    /// Whether to check that `ip` follows a call. That reads the code, so it is done only where the
    /// last rule or the next gives cause.
    #[inline(always)]
    fn needs_call(&self, rule: Rule) -> bool {
        if self.is_doubted() {
            return rule != Rule::OUTERMOST;
        }
        let is_odd = rule == AT_RETURN || matches!(rule.kind(), Kind::Guess | Kind::Inferred);
        is_odd && self.is_surely_returned_to()
    }

    #[inline(always)]
    fn leave(&mut self, rule: Rule, source: &mut impl UnwindSource) -> Result<(), End> {
        let kind = rule.kind();
        let offset = rule.offset();
        let mut base = self.sp;
        let cfa = match kind {
            Kind::Offset if rule.register() == SP => self.sp.wrapping_add_signed(offset),
            Kind::Outermost if rule == Rule::AFTER_CLONE && self.register(AX, source)? != 0 => {
                self.sp.wrapping_add_signed(offset)
            }
            Kind::Injected => self.sp.wrapping_add_signed(offset),
            Kind::Goroutine => self.on_goroutine(offset, source)?,
            Kind::Outermost => return Err(End::COMPLETE),
            Kind::Unsupported => return Err(UNSUPPORTED),
            Kind::Signal => return self.leave_signal(source),
            Kind::Guess | Kind::FramePointer => return self.leave_by_frame_pointer(kind, source),
            Kind::Plt => {
                let pushed = if self.ip % 16 >= rule.extra() { 8 } else { 0 };
                self.sp.wrapping_add_signed(offset + pushed)
            }
            Kind::Offset
            | Kind::Inferred
            | Kind::Indirect
            | Kind::Indexed
            | Kind::ReturnInRegister => {
                base = self.register(rule.register(), source)?;
                let address = match kind {
                    Kind::Indexed => self.sp.wrapping_add(base.wrapping_mul(8)),
                    Kind::ReturnInRegister => self.sp,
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
        if cfa == self.sp && ip == self.ip {
            return Err(End::truncated(Truncation::DidNotAdvance));
        }
        self.bp.follow(rule.bp(), cfa, base);
        self.bx.follow(rule.bx(), cfa, base);
        self.arrive(ip, cfa, kind);
        if kind == Kind::Injected {
            self.calls = 0;
        }
        Ok(())
    }

    /// A call back into Go may have moved the goroutine's stack, and left `bp` pointing at the old
    /// one. So `bp` serves only where the goroutine cannot be read, as in a copy of the stack.
    #[inline(always)]
    fn on_goroutine(&self, offset: i64, source: &mut impl UnwindSource) -> Result<u64, End> {
        let depth = source.word(self.sp).ok_or(UNREADABLE)?;
        let goroutine = source.word(self.sp.wrapping_add(8)).ok_or(UNREADABLE)?;
        match source.word(goroutine.wrapping_add(8)) {
            Some(top) => Ok(top.wrapping_sub(depth).wrapping_add_signed(offset)),
            None => Ok(self.register(BP, source)?.wrapping_add(16)),
        }
    }

    #[inline(always)]
    fn leave_by_frame_pointer(
        &mut self,
        kind: Kind,
        source: &mut impl UnwindSource,
    ) -> Result<(), End> {
        let bp = self.register(BP, source).map_err(|_| NO_INFO)?;
        // The psABI ends a chain of frame pointers with 0. Without such a chain, a 0 is only what
        // the entry code left in a register that nothing has used since.
        if bp == 0 && kind == Kind::Guess && self.last == Kind::Guess as u32 {
            return Err(End::COMPLETE);
        }
        if bp.wrapping_sub(self.sp) > MAX_GUESSED_FRAME {
            return Err(NO_INFO);
        }
        let ip = source.word(bp.wrapping_add(8)).ok_or(NO_INFO)?;
        self.bp = Lazy { word: bp, holds: Lazy::ADDRESS };
        self.bx.holds = Lazy::NOTHING;
        self.arrive(ip, bp.wrapping_add(16), kind);
        Ok(())
    }

    #[inline(always)]
    fn leave_signal(&mut self, source: &mut impl UnwindSource) -> Result<(), End> {
        let context = self.sp;
        self.ip = source.word(context.wrapping_add(CONTEXT_IP)).ok_or(UNREADABLE)?;
        self.sp = source.word(in_context(context, SP)).ok_or(UNREADABLE)?;
        self.bp = Lazy { word: in_context(context, BP), holds: Lazy::ADDRESS };
        self.bx = Lazy { word: in_context(context, BX), holds: Lazy::ADDRESS };
        self.context = context;
        self.calls = 0;
        self.last = Kind::Signal as u32;
        Ok(())
    }

    #[inline(always)]
    fn arrive(&mut self, ip: u64, sp: u64, kind: Kind) {
        self.ip = ip;
        self.sp = sp;
        self.calls = self.calls.wrapping_add(1);
        self.last = kind as u32;
    }

    #[inline(always)]
    fn register(&self, number: u8, source: &mut impl UnwindSource) -> Result<u64, End> {
        self.read_register(number, |address| source.word(address))
    }

    #[inline(always)]
    pub(crate) fn read_register(
        &self,
        number: u8,
        word: impl FnOnce(u64) -> Option<u64>,
    ) -> Result<u64, End> {
        let lazy = match number {
            SP => return Ok(self.sp),
            BP => self.bp,
            BX => self.bx,
            // Only hand-written code keeps its frame in another register, and it does so only
            // across calls to its own leaf routines, which leave that register alone.
            _ if self.calls > 1 => return Err(UNSUPPORTED),
            _ if self.context == 0 => return Ok(self.registers[usize::from(number & 15)]),
            _ => Lazy { word: in_context(self.context, number), holds: Lazy::ADDRESS },
        };
        match lazy.holds {
            Lazy::VALUE => Ok(lazy.word),
            Lazy::ADDRESS => {
                word(lazy.word).or_else(|| self.popped(number, lazy.word)).ok_or(UNREADABLE)
            }
            _ => Err(UNSUPPORTED),
        }
    }

    /// Unwind information goes on naming a register's slot after the epilogue has popped it, and
    /// perf's copy of a stack has nothing below the stack pointer.
    #[inline(always)]
    fn popped(&self, number: u8, slot: u64) -> Option<u64> {
        let is_popped = self.context == 0
            && (1..=16 * 8).contains(&self.registers[SP as usize].wrapping_sub(slot));
        (cfg!(not(target_arch = "bpf")) && is_popped)
            .then(|| self.registers[usize::from(number & 15)])
    }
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

#[cfg(test)]
mod tests;
