//! Hands the functions of a Go program to the architecture's rules.

use super::TableBuilder;
use crate::arch::GoFunction;
use crate::binaries::parse::go::{Module, Table};

/// What a few reads of the file count for, in bytes of instructions.
const FUNCTION_WORK: u64 = 1024;

pub fn insert(module: &Module, builder: &mut TableBuilder<'_>) {
    let table = Table::new(builder.binary, module);
    // A signal trampoline just after the range has a rule for the byte before it.
    for function in table.functions(builder.range.start..builder.range.end.saturating_add(1)) {
        let sizes = function.frame_sizes();
        if !builder.spend(FUNCTION_WORK + 16 * sizes.len() as u64) {
            return;
        }
        if !sizes.is_empty() {
            let function = GoFunction {
                name: function.name().unwrap_or_default(),
                is_top_frame: function.is_top_frame(),
                writes_stack_pointer: function.writes_stack_pointer(),
                code: function.code,
                sizes,
            };
            (builder.definition.go_rules)(&function, builder);
        }
    }
}
