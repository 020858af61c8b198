//! Identifies blobs and methods.

use super::name;
use crate::frame::mix;
use crate::runtimes::{CodeRef, Layouts, Memory, kind};

/// The blob at an address. No two compilations have the same id.
#[inline(always)]
pub fn identify_blob(layouts: &Layouts, blob: u64, name: u64, memory: &mut impl Memory) -> CodeRef {
    let stamp = match name {
        name::COMPILED | name::NATIVE_WRAPPER => {
            memory.field(blob, layouts.hotspot.compile_id) & 0xffff_ffff
        }
        _ => name,
    };
    CodeRef::new(layouts.salt, kind::JAVA_BLOB, blob, stamp)
}

/// The method at an address, unless that cannot be one.
#[inline(always)]
pub fn identify_method(
    layouts: &Layouts,
    method: u64,
    memory: &mut impl Memory,
) -> Option<CodeRef> {
    let at = &layouts.hotspot;
    let constant = memory.field(method, at.method_const);
    let pool = memory.field(constant, at.const_pool);
    let class = memory.field(pool, at.pool_class);
    let name = memory.field(class, at.class_name);
    // A symbol starts with a random hash, its length, and a count of references, which changes.
    let symbol = memory.peek(name) & !at.symbol_references;
    let stamp = mix(mix(name, symbol), memory.field(constant, at.const_code_size));
    (symbol != 0).then_some(CodeRef::new(layouts.salt, kind::JAVA_METHOD, method, stamp))
}
