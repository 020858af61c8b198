//! Rules for the few routines that C libraries and compilers ship with no call frame information,
//! or with the wrong one. They are found by their instructions, since a stripped file has no names.

use memchr::memmem::{find, find_iter, rfind};
use perfkit_common::arch::x86_64::AFTER_CLONE;
use perfkit_common::unwind::{Rule, Saved};

use super::stubs::{ENDBR64, pushed};
use crate::arch::{Code, Excerpt};

/// `syscall; test rax, rax; jl`
const GLIBC_CLONE: &[u8] = b"\x0f\x05\x48\x85\xc0\x7c";
/// `syscall; test eax, eax; jnz parent; xor ebp, ebp; pop rdi; call r9`
const MUSL_CLONE: &[u8] = b"\x0f\x05\x85\xc0\x75\x0f\x31\xed\x5f\x41\xff\xd1";
/// `mov rax, SYS_rt_sigreturn; syscall`
const SIGNAL_RETURN: &[u8] = b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05";
/// The end of `mov byte [completed], 1`, then `pop rbp; ret`
const DESTRUCTORS_END: &[u8] = b"\0\x01\x5d\xc3";
/// `push rbx; push rbp; lea rbx, [rdx]; neg rbx; mov rax, [rsi]; mov r10, [rdi]`
const MULTIPLY_START: &[u8] = b"\x53\x55\x48\x8d\x1a\x48\xf7\xdb\x48\x8b\x06\x4c\x8b\x17";
/// `pop rbp; pop rbx; ret`
const MULTIPLY_END: &[u8] = b"\x5d\x5b\xc3";
/// `mov rsp, rbx; mov rdi, [rsp]; test rdi, rdi`
const START_CONTEXT: &[u8] = b"\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff";

pub fn supply(excerpt: &Excerpt, target: &mut dyn Code) {
    let (code, mut insert) = (&excerpt.bytes, excerpt.inserter(target));
    // glibc's `clone` and `clone3` go on with `jz child; ret`.
    for at in find_iter(code, GLIBC_CLONE) {
        if code.get(at + 7..at + 10) == Some(b"\x74\x01\xc3") {
            insert(at, at + 2, pushed(0));
            insert(at + 2, at + 9, AFTER_CLONE);
            insert(at + 9, at + 10, pushed(0));
        }
    }
    for at in find_iter(code, MUSL_CLONE) {
        insert(at, at + 22, pushed(0));
        insert(at + 2, at + 21, AFTER_CLONE);
        insert(at + 6, at + 21, Rule::OUTERMOST);
    }
    // A restorer. A return address is looked up one byte early, and a system call one byte late.
    for at in find_iter(code, SIGNAL_RETURN) {
        insert(at.saturating_sub(1), at + SIGNAL_RETURN.len() + 1, Rule::SIGNAL);
    }
    // GCC's `crtbegin.o`: two leaves, `__do_global_dtors_aux`, and the leaf `frame_dummy`.
    for at in find_iter(code, DESTRUCTORS_END) {
        let first = at.saturating_sub(64);
        // `cmp byte [completed], 0; jne done; push rbp`
        if let Some(compare) = rfind(&code[first..at], b"\x80\x3d").map(|found| first + found)
            && let Some([0, 0x75, _, 0x55, ..]) = code.get(compare + 6..)
            && code[..at].last_chunk::<5>().is_some_and(|store| store.starts_with(b"\xc6\x05"))
        {
            insert(compare.saturating_sub(0x74), compare + 0x45, pushed(0));
            insert(compare + 10, at + 3, pushed(1).saving(Saved(-2), Saved::UNCHANGED));
        }
    }
}

pub fn correct(excerpt: &Excerpt, target: &mut dyn Code) {
    let (code, mut insert) = (&excerpt.bytes, excerpt.inserter(target));
    // `makecontext` has a coroutine return to glibc's `__start_context`, which is looked up one
    // byte early. Its page may never have been touched, and then a sample cannot read it.
    for at in find_iter(code, START_CONTEXT) {
        let start = code[..at].strip_suffix(ENDBR64).map_or(at, <[u8]>::len);
        insert(start.saturating_sub(1), start, Rule::OUTERMOST);
    }
    // glibc's `__mpn_addmul_1` and `__mpn_submul_1`, which print and parse floating-point
    // numbers, are described as if they pushed nothing.
    for at in find_iter(code, MULTIPLY_START) {
        if let Some(pops) =
            find(&code[at..code.len().min(at + Excerpt::REACH as usize)], MULTIPLY_END)
        {
            insert(at + 1, at + pops + 2, pushed(1).saving(Saved::UNCHANGED, Saved(-2)));
            insert(at + 2, at + pops + 1, pushed(2).saving(Saved(-3), Saved(-2)));
        }
    }
}
