//! Where V8 keeps things, in a build whose pointers are not compressed.

use bytemuck::{Pod, Zeroable};

use crate::runtimes::Memory;

/// A `Map`'s `instance_type`.
const MAP_TYPE: u32 = 11;
/// In a `ScopeInfo`: its flags, and how many variables it has in its context.
const SCOPE_FLAGS: u32 = 7;
const SCOPE_LOCALS: u32 = 23;
/// From so many on, their names are in a table of their own.
const MAX_INLINED_NAMES: u64 = 75;
const HAS_CLASS_VARIABLE: u64 = 1 << 10;
const HAS_NAME: u64 = 3 << 12;
const HAS_INFERRED_NAME: u64 = 1 << 14;
/// The object in a `SharedFunctionInfoWrapper`, and the bytecode in an `InterpreterData`.
pub(super) const FIRST_FIELD: u32 = 7;

/// Whether a word points to an object. Such a pointer is one more than the address.
#[inline(always)]
pub fn is_object(word: u64) -> bool {
    word & 0xff00_0000_0000_0007 == 1
}

/// The offsets of fields count from the pointers to their objects.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Layout {
    /// The offsets in its file of the code that the builtins are part of. V8 may map them twice.
    pub text_offset: u64,
    pub text_len: u64,
    /// A bit for each type of frame that WebAssembly has.
    pub wasm_frames: u64,
    /// The distance back from the first instruction to the pointer to the `Code`. It is 0 before
    /// V8 11, where the `Code` itself precedes the instructions, by `code_start`.
    pub stream_code: u32,
    pub code_start: u32,
    pub code_type: u32,
    pub code_size: u32,
    pub code_flags: u32,
    /// The bytecode of baseline code, and the `DeoptimizationData` of optimized code.
    pub code_data: u32,
    /// The kinds after this one are optimized.
    pub baseline_kind: u32,
    pub data_number: u32,
    pub data_shared: u32,
    pub shared_is_wrapped: u32,
    pub function_shared: u32,
    /// In a `SharedFunctionInfo`.
    pub shared_type: u32,
    pub shared_data: u32,
    pub shared_scope: u32,
    pub shared_script: u32,
    /// Its number in its script is in the upper half of this word.
    pub shared_flags: u32,
    pub script_id: u32,
    pub scope_type: u32,
    pub scope_variables: u32,
    pub scope_flags_shift: u32,
    pub bytecode_type: u32,
    pub bytecode_positions: u32,
    pub bytecode_start: u32,
    pub unused: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tier {
    /// A regular expression or a stub.
    Other,
    Baseline,
    Optimized,
}

/// A piece of code that V8 has compiled.
#[derive(Clone, Copy)]
pub struct Compiled {
    /// Its `Code`.
    pub object: u64,
    pub tier: Tier,
    pub data: u64,
}

impl Layout {
    #[inline(always)]
    pub fn type_of(&self, object: u64, memory: &mut impl Memory) -> u32 {
        let map = memory.peek(object.wrapping_sub(1));
        if is_object(map) { memory.field(map, MAP_TYPE) as u32 & 0xffff } else { u32::MAX }
    }

    /// The `Code` whose instructions start at an address, or 0.
    #[inline(always)]
    pub fn code_starting_at(&self, start: u64, memory: &mut impl Memory) -> u64 {
        if self.stream_code == 0 {
            let code = start.wrapping_sub(self.code_start.into());
            return if self.type_of(code, memory) == self.code_type { code } else { 0 };
        }
        let code = memory.peek(start.wrapping_sub(self.stream_code.into()));
        if is_object(code) && memory.field(code, self.code_start) == start { code } else { 0 }
    }

    #[inline(always)]
    pub fn compiled(&self, object: u64, memory: &mut impl Memory) -> Compiled {
        let kind = memory.field(object, self.code_flags) as u32 & 15;
        let tier = match kind.cmp(&self.baseline_kind) {
            core::cmp::Ordering::Less => Tier::Other,
            core::cmp::Ordering::Equal => Tier::Baseline,
            core::cmp::Ordering::Greater => Tier::Optimized,
        };
        Compiled { object, tier, data: memory.field(object, self.code_data) }
    }

    /// The function that optimized code with this data was compiled for.
    #[inline(always)]
    pub fn outermost(&self, data: u64, memory: &mut impl Memory) -> u64 {
        let shared = memory.field(data, self.data_shared);
        if self.shared_is_wrapped == 0 { shared } else { memory.field(shared, FIRST_FIELD) }
    }

    /// Whether a function has this bytecode: by itself, in its baseline code, or in the data for a
    /// copy of the interpreter's entry.
    #[inline(always)]
    pub(super) fn has_bytecode(
        &self,
        shared: u64,
        bytecode: u64,
        memory: &mut impl Memory,
    ) -> bool {
        let data = memory.field(shared, self.shared_data);
        is_object(bytecode)
            && (data == bytecode
                || memory.field(data, self.code_data) == bytecode
                || memory.field(data, FIRST_FIELD) == bytecode)
    }

    /// The addresses in a `ScopeInfo` of the function's name and of the one that V8 has inferred
    /// for it, either of which may be 0, and of whatever follows them.
    #[inline(always)]
    pub fn name_slots(&self, scope: u64, memory: &mut impl Memory) -> [u64; 3] {
        let flags = memory.field(scope, SCOPE_FLAGS) >> (self.scope_flags_shift % 64);
        let locals = memory.field(scope, SCOPE_LOCALS) >> 32;
        let names = if locals < MAX_INLINED_NAMES { locals } else { 1 };
        let has = |flag: u64| u64::from(flags & flag != 0);
        let before = names + locals + has(HAS_CLASS_VARIABLE);
        let name = scope.wrapping_add(u64::from(self.scope_variables) + before * 8);
        let inferred = name.wrapping_add(has(HAS_NAME) * 16);
        let rest = inferred.wrapping_add(has(HAS_INFERRED_NAME) * 8);
        [name.wrapping_mul(has(HAS_NAME)), inferred.wrapping_mul(has(HAS_INFERRED_NAME)), rest]
    }
}
