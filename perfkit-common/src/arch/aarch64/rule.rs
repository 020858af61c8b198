//! How a rule holds arm64's registers.
//!
//! GCC saves the frame pointer and the link register at the bottom of a frame, and Clang at the top.
//! So a slot is counted either from the CFA or from the frame's base, which is `CFA - offset`.

use super::register::SP;
use crate::unwind::state::Lazy;
use crate::unwind::{Kind, Rule, Saved};

/// Bits of a rule's `extra`.
const HIGH_REGISTER: u8 = 1;
const FP_FROM_BASE: u8 = 2;
const LR_FROM_BASE: u8 = 4;

/// At a function's first and last instruction, and all through most leaves.
pub const FRAMELESS: Rule = new(Kind::Offset, SP, 0, Place::Unchanged, Place::Unchanged);
/// Just after `clone`: the parent is in a leaf, and the child, whose `x0` is 0, has no caller.
pub const AFTER_CLONE: Rule = new(Kind::Outermost, SP, 0, Place::Unchanged, Place::Unchanged);

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Unchanged,
    Unknown,
    /// So many bytes from the CFA.
    At(i64),
}

impl Place {
    /// Its slot, and `flag` if that is counted from the base.
    const fn encode(self, offset: i32, flag: u8) -> (Saved, u8) {
        const fn fits(bytes: i64) -> bool {
            bytes % 8 == 0 && bytes.unsigned_abs() < 127 * 8
        }
        match self {
            Self::Unchanged => (Saved::UNCHANGED, 0),
            Self::At(bytes) if bytes != 0 && fits(bytes) => (Saved((bytes / 8) as i8), 0),
            Self::At(bytes) if fits(bytes.saturating_add(offset as i64)) => {
                (Saved(((bytes + offset as i64) / 8) as i8), flag)
            }
            _ => (Saved::UNKNOWN, 0),
        }
    }

    #[inline(always)]
    fn decode(rule: Rule, saved: Saved, flag: u8) -> Self {
        let bytes = i64::from(saved.0) * 8;
        match saved {
            _ if rule.extra() & u64::from(flag) != 0 => Self::At(bytes - rule.offset()),
            Saved::UNCHANGED => Self::Unchanged,
            Saved::UNKNOWN => Self::Unknown,
            _ => Self::At(bytes),
        }
    }

    #[inline(always)]
    pub(super) fn follow(self, register: &mut Lazy, cfa: u64) {
        *register = match self {
            Self::Unchanged => return,
            Self::Unknown => Lazy::UNKNOWN,
            Self::At(bytes) => Lazy::at(cfa.wrapping_add_signed(bytes)),
        }
    }
}

pub const fn new(kind: Kind, register: u8, offset: i32, fp: Place, lr: Place) -> Rule {
    let (fp, lr) = (fp.encode(offset, FP_FROM_BASE), lr.encode(offset, LR_FROM_BASE));
    let high = if register > 15 { HIGH_REGISTER } else { 0 };
    Rule::new(kind, register, offset, high | fp.1 | lr.1).saving(fp.0, lr.0)
}

#[inline(always)]
pub fn register(rule: Rule) -> u8 {
    rule.register() | (rule.extra() as u8 & HIGH_REGISTER) << 4
}

#[inline(always)]
pub fn frame_pointer(rule: Rule) -> Place {
    Place::decode(rule, rule.frame_pointer(), FP_FROM_BASE)
}

#[inline(always)]
pub fn link(rule: Rule) -> Place {
    Place::decode(rule, rule.other(), LR_FROM_BASE)
}

/// Whether the return address is still in the link register.
#[inline(always)]
pub fn keeps_link(rule: Rule) -> bool {
    matches!(rule.kind(), Kind::Offset | Kind::Inferred) && link(rule) == Place::Unchanged
}
