//! Rules for Go code, from the runtime's table of frame sizes.
//!
//! Go's `.debug_frame` says no more, not even where `bp` is saved, and is as wrong as that table
//! in the assembly that switches stacks (`runtime/asm_amd64.s` and `sys_linux_amd64.s`).

use std::ops::Range;

use perfkit_common::arch::x86_64::register::{BP, SP};
use perfkit_common::unwind::{Kind, Rule, Saved};

use crate::arch::{Code, GoFunction};

/// No function that switches stacks is longer.
const SWITCH_BYTES: u64 = 1024;
const BELOW_RETURN: Saved = Saved(-2);
const BY_FRAME_POINTER: Rule =
    Rule::new(Kind::Offset, BP, 16, 0).saving(BELOW_RETURN, Saved::UNKNOWN);
const MOV_RSP_RSI: &[u8] = b"\x48\x89\xf4";
/// `sub rdi, rdx; mov [rsp], rdi`
const SAVE_DEPTH: &[u8] = b"\x48\x29\xd7\x48\x89\x3c\x24";

pub fn insert(function: &GoFunction, target: &mut dyn Code) {
    Rules { target, function }.insert();
}

/// Any frame starts with the caller's `bp`. Go preserves no other register.
fn by_size(kind: Kind, size: i32) -> Rule {
    if !(0..i32::MAX - 8).contains(&size) {
        return Rule::UNSUPPORTED;
    }
    let bp = if size == 0 { Saved::UNCHANGED } else { BELOW_RETURN };
    Rule::new(kind, SP, size + 8, 0).saving(bp, Saved::UNKNOWN)
}

struct Rules<'a> {
    target: &'a mut dyn Code,
    function: &'a GoFunction,
}

impl Rules<'_> {
    fn insert(&mut self) {
        let (Range { start, end }, name) = (self.function.code.clone(), &*self.function.name);
        let injected = matches!(name, "runtime.asyncPreempt" | "runtime.sigpanic0");
        let kind = if injected { Kind::Injected } else { Kind::Offset };
        for (range, size) in &self.function.sizes {
            self.target.insert(range.clone(), by_size(kind, *size));
        }
        match name {
            "runtime.sigreturn" | "runtime.sigreturn__sigaction" => {
                return self.target.insert(start.saturating_sub(1)..end, Rule::SIGNAL);
            }
            // The runtime stops here, but the interrupted code is known.
            "runtime.sigtramp" => {}
            "_rt0_amd64" | "_rt0_amd64_linux" => {
                return self.target.insert(start..end, Rule::OUTERMOST);
            }
            _ if self.function.is_top_frame => {
                return self.target.insert(start..end, Rule::OUTERMOST);
            }
            // The stack that these leave may already be in use on another thread, or be freed.
            "runtime.mcall" | "runtime.morestack" | "gogo" | "runtime.clone" => {
                let loads_sp = |code: &[u8]| matches!(code, [0x48 | 0x49, 0x8b, 0x60..=0x67]);
                let switch = self.find(start, 3, |code| loads_sp(code) || code == MOV_RSP_RSI);
                self.target.insert(switch.map_or(start, |at| at + 1)..end, Rule::OUTERMOST);
            }
            _ if !self.function.writes_stack_pointer => {}
            _ if name.starts_with("runtime.") || name == "time.now" => {
                self.insert_frame(BY_FRAME_POINTER);
                if name == "runtime.asmcgocall" {
                    self.insert_call_to_c();
                }
            }
            // Other people's assembly may use `bp` for anything.
            _ => self.insert_frame(Rule::GUESS),
        }
        self.insert_prologue(kind);
    }

    /// Inserts rules where the function has a frame. Before Go 1.21 some had none: `bp` is then their
    /// caller's, and leads past it.
    fn insert_frame(&mut self, rule: Rule) {
        let frameless = self.function.sizes.len() == 1;
        for (range, size) in self.function.sizes.iter().filter(|row| frameless || row.1 > 0) {
            self.target.insert(range.clone(), rule);
            // Before Go 1.21, `bp` was restored ahead of the final `add rsp, size`.
            let last = range.end.saturating_sub(4);
            if self.target.read(last, 3) == b"\x48\x83\xc4" {
                self.target.insert(last..last + 1, by_size(Kind::Offset, *size));
            }
        }
    }

    /// Inserts rules for the instructions that have a frame, but not yet a frame pointer.
    fn insert_prologue(&mut self, kind: Kind) {
        let Some((range, size)) = self.function.sizes.iter().find(|row| row.1 > 0) else { return };
        let (at, rule) = (range.start, by_size(kind, *size));
        let (store, point) = match self.target.read(at, 4)[..] {
            // `mov rbp, rsp`, after a push.
            [0x48, 0x89, 0xe5, _] => (0, 3),
            // `mov [rsp + n], rbp; lea rbp, [rsp + n]`
            [0x48, 0x89, 0x2c, 0x24] => (4, 4),
            [0x48, 0x89, 0x6c, 0x24] => (5, 5),
            [0x48, 0x89, 0xac, 0x24] => (8, 8),
            _ => return,
        };
        self.target.insert(at..at + store + point, rule);
        self.target.insert(at..at + store, rule.saving(Saved::UNCHANGED, Saved::UNKNOWN));
    }

    /// Inserts a rule from where `asmcgocall` has noted its place on the goroutine's stack to its return.
    fn insert_call_to_c(&mut self) -> Option<()> {
        let noted = self.find(self.function.code.start, SAVE_DEPTH.len(), |c| c == SAVE_DEPTH)?;
        let back = self.find(noted, 3, |code| code == MOV_RSP_RSI)? + 3;
        let size = self.function.sizes.iter().find(|row| row.0.contains(&noted))?.1;
        self.target.insert(noted + SAVE_DEPTH.len() as u64..back, by_size(Kind::Goroutine, size));
        // `mov [rsp + n], eax`, and the first byte of `pop rbp` or `ret`.
        self.target.insert(back..back + 5, by_size(Kind::Offset, size));
        Some(())
    }

    fn find(&self, from: u64, len: usize, test: impl Fn(&[u8]) -> bool) -> Option<u64> {
        let code = self.target.read(from, SWITCH_BYTES.min(self.function.code.end - from));
        Some(from + code.windows(len).position(test)? as u64)
    }
}
