//! What a function calls. That leads from an exported function to those that have no symbol.

use std::collections::BTreeSet;

use super::{ElfFile, cfi};
use crate::binaries::elf::Calls;

/// An interpreter's loop takes some tens of kilobytes.
const MAX_FUNCTION: u64 = 1 << 20;

pub fn of(binary: &ElfFile, start: u64) -> Option<Calls> {
    let own = cfi::function_at(binary, start)?;
    let code = binary.read_mapped(start, (own.end - start).min(MAX_FUNCTION))?;
    let transfers = (binary.elf().definition()?.transfers)(start, &code);
    let targets = transfers.iter().filter_map(|it| it.target).filter(|it| !own.contains(it));
    let targets = BTreeSet::from_iter(targets).into_iter().take(Calls::MAX_CALLEES);
    let returns = Vec::from_iter(transfers.iter().filter(|it| it.is_call).map(|it| it.end));
    Some(Calls {
        callees: targets.filter_map(|it| cfi::function_at(binary, it)).collect(),
        return_address: returns.get(returns.len() / 2).copied(),
    })
}
