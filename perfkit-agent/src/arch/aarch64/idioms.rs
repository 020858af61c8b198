//! Rules for the few routines that have no call frame information, or the wrong one. They are
//! found by their instructions, since a stripped file has no names.

use memchr::memmem::{find, find_iter};
use perfkit_common::arch::aarch64::instruction::{LANDING, NOP, RET, is_call, is_jump};
use perfkit_common::arch::aarch64::register::SP;
use perfkit_common::arch::aarch64::rule::{self, AFTER_CLONE, FRAMELESS, Place};
use perfkit_common::unwind::{Kind, Rule};

use crate::arch::{Code, Excerpt};

/// `svc #0`
pub const SYSTEM_CALL: u32 = 0xd400_0001;
/// `mov x8, #n`, for `rt_sigreturn`, `clone` and `clone3`.
const SIGNAL_RETURN: u32 = 0xd280_1168;
const CLONES: [u32; 2] = [0xd280_1b88, 0xd280_3668];
/// `cmp x0, #0` and `mov x0, x19`
const COMPARE_RESULT: u32 = 0xf100_001f;
const PASS_X19: u32 = 0xaa13_03e0;
/// `stp x8, x9, [sp, #-208]!`; and `ldp x8, x9, [sp], #208; ldp x17, x30, [sp], #16`.
const BINDER_START: u32 = 0xa9b3_27e8;
const BINDER_END: &[u8] = b"\xe8\x27\xcd\xa8\xf1\x7b\xc1\xa8";
/// musl's child calls its function and exits within so many instructions.
const MAX_CHILD: usize = 8;

/// Where an instruction is, with the one before it and the three after.
fn around(excerpt: &Excerpt, code: u32) -> Vec<(usize, u32, [u32; 3])> {
    let word = |at: usize| Some(u32::from_le_bytes(*excerpt.bytes.get(at..)?.first_chunk()?));
    let with_neighbours = |at: usize| {
        let after = [4, 8, 12].map(|distance| word(at + distance).unwrap_or(0));
        (at, word(at.wrapping_sub(4)).unwrap_or(0), after)
    };
    let is_aligned = |&at: &usize| excerpt.base.wrapping_add(at as u64).is_multiple_of(4);
    find_iter(&excerpt.bytes, &code.to_le_bytes()).filter(is_aligned).map(with_neighbours).collect()
}

pub fn supply(excerpt: &Excerpt, target: &mut dyn Code) {
    let mut insert = excerpt.inserter(target);
    // A return address is looked up one byte early, and a system call one byte late.
    for (at, before, _) in around(excerpt, SYSTEM_CALL) {
        if before == SIGNAL_RETURN {
            insert(at.saturating_sub(5), at + 5, Rule::SIGNAL);
        }
    }
}

pub fn correct(excerpt: &Excerpt, target: &mut dyn Code) {
    let mut insert = excerpt.inserter(target);
    // Until it has branched, a new thread has its parent's link register on a stack of its own.
    for (at, before, after) in around(excerpt, SYSTEM_CALL) {
        match after {
            _ if !CLONES.contains(&before) => {}
            // glibc goes on with `b.eq child`.
            [COMPARE_RESULT, branch, _] if branch & 0xff00_001f == 0x5400_0000 => {
                insert(at + 4, at + 12, AFTER_CLONE);
            }
            // musl's `cbz x0, child`
            [0xb400_0040, RET, _] => {
                insert(at + 4, at + 12, AFTER_CLONE);
                let child = excerpt.bytes[at + 12..].as_chunks().0.iter().take(MAX_CHILD);
                let exit = child.map(|&it| u32::from_le_bytes(it)).position(|it| it == SYSTEM_CALL);
                insert(at + 12, at + 12 + exit.map_or(0, |it| 4 * it + 4), Rule::OUTERMOST);
            }
            _ => {}
        }
    }
    // glibc's lazy binder is described as if the PLT had pushed nothing.
    for (at, before, _) in around(excerpt, BINDER_START) {
        let rest = &excerpt.bytes[at..excerpt.bytes.len().min(at + Excerpt::REACH as usize)];
        if let Some(end) = find(rest, BINDER_END).map(|distance| at + distance) {
            let pushed = |size| rule::new(Kind::Offset, SP, size, Place::Unchanged, Place::At(-8));
            insert(if matches!(before, LANDING | NOP) { at - 4 } else { at }, end + 8, pushed(16));
            insert(at + 4, end + 4, pushed(16 + 208));
            insert(end + 8, end + 12, FRAMELESS);
        }
    }
    // `makecontext` has a coroutine return to glibc's `__startcontext`, which goes on with
    // `cbnz x0, setcontext; b exit` and is looked up one byte early.
    for (at, before, [branch, jump, _]) in around(excerpt, PASS_X19) {
        if branch & 0xff00_001f == 0xb500_0000 && is_jump(jump) && !is_call(before) {
            insert(at.saturating_sub(1), at, Rule::OUTERMOST);
        }
    }
}
