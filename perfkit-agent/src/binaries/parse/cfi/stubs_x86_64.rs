//! Rules for the code that linkers and C libraries leave without call frame information.

use perfkit_common::unwind::register::SP;
use perfkit_common::unwind::{Kind, Rule};

use super::TableBuilder;
use crate::binaries::parse::ElfFile;

const ENDBR64: &[u8] = b"\xf3\x0f\x1e\xfa";
/// The longest entry code, which is the dynamic loader's, fits in this.
const ENTRY_BYTES: u64 = 128;

/// The rule where a function has pushed this many words.
pub const fn pushed(words: i32) -> Rule {
    Rule::new(Kind::Offset, SP, 8 + 8 * words, 0)
}

pub fn insert(binary: &ElfFile, builder: &mut TableBuilder<'_>) {
    let elf = binary.elf();
    let code = |address| binary.read_mapped(address, 32).unwrap_or_default();
    let entry = elf.entry..elf.entry.saturating_add(ENTRY_BYTES);
    if builder.overlaps(&entry) && is_entry_code(&code(elf.entry)) {
        builder.insert(entry, Rule::OUTERMOST);
    }
    for name in [".plt", ".plt.got", ".plt.sec", ".iplt", ".init", ".fini"] {
        let Some(section) = elf.section(name) else { continue };
        let (start, end) = (section.address, section.address.saturating_add(section.size));
        if !builder.overlaps(&(start..end)) {
            continue;
        }
        let mut from = |offset: u64, rule| builder.insert(start.saturating_add(offset)..end, rule);
        from(0, pushed(0));
        let code = code(start);
        let (skipped, code) = code.strip_prefix(ENDBR64).map_or((0, &*code), |rest| (4, rest));
        match (name, code) {
            // `sub rsp, 8` … `add rsp, 8; ret`
            (".init" | ".fini", [0x48, 0x83, 0xec, 8, ..]) => {
                from(skipped + 4, pushed(1));
                from(section.size - 1, pushed(0));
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
