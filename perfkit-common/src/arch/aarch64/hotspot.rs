//! HotSpot's frames on arm64, after `frame_aarch64.hpp` and the code generators beside it.
//!
//! A whole frame has a frame record at its top. In the interrupted one the return address may still
//! be in the link register, or be there again, which the instructions before the sample tell.

use super::instruction::{POP_RECORD, PUSH_RECORD, RET, is_jump, stack_change};
use super::register::{FP, LR};
use super::step::read_register;
use crate::runtimes::Thread;
use crate::runtimes::hotspot::{
    Blob, CALLER_SP, Caller, Layout, MAX_ARGUMENTS, MAX_FRAME, METHOD, name,
};
use crate::unwind::UnwindState;

const EXPRESSION_POINTER: u8 = 20;
const BYTECODE_POINTER: u8 = 22;
const RECORD: u64 = 16;
/// A compiled frame of this size pushes its record first, and then makes room.
const LARGE_FRAME: i64 = 512 + RECORD as i64;
/// In instructions: from the first that builds a frame to the end of the entry barrier, and from
/// the last that takes one down to the return.
const MAX_PROLOGUE: u64 = 32;
const MAX_EPILOGUE: u64 = 6;
/// An adapter has about two instructions for each argument.
const MAX_ADAPTER: u32 = 512;
/// A stub calls its own routines within this distance.
const NEAR: u64 = 4096;

/// `mov x0, sp` and `br x0`, and where the second has its register.
const COPY_SP: u32 = 0x9100_03e0;
const JUMP_TO_REGISTER: u32 = 0xd61f_0000;
const REGISTER_OPERAND: u32 = 31 << 5;
/// Where `stp` and `ldp` have their two registers.
const PAIR_OPERANDS: u32 = 31 << 10 | 31;
/// `and sp, x20, #-16` and `mov sp, x29`
const RESTORE_SP: u32 = 0x927c_ee9f;
const DROP_FRAME: u32 = 0x9100_03bf;
/// `add sp, sp, #16` and `ldp x8, x12, [sp], #16`, which undo a push around a call of native code.
const AFTER_NATIVE_CALL: [u32; 2] = [0x9100_43ff, 0xa8c1_33e8];

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Nothing is on the stack.
    Bare,
    /// There is room for the frame, and nothing in it.
    Room,
    /// Only the frame record is on the stack.
    Record,
    Whole,
}

#[inline(always)]
pub fn bytecode_slot(at: &Layout) -> u64 {
    if at.version == 8 { 56 } else { 72 }
}

#[inline(always)]
fn register(walk: &UnwindState, number: u8, thread: &mut impl Thread) -> u64 {
    read_register(walk, number, |address| Some(thread.slot(address))).unwrap_or(0)
}

#[inline(always)]
fn by_record(record: u64, thread: &mut impl Thread) -> Caller {
    let ip = thread.slot(record.wrapping_add(8)) & thread.address_mask();
    Caller { ip, sp: record.wrapping_add(RECORD), saved_at: record }
}

#[inline(always)]
fn by_link(walk: &UnwindState, sp: u64, thread: &mut impl Thread) -> Caller {
    Caller { ip: register(walk, LR, thread) & thread.address_mask(), sp, saved_at: 0 }
}

#[inline(always)]
pub fn caller(
    walk: &UnwindState,
    at: &Layout,
    blob: &mut Blob,
    thread: &mut impl Thread,
) -> Caller {
    match blob.name {
        name::INTERPRETER => interpreted(walk, at, blob, thread),
        name::ADAPTERS if walk.is_interrupted() => in_adapter(walk, at, thread),
        _ => compiled(walk, at, blob, thread),
    }
}

/// On the way into an interpreted method, this register has the caller's stack pointer.
#[inline(always)]
fn sp_holder(at: &Layout) -> u8 {
    if at.version < 20 { 13 } else { 19 }
}

/// Until an adapter has passed the stack pointer on, it only pushes and pops pairs of registers.
#[inline(always)]
fn in_adapter<T: Thread>(walk: &UnwindState, at: &Layout, thread: &mut T) -> Caller {
    let (pass, mut code) = (COPY_SP | u32::from(sp_holder(at)), 0);
    let mut sp = walk.sp;
    T::repeat(MAX_ADAPTER, |back| {
        code = thread.peek(walk.ip.wrapping_sub(4 * u64::from(back) + 4)) as u32;
        let is = |pair: u32| u64::from((code ^ pair) & !PAIR_OPERANDS == 0) * RECORD;
        sp = sp.wrapping_add(is(PUSH_RECORD)).wrapping_sub(is(POP_RECORD));
        code != pass && code & !REGISTER_OPERAND != JUMP_TO_REGISTER
    });
    let passed = if code == pass { passed_sp(walk, at, thread) } else { None };
    by_link(walk, passed.unwrap_or(sp), thread)
}

#[inline(always)]
fn passed_sp(walk: &UnwindState, at: &Layout, thread: &mut impl Thread) -> Option<u64> {
    let sp = register(walk, sp_holder(at), thread);
    (sp.wrapping_sub(walk.sp) < MAX_ARGUMENTS).then_some(sp)
}

#[inline(always)]
fn interpreted(
    walk: &UnwindState,
    at: &Layout,
    blob: &mut Blob,
    thread: &mut impl Thread,
) -> Caller {
    let fp = register(walk, FP, thread);
    let mut caller = by_record(fp, thread);
    caller.sp = thread.slot(fp.wrapping_sub(CALLER_SP));
    if walk.is_interrupted() {
        let linked = by_link(walk, walk.sp, thread);
        // A return pops the frame record, takes the caller's stack pointer from a slot below that,
        // and may pass it through the expression stack's pointer.
        let around = thread.peek(walk.ip.wrapping_sub(4));
        match (around as u32, (around >> 32) as u32) {
            (_, RET) => return linked,
            (_, RESTORE_SP) => {
                return Caller { sp: register(walk, EXPRESSION_POINTER, thread) & !15, ..linked };
            }
            (POP_RECORD, _) => {
                return Caller {
                    sp: thread.slot(walk.sp.wrapping_sub(RECORD + CALLER_SP)),
                    ..linked
                };
            }
            _ => {}
        }
        let passed = passed_sp(walk, at, thread);
        // Between two interpreted methods the frame pointer is the caller's, which then has the
        // sample. Any other caller is known only by the link register.
        if linked.ip != caller.ip
            && at.blob_at(linked.ip, thread).is_some_and(|it| it != blob.address)
        {
            return passed.map_or(Caller::NONE, |sp| Caller { sp, ..linked });
        }
        // The stack pointer is just below the frame's slots until they are filled.
        if fp.wrapping_sub(walk.sp) == bytecode_slot(at) + 8 {
            caller.sp = passed.unwrap_or(caller.sp);
        }
        blob.bytecode = register(walk, BYTECODE_POINTER, thread);
    } else {
        blob.bytecode = thread.slot(fp.wrapping_sub(bytecode_slot(at)));
    }
    if fp.wrapping_sub(walk.sp) > MAX_FRAME {
        return Caller::NONE;
    }
    blob.method = thread.slot(fp.wrapping_sub(METHOD));
    caller
}

#[inline(always)]
fn compiled(walk: &UnwindState, at: &Layout, blob: &Blob, thread: &mut impl Thread) -> Caller {
    let size = i64::from(thread.field(blob.address, at.blob_frame_words) as i32).max(0) * 8;
    let is_method = matches!(blob.name, name::COMPILED | name::NATIVE_WRAPPER) && size != 0;
    let stage = if walk.is_interrupted() {
        stage(walk, at, blob, size, is_method, thread)
    } else {
        Stage::Whole
    };
    let top = walk.sp.wrapping_add_signed(size);
    let record = match stage {
        Stage::Bare => return by_link(walk, walk.sp, thread),
        Stage::Room => return by_link(walk, top, thread),
        Stage::Record => walk.sp,
        Stage::Whole if !is_method && walk.is_interrupted() => return in_stub(walk, at, thread),
        Stage::Whole if size == 0 => register(walk, FP, thread),
        Stage::Whole => {
            let has_pushed = !walk.is_interrupted()
                && AFTER_NATIVE_CALL.contains(&(thread.peek(walk.ip) as u32));
            if has_pushed { top } else { top.wrapping_sub(RECORD) }
        }
    };
    by_record(record, thread)
}

/// Goes back to the last instruction that built a part of the frame, or took one down.
#[inline(always)]
fn stage<T: Thread>(
    walk: &UnwindState,
    at: &Layout,
    blob: &Blob,
    size: i64,
    is_method: bool,
    thread: &mut T,
) -> Stage {
    let offset =
        walk.ip.wrapping_sub(blob.address).wrapping_sub(at.code_offset(blob.address, thread));
    let complete = i64::from(thread.field(blob.address, at.blob_frame_complete) as i16);
    let is_early = is_method && (offset as i64) < complete;
    let reach = match (is_early, is_method) {
        (true, _) => MAX_PROLOGUE,
        (_, true) => MAX_EPILOGUE,
        _ => 1,
    };
    let (mut code, mut address) = (0, walk.ip);
    T::repeat(reach.min(offset / 4) as u32, |_| {
        address = address.wrapping_sub(4);
        code = thread.peek(address) as u32;
        !matches!(code, RET | PUSH_RECORD | POP_RECORD | DROP_FRAME)
            && !is_jump(code)
            && stack_change(code) == 0
    });
    match (code, stack_change(code)) {
        (POP_RECORD, _) => Stage::Bare,
        (PUSH_RECORD | DROP_FRAME, _) => Stage::Record,
        (_, 0) if is_early => Stage::Bare,
        (_, 0) => Stage::Whole,
        (_, change) if change == size => Stage::Bare,
        (_, change) if change == size - RECORD as i64 && size >= LARGE_FRAME => Stage::Record,
        (_, change) if change == -size && address.wrapping_add(4) == walk.ip => Stage::Room,
        _ => Stage::Whole,
    }
}

/// A stub either has a frame record, or leaves the stack and the link register alone.
#[inline(always)]
fn in_stub(walk: &UnwindState, at: &Layout, thread: &mut impl Thread) -> Caller {
    let recorded = by_record(register(walk, FP, thread), thread);
    let linked = by_link(walk, walk.sp, thread);
    let has_called = linked.ip.abs_diff(walk.ip) < NEAR || !at.has_code_at(linked.ip);
    if recorded.ip == linked.ip || has_called { recorded } else { linked }
}
