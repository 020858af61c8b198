//! Identifies functions and compiled code. What the collector has moved gets a new id.

use super::{Compiled, Layout, Tier};
use crate::frame::mix;
use crate::runtimes::{CodeRef, Layouts, Memory, kind};

/// A string's hash and length.
const STRING_HASH: u32 = 7;

/// No two functions of an isolate have the same script and the same number in it.
#[inline(always)]
fn stamp(at: &Layout, shared: u64, memory: &mut impl Memory) -> u64 {
    let script = memory.field(shared, at.shared_script);
    let number = memory.field(shared, at.shared_flags) >> 32;
    mix(mix(shared, script), memory.field(script, at.script_id) | number)
}

/// A `SharedFunctionInfo` that runs this bytecode or, given 0, any code.
#[inline(always)]
pub fn identify_function(
    layouts: &Layouts,
    shared: u64,
    bytecode: u64,
    memory: &mut impl Memory,
) -> CodeRef {
    let stamp = stamp(&layouts.v8, shared, memory);
    CodeRef { owner: shared, ..CodeRef::new(layouts.salt, kind::V8_FUNCTION, bytecode, stamp) }
}

/// The code whose instructions start at `start`. Only baseline code needs its function for that.
#[inline(always)]
pub fn identify_code(
    layouts: &Layouts,
    start: u64,
    compiled: Compiled,
    shared: u64,
    memory: &mut impl Memory,
) -> CodeRef {
    let stamp = match compiled.tier {
        Tier::Other => 0,
        Tier::Baseline => stamp(&layouts.v8, shared, memory),
        Tier::Optimized => memory.field(compiled.data, layouts.v8.data_number),
    };
    let stamp = mix(mix(compiled.object, compiled.data), stamp);
    CodeRef { owner: shared, ..CodeRef::new(layouts.salt, kind::V8_CODE, start, stamp) }
}

/// The hash of a function's name. A dead function may look whole when that is another string.
#[inline(always)]
pub fn witness(at: &Layout, shared: u64, memory: &mut impl Memory) -> u64 {
    let scope = memory.field(shared, at.shared_scope);
    let [slot, ..] = at.name_slots(scope, memory);
    let name = memory.peek(slot);
    memory.field(name, STRING_HASH)
}
