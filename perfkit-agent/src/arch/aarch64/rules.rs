//! From a row of DWARF call frame information to an unwind rule, on arm64.

use gimli::{AArch64, CfaRule, RegisterRule};
use perfkit_common::arch::aarch64::register::SP;
use perfkit_common::arch::aarch64::rule::{self, Place};
use perfkit_common::unwind::{Kind, Rule};

use crate::arch::Description;

pub fn convert(description: &Description<'_, '_>) -> Rule {
    if description.row.register(description.return_column) == Some(RegisterRule::Undefined) {
        return Rule::OUTERMOST;
    }
    with_caller(description).unwrap_or(Rule::UNSUPPORTED)
}

/// Whether the return address is signed makes no difference, since the step strips every one.
fn with_caller(&Description { row, return_column, .. }: &Description<'_, '_>) -> Option<Rule> {
    let &CfaRule::RegisterAndOffset { register: base, offset } = row.cfa() else { return None };
    let number = |register: gimli::Register| u8::try_from(register.0).ok().filter(|&it| it <= SP);
    let place = |register| match row.register(register) {
        None | Some(RegisterRule::SameValue) => Place::Unchanged,
        Some(RegisterRule::Offset(offset)) => Place::At(offset),
        Some(_) => Place::Unknown,
    };
    let (offset, frame_pointer) = (offset.try_into().ok()?, place(AArch64::X29));
    let holder = match row.register(return_column) {
        Some(RegisterRule::Register(holder)) => holder,
        None | Some(RegisterRule::SameValue) if return_column != AArch64::X30 => return_column,
        _ => {
            return Some(rule::new(
                Kind::Offset,
                number(base)?,
                offset,
                frame_pointer,
                place(return_column),
            ));
        }
    };
    let holder = number(holder).filter(|_| base == AArch64::SP)?;
    Some(rule::new(Kind::ReturnInRegister, holder, offset, frame_pointer, Place::Unchanged))
}
