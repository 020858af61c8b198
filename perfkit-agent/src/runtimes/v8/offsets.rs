//! The offsets in V8's objects.
//!
//! Node.js exports most of them for debuggers, as `v8dbg_*`. The rest come from the source of each
//! version, which is why only known versions are read.

use perfkit_common::runtimes::Memory;
use perfkit_common::runtimes::v8::Layout;

use crate::binaries::Binary;
use crate::profile::Map;

/// The major and minor versions in Node.js 18 to 26.
const VERSIONS: [(u32, u32); 10] =
    [(10, 1), (10, 2), (10, 8), (11, 3), (11, 8), (12, 4), (12, 9), (13, 6), (14, 1), (14, 6)];
pub const MAJOR: &str = "_ZN2v88internal7Version6major_E";
const MINOR: &str = "_ZN2v88internal7Version6minor_E";
const BYTECODE_SIZES: &str = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";
/// Each of three operand sizes has a row.
const MAX_BYTECODE_SIZES: u64 = 3 * 256;
/// From a pointer to an array to its first element.
pub const ELEMENTS: u32 = 15;

const WASM_FRAMES: [&str; 6] = [
    "frametype_WasmFrame",
    "frametype_JsToWasmFrame",
    "frametype_WasmToJsFrame",
    "frametype_WasmExitFrame",
    "frametype_WasmLiftoffSetupFrame",
    "frametype_WasmSegmentStartFrame",
];
const WRAPPER_TYPE: &str = "type_SharedFunctionInfoWrapper__SHARED_FUNCTION_INFO_WRAPPER_TYPE";
const TRUSTED_BYTES_TYPE: &str = "type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE";
const OTHERS: [&str; 26] = [
    "TaggedSize",
    "CodeKindBaseline",
    "DeoptimizationDataInliningPositionsIndex",
    "DeoptimizationDataLiteralArrayIndex",
    "DeoptimizationDataOptimizationIdIndex",
    "class_BytecodeArray__data__uintptr_t",
    "class_Code__flags__uint32_t",
    "class_Code__instruction_size__int",
    "class_Code__instruction_start__Address",
    "class_Code__instruction_start__uintptr_t",
    "class_InstructionStream__instruction_start__uintptr_t",
    "class_JSFunction__shared__SharedFunctionInfo",
    "class_Script__line_ends__Object",
    "class_Script__name__Object",
    "class_Script__source__Object",
    "class_SharedFunctionInfo__flags__int",
    "scopeinfo_idx_first_vars",
    "type_ByteArray__BYTE_ARRAY_TYPE",
    "type_BytecodeArray__BYTECODE_ARRAY_TYPE",
    "type_Code__CODE_TYPE",
    "type_DebugInfo__DEBUG_INFO_TYPE",
    "type_ScopeInfo__SCOPE_INFO_TYPE",
    "type_Script__SCRIPT_TYPE",
    "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE",
    WRAPPER_TYPE,
    TRUSTED_BYTES_TYPE,
];

/// Those of fields count from the pointers to their objects.
pub struct Offsets {
    pub layout: Layout,
    pub major: u32,
    pub code_positions: u32,
    pub data_literals: u32,
    pub data_inlined: u32,
    pub script_type: u32,
    pub script_source: u32,
    pub script_name: u32,
    /// Until V8 11.3 a function that is being debugged leads to its script through one of these.
    pub debug_info_type: u32,
    pub byte_array_types: [u32; 2],
    /// Whether a `ScopeInfo` has its place in the source before its variables, or else after the names.
    pub has_position_first: bool,
    /// Empty in a stripped file that does not export them.
    pub bytecode_sizes: Vec<u8>,
    regular_expression_kind: u32,
}

impl Offsets {
    /// `None` if the file has no V8. The error describes a build that is not known.
    pub fn of(binary: &Binary) -> Option<Result<Self, String>> {
        let names = Vec::from_iter(OTHERS.into_iter().chain(WASM_FRAMES));
        let symbols = names.iter().map(|name| format!("v8dbg_{name}"));
        let found =
            binary.symbols(&Vec::from_iter(symbols.chain([MAJOR, MINOR].map(String::from))), false);
        // A constant that is 0 has no bytes in the file.
        let value = |at: u64| binary.integer(at).unwrap_or(0) as u32;
        let values = names.into_iter().chain([MAJOR, MINOR]).zip(found);
        let values = Map::from_iter(values.filter_map(|(name, it)| Some((name, value(it?.start)))));
        let version = (*values.get(MAJOR)?, *values.get(MINOR)?);
        let build = format!("V8 {}.{}", version.0, version.1);
        if values.get("TaggedSize") == Some(&4) {
            return Some(Err(format!("{build} with compressed pointers")));
        }
        let get = |name: &str| values.get(name).copied().filter(|&value| value < 1 << 16);
        let Some(mut offsets) =
            VERSIONS.contains(&version).then(|| Self::from(version, get)).flatten()
        else {
            return Some(Err(build));
        };
        let (offset, _, len) = binary.elf().code().max_by_key(|&(_, _, len)| len)?;
        (offsets.layout.text_offset, offsets.layout.text_len) = (offset, len);
        if let [Some(table)] = &binary.symbols(&[BYTECODE_SIZES], true)[..] {
            let len = (table.end - table.start).min(MAX_BYTECODE_SIZES);
            offsets.bytecode_sizes = binary.read_mapped(table.start, len).unwrap_or_default();
        }
        Some(Ok(offsets))
    }

    /// Every value is less than 2¹⁶.
    fn from(version: (u32, u32), get: impl Fn(&str) -> Option<u32>) -> Option<Self> {
        let field = |name| get(name)?.checked_sub(1);
        let element = |name, in_10| ELEMENTS + 8 * get(name).unwrap_or(in_10);
        let exported = || {
            let start = field("class_Code__instruction_start__Address");
            let start = start.or(field("class_Code__instruction_start__uintptr_t"))?;
            Some([
                start,
                field("class_Code__flags__uint32_t")?,
                field("class_Code__instruction_size__int")?,
            ])
        };
        let [code_start, code_flags, code_size] = match version {
            (11, 3) => [39, 47, 55],
            (11, 8) => [31, 39, 43],
            _ => exported()?,
        };
        let code_data = if version < (11, 8) { 15 } else { 7 };
        let stream = get("class_InstructionStream__instruction_start__uintptr_t");
        let data_number = element("DeoptimizationDataOptimizationIdIndex", 5);
        let shared_flags = field("class_SharedFunctionInfo__flags__int")?;
        let first_variable = get("scopeinfo_idx_first_vars")?;
        let bit = |name| 1u64.checked_shl(get(name)?);
        let layout = Layout {
            text_offset: 0,
            text_len: 0,
            wasm_frames: WASM_FRAMES.into_iter().filter_map(bit).fold(0, |all, bit| all | bit),
            stream_code: stream.map_or(0, |header| header.saturating_sub(8)),
            code_start,
            code_type: get("type_Code__CODE_TYPE")?,
            code_size,
            code_flags,
            code_data,
            baseline_kind: get("CodeKindBaseline")?,
            data_number,
            data_shared: data_number + 8,
            shared_is_wrapped: get(WRAPPER_TYPE).is_some().into(),
            function_shared: field("class_JSFunction__shared__SharedFunctionInfo")?,
            shared_type: get("type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE")?,
            shared_data: 7,
            // These have kept their distance from the flags, under names that change.
            shared_scope: shared_flags.checked_sub(32)?,
            shared_script: shared_flags.checked_sub(16)?,
            shared_flags,
            script_id: field("class_Script__line_ends__Object")? + 8,
            scope_type: get("type_ScopeInfo__SCOPE_INFO_TYPE")?,
            scope_variables: 7 + 8 * first_variable,
            scope_flags_shift: if version < (12, 9) { 32 } else { 0 },
            bytecode_type: get("type_BytecodeArray__BYTECODE_ARRAY_TYPE")?,
            bytecode_positions: if version.0 < 12 { 31 } else { 23 },
            bytecode_start: field("class_BytecodeArray__data__uintptr_t")?,
            unused: 0,
        };
        let bytes = get("type_ByteArray__BYTE_ARRAY_TYPE")?;
        Some(Self {
            layout,
            major: version.0,
            code_positions: code_data + 8,
            data_literals: element("DeoptimizationDataLiteralArrayIndex", 2),
            data_inlined: element("DeoptimizationDataInliningPositionsIndex", 7),
            script_type: get("type_Script__SCRIPT_TYPE")?,
            script_source: field("class_Script__source__Object")?,
            script_name: field("class_Script__name__Object")?,
            debug_info_type: get("type_DebugInfo__DEBUG_INFO_TYPE")?,
            byte_array_types: [bytes, get(TRUSTED_BYTES_TYPE).unwrap_or(bytes)],
            has_position_first: first_variable > 3,
            bytecode_sizes: Vec::new(),
            regular_expression_kind: if version < (14, 6) { 3 } else { 4 },
        })
    }

    pub fn is_regular_expression(&self, code: u64, memory: &mut impl Memory) -> bool {
        memory.field(code, self.layout.code_flags) as u32 & 15 == self.regular_expression_kind
    }

    /// Every type is that of a small map, and every field is somewhere near.
    #[cfg(any(test, feature = "fuzz"))]
    pub fn imagined(major: u32) -> Self {
        let value = |name: &str| match name {
            _ if name.starts_with("type_") => Some(0),
            _ if name.starts_with("class_") => Some(40 + name.len() as u32 % 4 * 8),
            _ => Some(name.len() as u32 % 8),
        };
        let offsets = Self::from((major, 3), value).expect("every name has a value");
        Self { bytecode_sizes: vec![2; MAX_BYTECODE_SIZES as usize], ..offsets }
    }
}
