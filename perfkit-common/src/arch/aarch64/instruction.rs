//! The encodings that matter to an unwind, from the Arm Architecture Reference Manual.

pub const NOP: u32 = 0xd503_201f;
/// `bti c`, which marks where a computed call may land.
pub const LANDING: u32 = 0xd503_245f;
pub const RET: u32 = 0xd65f_03c0;
/// `stp x29, x30, [sp, #-16]!`
pub const PUSH_RECORD: u32 = 0xa9bf_7bfd;
/// `ldp x29, x30, [sp], #16`
pub const POP_RECORD: u32 = 0xa8c1_7bfd;

/// `bl`, or `blr` with or without authentication.
#[inline(always)]
pub const fn is_call(code: u32) -> bool {
    code >> 26 == 0x25 || code & 0xfeff_f000 == 0xd63f_0000
}

/// `b`
#[inline(always)]
pub const fn is_jump(code: u32) -> bool {
    code >> 26 == 0x05
}

/// What `add sp, sp, #n` or `sub sp, sp, #n` adds to the stack pointer, and 0 for any other.
#[inline(always)]
pub const fn stack_change(code: u32) -> i64 {
    let size = ((code >> 10 & 0xfff) << (12 * (code >> 22 & 1))) as i64;
    match code & 0xff80_03ff {
        0x9100_03ff => size,
        0xd100_03ff => -size,
        _ => 0,
    }
}
