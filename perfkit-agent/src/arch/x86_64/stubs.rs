//! The stubs and the entry code that linkers and C libraries leave without call frame information.

use perfkit_common::arch::x86_64::register::SP;
use perfkit_common::unwind::{Kind, Rule};

use crate::arch::Code;

pub const ENDBR64: &[u8] = b"\xf3\x0f\x1e\xfa";
/// mold's stubs first load their own number.
const MOV_TO_R11D: &[u8] = &[0x41, 0xbb];
const BND: &[u8] = &[0xf2];
const JMP_RIP_RELATIVE: &[u8] = &[0xff, 0x25];
/// The longest entry code, which is the dynamic loader's, fits in this.
const ENTRY_BYTES: u64 = 128;

/// The rule where a function has pushed this many words.
pub const fn pushed(words: i32) -> Rule {
    Rule::new(Kind::Offset, SP, 8 + 8 * words, 0)
}

pub fn insert(target: &mut dyn Code) {
    let entry = target.entry()..target.entry().saturating_add(ENTRY_BYTES);
    if target.overlaps(&entry) && is_entry_code(&target.read(entry.start, 32)) {
        target.insert(entry, Rule::OUTERMOST);
    }
    for name in [".plt", ".plt.got", ".plt.sec", ".iplt", ".init", ".fini"] {
        let Some(section) = target.section(name) else { continue };
        let (start, end) = (section.start, section.end);
        if !target.overlaps(&(start..end)) {
            continue;
        }
        let code = target.read(start, 32);
        let mut from = |offset: u64, rule| target.insert(start.saturating_add(offset)..end, rule);
        from(0, pushed(0));
        let (skipped, code) = code.strip_prefix(ENDBR64).map_or((0, &*code), |rest| (4, rest));
        match (name, code) {
            // `sub rsp, 8` … `add rsp, 8; ret`
            (".init" | ".fini", [0x48, 0x83, 0xec, 8, ..]) => {
                from(skipped + 4, pushed(1));
                from((end - start).saturating_sub(1), pushed(0));
            }
            // `push [got]; jmp [got]`, then entries that push their index and jump there.
            (".plt", [0xff, 0x35, ..]) => {
                let marked = code.get(16..).is_some_and(|entry| entry.starts_with(ENDBR64));
                from(0, pushed(1));
                from(6, pushed(2));
                from(16, Rule::new(Kind::Plt, SP, 8, if marked { 9 } else { 11 }));
            }
            // mold's: `push r11; push [got]; jmp [got]`, then entries that push nothing.
            (".plt", [0x41, 0x53, 0xff, 0x35, ..]) => {
                from(skipped + 2, pushed(1));
                from(skipped + 8, pushed(2));
                from(32, pushed(0));
            }
            _ => {}
        }
    }
}

/// A library's entry point may be any function, so only known starts count: `xor ebp, ebp`, which
/// the psABI asks for, and the dynamic loader's `mov rdi, rsp; call`.
fn is_entry_code(code: &[u8]) -> bool {
    let code = code.strip_prefix(ENDBR64).unwrap_or(code);
    matches!(code, [0x31, 0xed, ..] | [0x48, 0x31, 0xed, ..] | [0x48, 0x89, 0xe7, 0xe8, ..])
}

pub fn slot(address: u64, code: &[u8]) -> Option<u64> {
    let rest = code.strip_prefix(ENDBR64).unwrap_or(code);
    let rest = rest.strip_prefix(MOV_TO_R11D).map_or(Some(rest), |operand| operand.get(4..))?;
    let rest = rest.strip_prefix(BND).unwrap_or(rest);
    let (displacement, rest) = rest.strip_prefix(JMP_RIP_RELATIVE)?.split_first_chunk()?;
    let next = address.wrapping_add((code.len() - rest.len()) as u64);
    Some(next.wrapping_add_signed(i32::from_le_bytes(*displacement).into()))
}
