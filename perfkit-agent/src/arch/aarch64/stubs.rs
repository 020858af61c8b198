//! The stubs and the entry code that linkers and C libraries leave without call frame information.

use perfkit_common::arch::aarch64::instruction::{LANDING, NOP, is_call};
use perfkit_common::arch::aarch64::register::SP;
use perfkit_common::arch::aarch64::rule::{self, FRAMELESS, Place};
use perfkit_common::unwind::{Kind, Rule};

use super::instruction::{signed, words};
use crate::arch::Code;

/// `stp x16, x30, [sp, #-16]!` and `br x17`: the first and the last of the call of the lazy binder.
const PUSH_SLOT: u32 = 0xa9bf_7bf0;
const JUMP_TO_X17: u32 = 0xd61f_0220;
/// The longest entry code, which is the dynamic loader's, fits in this.
const ENTRY_BYTES: u64 = 128;
/// musl's has only seven instructions, and other functions follow it.
const SHORT_ENTRY_BYTES: u64 = 28;

/// The instructions of a routine, after any that only mark its start.
fn routine(address: u64, code: &[u8]) -> impl Iterator<Item = (u64, u32)> {
    words(address, code).skip_while(|it| matches!(it.1, LANDING | NOP))
}

pub fn insert(target: &mut dyn Code) {
    let entry = target.entry();
    if target.overlaps(&(entry..entry.saturating_add(ENTRY_BYTES))) {
        // A library's entry point may be any function, so only known starts count.
        let len = match *Vec::from_iter(routine(entry, &target.read(entry, 16)).map(|it| it.1)) {
            // `mov x29, #0; mov x30, #0`
            [0xd280_001d, 0xd280_001e, ..] => SHORT_ENTRY_BYTES,
            // `mov x0, sp; bl`
            [0x9100_03e0, call, ..] if is_call(call) => ENTRY_BYTES,
            _ => 0,
        };
        target.insert(entry..entry.saturating_add(len), Rule::OUTERMOST);
    }
    for name in [".plt", ".plt.got", ".iplt"] {
        let Some(section) = target.section(name).filter(|it| target.overlaps(it)) else { continue };
        let header = target.read(section.start, 32);
        let mut header = routine(section.start, &header);
        target.insert(section, FRAMELESS);
        if let Some((push, PUSH_SLOT)) = header.next()
            && let Some((jump, _)) = header.find(|it| it.1 == JUMP_TO_X17)
        {
            let pushed = rule::new(Kind::Offset, SP, 16, Place::Unchanged, Place::Unchanged);
            target.insert(push.saturating_add(4)..jump.saturating_add(4), pushed);
        }
    }
}

/// A stub starts with `adrp x16, page; ldr x17, [x16, #offset]`.
pub fn slot(address: u64, code: &[u8]) -> Option<u64> {
    let mut code = words(address, code).take(3).skip_while(|it| it.1 == LANDING);
    let ((at, adrp), (_, load)) = (code.next()?, code.next()?);
    let pages = i64::from(signed(adrp, 5, 19)) << 2 | i64::from(adrp >> 29 & 3);
    let page = (at & !0xfff).wrapping_add_signed(pages << 12);
    let is_stub = adrp & 0x9f00_001f == 0x9000_0010 && load & 0xffc0_03ff == 0xf940_0211;
    is_stub.then(|| page.wrapping_add(u64::from(load >> 10 & 0xfff) * 8))
}
