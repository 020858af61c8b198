//! Rules for Go code, from the runtime's table of frame sizes.
//!
//! A frame has the return address at its bottom, and the caller's frame pointer just below that
//! (`cmd/internal/obj/arm64/obj7.go`). The assembly that switches stacks has rules of its own
//! (`runtime/asm_arm64.s` and `sys_linux_arm64.s`).

use std::ops::Range;

use perfkit_common::arch::aarch64::instruction::{RET, is_call};
use perfkit_common::arch::aarch64::register::{FP, LR, SP};
use perfkit_common::arch::aarch64::rule::{self, AFTER_CLONE, Place};
use perfkit_common::unwind::{Kind, Rule};

use super::idioms::SYSTEM_CALL;
use super::instruction::{Effect, effect, words};
use crate::arch::{Code, GoFunction};

/// No function that switches stacks is longer.
const SWITCH_BYTES: u64 = 1024;
/// A frame is made within this many rows of sizes.
const MAX_PROLOGUE: usize = 4;
/// `sub x29, sp, #8`
const SET_FRAME_POINTER: u32 = 0xd100_23fd;
/// `stur x29, [sp, #-8]`
const SAVE_FRAME_POINTER: u32 = 0xf81f_83fd;
/// `mov x2, sp` and `str x4, [sp, #8]`
const KEEP_STACK_POINTER: u32 = 0x9100_03e2;
const SAVE_DEPTH: u32 = 0xf900_07e4;

pub fn insert(function: &GoFunction, target: &mut dyn Code) {
    let (Range { start, end }, name) = (function.code.clone(), &*function.name);
    let is_injected = matches!(name, "runtime.asyncPreempt" | "runtime.sigpanic");
    let kind = if is_injected { Kind::Injected } else { Kind::Offset };
    for (range, size) in &function.sizes {
        target.insert(range.clone(), by_size(function, kind, SP, *size));
    }
    // The instruction that makes room stores the return address, and the next one the frame pointer.
    if let Some((range, size)) = function.sizes.iter().find(|row| row.1 > 0)
        && target.read(range.start, 4) == SAVE_FRAME_POINTER.to_le_bytes()
    {
        let link = Place::At(-i64::from(*size));
        target.insert(
            range.start..range.start + 4,
            rule::new(kind, SP, *size, Place::Unchanged, link),
        );
    }
    let read = |target: &dyn Code| {
        Vec::from_iter(words(start, &target.read(start, SWITCH_BYTES.min(end - start))))
    };
    match name {
        // The runtime stops here, but the interrupted code is known.
        "runtime.sigtramp" => {}
        "_rt0_arm64" | "_rt0_arm64_linux" => target.insert(start..end, Rule::OUTERMOST),
        _ if function.is_top_frame => target.insert(start..end, Rule::OUTERMOST),
        // The stack that these leave may already be in use on another thread, or be freed.
        "runtime.mcall" | "runtime.morestack" | "gogo" => {
            let switch = find(&read(target), start, |code| is_call(code) || writes(code, SP));
            target.insert(switch.unwrap_or(start) + 1..end, Rule::OUTERMOST);
        }
        "runtime.clone" => _ = insert_clone(function, &read(target), target),
        "crosscall2" => _ = insert_call_from_c(function, &read(target), target),
        _ if !function.writes_stack_pointer => {}
        _ if name.starts_with("runtime.") => {
            let code = read(target);
            insert_switching(function, &code, target);
            if name == "runtime.asmcgocall" {
                insert_call_to_c(function, &code, target);
            }
        }
        // Other people's assembly may use the frame pointer for anything.
        _ => {
            for (range, _) in function.sizes.iter().filter(|row| row.1 > 0) {
                target.insert(range.clone(), Rule::GUESS);
            }
        }
    }
}

/// `size` is how far the stack pointer is below the CFA, which in assembly may be beyond the frame.
/// The frame pointer points at the slot of the last one, 8 bytes below the frame.
fn by_size(function: &GoFunction, kind: Kind, register: u8, size: i32) -> Rule {
    let frame = function
        .sizes
        .iter()
        .take(MAX_PROLOGUE)
        .map(|row| row.1)
        .find(|&it| it > 0)
        .unwrap_or(size);
    let bottom = -i64::from(frame);
    match size {
        0 => rule::new(kind, SP, 0, Place::Unchanged, Place::Unchanged),
        1.. => {
            let offset = if register == FP { frame.saturating_add(8) } else { size };
            rule::new(kind, register, offset, Place::At(bottom - 8), Place::At(bottom))
        }
        _ => Rule::UNSUPPORTED,
    }
}

fn writes(code: u32, register: u8) -> bool {
    match effect(code) {
        Effect::Move { to, .. } | Effect::Constant { to, .. } | Effect::Overwrite(to) => {
            to == register
        }
        Effect::MoveStack { .. } => register == SP,
        Effect::Access { is_load, registers, .. } => is_load && registers.contains(&register),
        Effect::None => false,
    }
}

fn find(code: &[(u64, u32)], from: u64, test: impl Fn(u32) -> bool) -> Option<u64> {
    code.iter().find(|it| it.0 >= from && test(it.1)).map(|it| it.0)
}

fn size_at(function: &GoFunction, address: u64) -> Option<i32> {
    function.sizes.get(function.sizes.partition_point(|row| row.0.end <= address)).map(|row| row.1)
}

/// Such a function keeps its frame pointer on the stack that it came from, until its epilogue.
fn insert_switching(
    function: &GoFunction,
    code: &[(u64, u32)],
    target: &mut dyn Code,
) -> Option<()> {
    let set = find(code, 0, |code| code == SET_FRAME_POINTER)?;
    for &[(_, before), (address, _)] in code.array_windows().filter(|it| it[0].0 >= set) {
        let is_restored =
            matches!(effect(before), Effect::Access { base: SP, .. }) && writes(before, FP);
        if let Some(size @ 1..) = size_at(function, address).filter(|_| !is_restored) {
            target.insert(address..address + 4, by_size(function, Kind::Offset, FP, size));
        }
    }
    Some(())
}

/// `asmcgocall` gives up its frame pointer, and then notes its place on the goroutine's stack.
fn insert_call_to_c(
    function: &GoFunction,
    code: &[(u64, u32)],
    target: &mut dyn Code,
) -> Option<()> {
    let loses_it = |code| writes(code, FP) && code != SET_FRAME_POINTER;
    let lost = find(code, 0, loses_it)? + 4;
    let noted = find(code, lost, |code| code == SAVE_DEPTH)? + 4;
    let back = find(code, noted, |code| writes(code, SP))? + 4;
    let (size, end) = (size_at(function, noted)?, find(code, back, |code| writes(code, LR))? + 4);
    let is_kept = find(code, 0, |code| code == KEEP_STACK_POINTER).is_some_and(|at| at < lost);
    let meanwhile =
        if is_kept { by_size(function, Kind::Offset, 2, size) } else { Rule::UNSUPPORTED };
    target.insert(lost..noted, meanwhile);
    target.insert(noted..back, by_size(function, Kind::Goroutine, SP, size));
    target.insert(back..end, by_size(function, Kind::Offset, SP, size));
    Some(())
}

/// It has a frame as C has them.
fn insert_call_from_c(
    function: &GoFunction,
    code: &[(u64, u32)],
    target: &mut dyn Code,
) -> Option<()> {
    let (range, size) = function.sizes.iter().find(|row| row.1 > 0)?;
    let (store, slot) = code.iter().find_map(|&(address, code)| match effect(code) {
        Effect::Access { registers: [FP, LR], offset, .. } => {
            Some((address, i64::from(offset) - i64::from(*size)))
        }
        _ => None,
    })?;
    let rule = |frame_pointer, link| rule::new(Kind::Offset, SP, *size, frame_pointer, link);
    target.insert(range.start..store + 4, rule(Place::Unchanged, Place::Unchanged));
    target.insert(store + 4..range.end, rule(Place::At(slot), Place::At(slot + 8)));
    Some(())
}

fn insert_clone(function: &GoFunction, code: &[(u64, u32)], target: &mut dyn Code) -> Option<()> {
    let after = find(code, 0, |code| code == SYSTEM_CALL)? + 4;
    let child = find(code, after, |code| code == RET)? + 4;
    target.insert(after..child, AFTER_CLONE);
    target.insert(child..function.code.end, Rule::OUTERMOST);
    Some(())
}
