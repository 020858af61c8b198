//! HotSpot's frames on x86-64, after `frame_x86.hpp` and the code generators beside it.
//!
//! A frame that has called another is always whole. The interrupted one may be half built or half
//! taken down, which the instructions around the sample tell.

use super::register::{AX, BP, BX};
use super::step::{ends_in_call, read_register};
use crate::runtimes::Thread;
use crate::runtimes::hotspot::{
    Blob, CALLER_SP, Caller, Layout, MAX_ARGUMENTS, MAX_FRAME, METHOD, name,
};
use crate::unwind::UnwindState;

/// The interpreter's bytecode pointer. On the way into a method it is the caller's stack pointer.
const R13: u8 = 13;
/// A stub whose frame pointer is this near has surely set it.
const SMALL_FRAME: u64 = 64;
/// The most registers that a stub without a frame pushes.
const MAX_PUSHED: u32 = 8;
/// From the instruction that makes room for a frame to the end of the entry barrier.
const MAX_PROLOGUE: u32 = 32;

const PUSH_BP: u64 = 0x55;
const POP_BP: u64 = 0x5d;
const RET: u64 = 0xc3;
const JUMP: u64 = 0xe9;
const POP_R13: u64 = 0x5d41;
const SET_BP: u64 = 0xec_8b48;
/// Two ways to get the address of the polling page.
const LOAD_R10: u64 = 0x8b4d;
const SET_R10: u64 = 0xba49;
const JUMP_IF_ABOVE: u64 = 0x870f;
/// `mov [rsp + disp32], eax`, which probes the stack.
const BANG: u64 = 0x24_8489;

/// `sub rsp, imm8` or `imm32`.
#[inline(always)]
fn makes_room(code: u64) -> bool {
    code & 0xff_fdff == 0xec_8148
}

/// `mov [rsp + disp8], rbp` or `disp32`.
#[inline(always)]
fn stores_bp(code: u64) -> bool {
    code & 0xff3f_ffff == 0x242c_8948
}

/// `cmp rsp, [r15 + disp8]` or `disp32`: the safepoint poll before a return.
#[inline(always)]
fn polls_return(code: u64) -> bool {
    code & 0x3f_ffff == 0x27_3b49
}

/// Before Java 16 that poll reads a page: `test [r10], eax` or `test [rip + disp32], eax`, and `ret`.
#[inline(always)]
fn reads_polling_page(code: u64) -> bool {
    code & 0xffff_ffff == 0xc302_8541 || (code & 0xffff == 0x0585 && code >> 48 == RET)
}

/// The caller whose return address is at `slot`, above its frame pointer if that was saved.
#[inline(always)]
fn returning_at(thread: &mut impl Thread, slot: u64, saved_bp: bool) -> Caller {
    let bp = if saved_bp { slot.wrapping_sub(8) } else { 0 };
    Caller { ip: thread.slot(slot), sp: slot.wrapping_add(8), saved_at: bp }
}

#[inline(always)]
pub fn bytecode_slot(at: &Layout) -> u64 {
    if at.version == 8 { 56 } else { 64 }
}

#[inline(always)]
fn register(walk: &UnwindState, number: u8, thread: &mut impl Thread) -> u64 {
    read_register(walk, number, |address| Some(thread.slot(address))).unwrap_or(0)
}

#[inline(always)]
pub fn caller(
    walk: &UnwindState,
    at: &Layout,
    blob: &mut Blob,
    thread: &mut impl Thread,
) -> Caller {
    match blob.name {
        name::INTERPRETER => interpreted(walk, at, thread, &mut blob.method, &mut blob.bytecode),
        name::ADAPTERS if walk.is_interrupted() => entering(walk, at, thread),
        _ => compiled(walk, at, blob.address, blob.name, thread),
    }
}

/// Leaves `method` at 0 where the interpreter is between two methods.
#[inline(always)]
fn interpreted(
    walk: &UnwindState,
    at: &Layout,
    thread: &mut impl Thread,
    method: &mut u64,
    bytecode: &mut u64,
) -> Caller {
    let bp = register(walk, BP, thread);
    let depth = bp.wrapping_sub(walk.sp);
    if walk.is_interrupted() {
        let (r13, bx) = (register(walk, R13, thread), register(walk, BX, thread));
        // A return is `leave; pop r13; mov rsp, rbx; jmp r13`.
        let is_popping = thread.peek(walk.ip) & 0xffff == POP_R13;
        let ip = if is_popping { thread.slot(walk.sp) } else { r13 };
        if at.has_code_at(ip) && bx.wrapping_sub(walk.sp) < MAX_FRAME {
            return Caller { ip, sp: bx, saved_at: 0 };
        }
        if depth < METHOD {
            let sp = if depth == 0 { r13 } else { thread.slot(bp.wrapping_sub(CALLER_SP)) };
            return Caller { ip: thread.slot(bp.wrapping_add(8)), sp, saved_at: bp };
        }
        if r13.wrapping_sub(walk.sp) < MAX_ARGUMENTS {
            return entering(walk, at, thread);
        }
        *bytecode = r13;
    } else {
        *bytecode = thread.slot(bp.wrapping_sub(bytecode_slot(at)));
    }
    if depth > MAX_FRAME {
        return Caller::NONE;
    }
    *method = thread.slot(bp.wrapping_sub(METHOD));
    let sp = thread.slot(bp.wrapping_sub(CALLER_SP));
    Caller { ip: thread.slot(bp.wrapping_add(8)), sp, saved_at: bp }
}

/// On the way into a method the return address is on top of the stack, or in `rax` while the
/// arguments and locals are laid out below the caller's stack pointer.
#[inline(always)]
fn entering(walk: &UnwindState, at: &Layout, thread: &mut impl Thread) -> Caller {
    let pushed_bp = thread.peek(walk.ip) & 0xff_ffff == SET_BP;
    let mut caller = returning_at(thread, walk.sp.wrapping_add(u64::from(pushed_bp) * 8), false);
    if !at.has_code_at(caller.ip) {
        (caller.ip, caller.sp) = (register(walk, AX, thread), walk.sp);
    }
    let r13 = register(walk, R13, thread);
    if r13.wrapping_sub(caller.sp) < MAX_ARGUMENTS {
        caller.sp = r13;
    }
    caller
}

#[inline(always)]
fn compiled<T: Thread>(
    walk: &UnwindState,
    at: &Layout,
    blob: u64,
    name: u64,
    thread: &mut T,
) -> Caller {
    let size = i64::from(thread.field(blob, at.blob_frame_words) as i32).max(0) as u64 * 8;
    let whole = walk.sp.wrapping_add(size).wrapping_sub(8);
    if !walk.is_interrupted() {
        let slot = if size == 0 { register(walk, BP, thread).wrapping_add(8) } else { whole };
        return returning_at(thread, slot, true);
    }
    let around = thread.peek(walk.ip.wrapping_sub(1));
    let (before, code) = (around & 0xff, around >> 8);
    let is_bare = matches!(code & 0xff, PUSH_BP | RET)
        || code & 0xff_ffff == BANG
        || polls_return(code)
        || reads_polling_page(code)
        || (before == POP_BP && matches!(code & 0xffff, LOAD_R10 | SET_R10))
        || (code & 0xffff == JUMP_IF_ABOVE && code >> 48 == RET)
        || (before == POP_BP && code & 0xff == JUMP);
    let has_only_bp = code & 0xff == POP_BP
        || (before == PUSH_BP && (makes_room(code) || code & 0xff_ffff == SET_BP));
    let (slot, saved_bp) = if is_bare {
        (walk.sp, false)
    } else if has_only_bp {
        (walk.sp.wrapping_add(8), true)
    } else if size == 0 || (name != name::COMPILED && name != name::NATIVE_WRAPPER) {
        in_stub(walk, at, size, thread)
    } else if stores_bp(code) {
        (whole, false)
    } else if has_room(walk, at, blob, thread) {
        (whole, true)
    } else {
        let has_set_bp = thread.peek(walk.ip.wrapping_sub(3)) & 0xff_ffff == SET_BP;
        (walk.sp.wrapping_add(u64::from(has_set_bp) * 8), has_set_bp)
    };
    returning_at(thread, slot, saved_bp)
}

/// Whether a compiled method is past the instruction that makes room for its frame.
#[inline(always)]
fn has_room<T: Thread>(walk: &UnwindState, at: &Layout, blob: u64, thread: &mut T) -> bool {
    let offset = walk.ip.wrapping_sub(blob).wrapping_sub(at.code_offset(blob, thread));
    if offset as i64 >= i64::from(thread.field(blob, at.blob_frame_complete) as i16) {
        return true;
    }
    let mut found = 0;
    T::repeat(MAX_PROLOGUE.min(offset as u32), |back| {
        found = thread.peek(walk.ip.wrapping_sub(u64::from(back) + 1));
        !makes_room(found)
    });
    makes_room(found)
}

/// A stub either sets a frame pointer, or has a frame of a fixed size, or pushes a few registers.
/// Returns the slot of the return address, and whether the frame pointer is saved below it.
#[inline(always)]
fn in_stub<T: Thread>(walk: &UnwindState, at: &Layout, size: u64, thread: &mut T) -> (u64, bool) {
    let above_bp = register(walk, BP, thread).wrapping_add(8);
    if above_bp.wrapping_sub(walk.sp) <= SMALL_FRAME.max(size) {
        return (above_bp, true);
    }
    let whole = walk.sp.wrapping_add(size).wrapping_sub(8);
    if size != 0 && at.has_code_at(thread.slot(whole)) {
        return (whole, true);
    }
    let mut found = 0;
    T::repeat(MAX_PUSHED, |pushed| {
        let slot = walk.sp.wrapping_add(u64::from(pushed) * 8);
        let ip = thread.slot(slot);
        // The interpreter pushes its return addresses, and they follow no call.
        if at.has_code_at(ip) && (pushed == 0 || ends_in_call(thread.peek(ip.wrapping_sub(8)))) {
            found = slot;
        }
        found == 0
    });
    if found == 0 { (above_bp, true) } else { (found, false) }
}
