//! From a row of DWARF call frame information to an unwind rule, on x86-64.

use gimli::{CfaRule, Operation, Register, RegisterRule, X86_64};
use perfkit_common::unwind::{Kind, Rule, Saved};

use crate::arch::{Bytes, Description};

pub fn convert(&Description { row, operations, .. }: &Description<'_, '_>) -> Rule {
    let frame = match (row.register(X86_64::RA), row.cfa()) {
        (Some(RegisterRule::Undefined), _) => return Rule::OUTERMOST,
        (Some(RegisterRule::Offset(-8)), &CfaRule::RegisterAndOffset { register, offset }) => {
            rule(Kind::Offset, register, offset, 0)
        }
        (Some(RegisterRule::Offset(-8)), CfaRule::Expression(expression)) => {
            from_expression(&operations(expression))
        }
        (
            Some(RegisterRule::Register(register)),
            &CfaRule::RegisterAndOffset { register: X86_64::RSP, offset },
        ) => rule(Kind::ReturnInRegister, register, offset, 0),
        _ => None,
    };
    let Some(frame) = frame else { return Rule::UNSUPPORTED };
    let saved = |register| match row.register(register) {
        None | Some(RegisterRule::SameValue) => Saved::UNCHANGED,
        Some(RegisterRule::Offset(offset)) if offset % 8 == 0 => match i8::try_from(offset / 8) {
            Ok(slot) if slot != 0 && Saved(slot) != Saved::AT_BASE => Saved(slot),
            _ => Saved::UNKNOWN,
        },
        Some(RegisterRule::Expression(at)) => match operations(&at)[..] {
            [Operation::RegisterOffset { register, offset: 0, .. }]
                if frame.kind() == Kind::Indirect
                    && register == Register(frame.register().into()) =>
            {
                Saved::AT_BASE
            }
            _ => Saved::UNKNOWN,
        },
        Some(_) => Saved::UNKNOWN,
    };
    frame.saving(saved(X86_64::RBP), saved(X86_64::RBX))
}

fn rule(kind: Kind, register: Register, offset: i64, extra: u64) -> Option<Rule> {
    let register = u8::try_from(register.0).ok().filter(|&number| number < 16)?;
    Some(Rule::new(kind, register, offset.try_into().ok()?, extra.try_into().ok()?))
}

fn from_expression(operations: &[Operation<Bytes<'_>>]) -> Option<Rule> {
    use Operation::{
        And, Deref, Ge, Mul, Plus, PlusConstant, RegisterOffset, Shl, UnsignedConstant,
    };
    let [RegisterOffset { register, offset, .. }, ref rest @ ..] = *operations else { return None };
    let words_after = |rest: &[Operation<Bytes<'_>>]| match *rest {
        [] => Some(0),
        [PlusConstant { value }] if value % 8 == 0 => Some(value / 8),
        _ => None,
    };
    match *rest {
        [] => rule(Kind::Offset, register, offset, 0),
        [Deref { size: 8, .. }, ref rest @ ..] => {
            rule(Kind::Indirect, register, offset, words_after(rest)?)
        }
        _ if register != X86_64::RSP => None,
        [
            RegisterOffset { register: index, offset: 0, .. },
            UnsignedConstant { value: 8 },
            Mul,
            Plus,
            Deref { size: 8, .. },
            ref rest @ ..,
        ] => rule(Kind::Indexed, index, offset, words_after(rest)?),
        [
            RegisterOffset { register: X86_64::RA, offset: 0, .. },
            UnsignedConstant { value: 15 },
            And,
            UnsignedConstant { value: pushed_from },
            Ge,
            UnsignedConstant { value: 3 },
            Shl,
            Plus,
        ] => rule(Kind::Plt, register, offset, pushed_from),
        _ => None,
    }
}
