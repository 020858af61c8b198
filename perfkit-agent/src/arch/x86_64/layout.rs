//! A function's frame at one instruction.

use perfkit_common::arch::x86_64::register::{BP, BX, SP};
use perfkit_common::unwind::{Kind, Rule, Saved};

use super::instruction::{Change, Effect};
use crate::arch::search::{self, Instruction, Layout as _};

/// The callee-saved registers that a rule follows.
const FOLLOWED: [u8; 2] = [BP, BX];
/// A frame pointer is a copy of the stack pointer, made just after pushing the last one.
const FRAME_POINTER: (u8, i32) = (BP, 16);
const SAVED_FRAME_POINTER: Saved = Saved(-2);

#[derive(Clone, Copy, PartialEq)]
pub struct Layout {
    /// The bytes from the stack pointer up to the CFA, unless they vary.
    depth: Option<i32>,
    /// A register that holds a copy of the stack pointer, and the bytes from that to the CFA.
    copy: Option<(u8, i32)>,
    spill: Option<Spill>,
    saved: [Saved; 2],
}

/// Where a function that has realigned the stack has stored its copy of the stack pointer.
#[derive(Clone, Copy, PartialEq)]
struct Spill {
    register: u8,
    offset: i32,
    /// The bytes from the copy to the CFA.
    depth: i32,
}

impl search::Layout for Layout {
    type Effect = Change;
    const ENTRY: Self =
        Self { depth: Some(8), copy: None, spill: None, saved: [Saved::UNCHANGED; 2] };

    /// `None` if the instruction would pop the return address, or use the caller's `bp`. The second
    /// shows a frame pointer that was set up elsewhere, as in most of V8's built-in functions.
    fn after(mut self, instruction: &Instruction<Change>) -> Option<Self> {
        if instruction.effect.follows_bp && self.saved[0] == Saved::UNCHANGED {
            return None;
        }
        let before = self.depth;
        match instruction.effect.effect {
            Effect::None | Effect::Nop => return Some(self),
            Effect::Push(register) => {
                self.assign(SP, SP, -8);
                self.store(register, 0);
            }
            Effect::Pop(register) => self.pop(register),
            // GCC may realign the stack first, and build a frame under a copy of the return address.
            Effect::Move { to: BP, from: SP, offset: 0 }
                if self.depth.is_none() && self.saved[0] == Saved::UNKNOWN =>
            {
                (self.depth, self.copy) = (Some(FRAME_POINTER.1), Some(FRAME_POINTER));
                self.saved[0] = SAVED_FRAME_POINTER;
            }
            Effect::Move { to, from, offset } => self.assign(to, from, offset),
            Effect::Store { from, offset } => self.store(from, offset),
            Effect::Leave => {
                self.assign(SP, BP, 0);
                self.pop(BP);
            }
            Effect::Reload => {
                let spill = self.spill.take();
                self.depth = spill.map(|spill| spill.depth);
            }
            Effect::Overwrite(register) => self.overwrite(register),
        }
        match self.depth {
            Some(..8) => None,
            Some(8) if before != Some(8) => Some(Self::ENTRY),
            _ => Some(self),
        }
    }

    fn agrees_with(self, other: Self) -> Option<bool> {
        match self.depth.zip(other.depth) {
            _ if self.has_frame_pointer() && other.has_frame_pointer() => Some(true),
            Some((ours, theirs)) => Some(ours == theirs),
            None => None,
        }
    }

    fn rule(self) -> Option<Rule> {
        let (register, offset, words) = match (self.depth, self.spill, self.copy) {
            _ if self.has_frame_pointer() => return None,
            (Some(depth), ..) => (SP, depth, 0),
            (_, Some(Spill { register, offset, depth: depth @ 8.. }), _) if depth % 8 == 0 => {
                (register, offset, (depth / 8).try_into().ok()?)
            }
            (.., copy) => copy.map(|(register, depth)| (register, depth, 0))?,
        };
        let [bp, bx] = self.saved;
        Some(Rule::new(Kind::Inferred, register, offset, words).saving(bp, bx))
    }

    fn has_frame_pointer(self) -> bool {
        self.copy == Some(FRAME_POINTER) && self.saved[0] == SAVED_FRAME_POINTER
    }

    fn has_frame(self) -> bool {
        self.depth != Self::ENTRY.depth
    }

    fn suits_call(self) -> Option<bool> {
        self.depth.map(|depth| depth % 16 == 0)
    }
}

impl Layout {
    fn assign(&mut self, to: u8, from: u8, offset: i32) {
        let copied = self.copy.filter(|copy| copy.0 == from).map(|copy| copy.1);
        let depth = if from == SP { self.depth } else { copied };
        let depth = depth.and_then(|depth| depth.checked_sub(offset));
        let spill = self.spill.filter(|spill| spill.register == SP && from == SP);
        self.overwrite(to);
        if let (Some(spill), SP | BP) = (spill, to) {
            let offset = spill.offset.checked_sub(offset);
            self.spill = offset.map(|offset| Spill { register: to, offset, ..spill });
        }
        match depth {
            _ if to == SP => self.depth = depth,
            Some(depth) if !self.has_frame_pointer() => self.copy = Some((to, depth)),
            _ => {}
        }
    }

    fn overwrite(&mut self, register: u8) {
        self.depth = self.depth.filter(|_| register != SP);
        self.copy = self.copy.filter(|copy| copy.0 != register);
        self.spill = self.spill.filter(|spill| spill.register != register);
        self.change(register, Saved::UNCHANGED, Saved::UNKNOWN);
    }

    fn store(&mut self, register: u8, offset: i32) {
        if let (None, Some((copy, depth))) = (self.depth, self.copy)
            && copy == register
        {
            self.spill.get_or_insert(Spill { register: SP, offset, depth });
        }
        self.change(register, Saved::UNCHANGED, self.slot(offset));
    }

    fn pop(&mut self, register: u8) {
        let slot = self.slot(0);
        self.assign(SP, SP, 8);
        self.overwrite(register);
        if slot != Saved::UNKNOWN {
            self.change(register, slot, Saved::UNCHANGED);
        }
    }

    /// The word at this offset from the stack pointer.
    fn slot(&self, offset: i32) -> Saved {
        let bytes = self.depth.and_then(|depth| offset.checked_sub(depth));
        let words = bytes.filter(|&bytes| bytes < 0 && bytes % 8 == 0).map(|bytes| bytes / 8);
        words.and_then(|words| words.try_into().ok()).map_or(Saved::UNKNOWN, Saved)
    }

    fn change(&mut self, register: u8, from: Saved, to: Saved) {
        for (saved, followed) in self.saved.iter_mut().zip(FOLLOWED) {
            if followed == register && *saved == from {
                *saved = to;
            }
        }
    }
}
