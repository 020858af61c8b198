//! The tables in which libjvm describes its own structures, for debuggers.

use perfkit_common::runtimes::Memory;

use crate::binaries::Binary;
use crate::profile::Map;
use crate::runtimes::LiveMemory;

/// Real tables have fewer than a thousand.
const MAX_ENTRIES: u64 = 1 << 12;

const EXPORTS: [&str; 11] = [
    "gHotSpotVMStructs",
    "gHotSpotVMStructEntryArrayStride",
    "gHotSpotVMStructEntryTypeNameOffset",
    "gHotSpotVMStructEntryFieldNameOffset",
    "gHotSpotVMStructEntryIsStaticOffset",
    "gHotSpotVMStructEntryOffsetOffset",
    "gHotSpotVMStructEntryAddressOffset",
    "gHotSpotVMTypes",
    "gHotSpotVMTypeEntryArrayStride",
    "gHotSpotVMTypeEntryTypeNameOffset",
    "gHotSpotVMTypeEntrySizeOffset",
];

/// Where the variables that lead to the tables are in a file.
#[derive(Clone, Copy, Default)]
pub struct Exports([u64; EXPORTS.len()]);

impl Exports {
    pub fn of(binary: &Binary) -> Option<Self> {
        let found: Option<Vec<_>> = binary.addresses(EXPORTS).into_iter().collect();
        found?.try_into().ok().map(Self)
    }
}

/// The offset of each `Class::field`, the address of each static one, and the size of each `Class`.
pub struct Structs(Box<Lookup>);

type Lookup = dyn Fn(&str) -> Option<u64> + Send;

impl Structs {
    /// They are incomplete until libjvm's constructors have run.
    pub fn read(memory: &mut LiveMemory, exports: &Exports, bias: u64) -> Self {
        let values = exports.0.map(|address| memory.peek(bias.wrapping_add(address)));
        let [fields, stride, class, name, is_static, offset, address, ..] = values;
        let [.., types, type_stride, type_name, size] = values;
        let mut all = Map::default();
        for index in 0..MAX_ENTRIES {
            let entry = fields.wrapping_add(stride.wrapping_mul(index));
            let [class, name, is_static, offset, address] =
                [class, name, is_static, offset, address]
                    .map(|at| memory.peek(entry.wrapping_add(at)));
            if class == 0 {
                break;
            }
            let key = format!("{}::{}", memory.c_string(class), memory.c_string(name));
            all.insert(key, if is_static as u32 == 0 { offset } else { address });
        }
        for index in 0..MAX_ENTRIES {
            let entry = types.wrapping_add(type_stride.wrapping_mul(index));
            let [name, size] = [type_name, size].map(|at| memory.peek(entry.wrapping_add(at)));
            if name == 0 {
                break;
            }
            all.insert(memory.c_string(name), size);
        }
        Self(Box::new(move |name| all.get(name).copied()))
    }

    /// Every field is somewhere in the first kilobyte.
    #[cfg(any(test, feature = "fuzz"))]
    pub fn imagined(version: u32) -> Self {
        let place = |name: &str| {
            name.bytes().fold(0, |sum, byte| (sum * 31 + u64::from(byte)) % 127) * 8 + 8
        };
        Self(Box::new(move |name| match name {
            "PcDesc" => Some(16),
            "PcDesc::_pc_offset" => Some(0),
            "PcDesc::_scope_decode_offset" => Some(4),
            "Threads::_thread_list" => (version <= 11).then(|| place(name)),
            "InstanceKlass::_fieldinfo_stream" => (version >= 21).then(|| place(name)),
            _ => (version >= 25 || !name.contains("immutable")).then(|| place(name)),
        }))
    }

    pub fn address(&self, name: &str) -> Option<u64> {
        self.0(name).filter(|&address| address != 0)
    }

    /// An offset or a size.
    pub fn get(&self, name: &str) -> Option<u32> {
        u32::try_from(self.0(name)?).ok()
    }
}
