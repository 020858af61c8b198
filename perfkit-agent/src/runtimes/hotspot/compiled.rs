//! The methods and lines at each instruction of an `nmethod`, inlined ones too.
//!
//! The compilers describe only calls and safepoints. Any other instruction is given to the next one.

use std::collections::BTreeSet;
use std::sync::Arc;

use perfkit_common::runtimes::{Layouts, Memory};

use super::Structs;
use super::method::{LANGUAGE, Method, Methods};
use super::stream::Encoding;
use crate::profile::Map;
use crate::runtimes::code::{MAX_INLINING, Scope};
use crate::runtimes::{Code, LiveMemory};

/// For each of the two tables.
const MAX_TABLE: u64 = 2 << 20;
const MAX_SCOPES: usize = 1 << 15;
const MAX_METHOD_BYTES: usize = 4 << 20;
const METHODS_AT_ONCE: usize = 32;
const MAX_METHODS: u32 = 1 << 12;
/// Frozen frames do not lead back to it, and a stack is the same whether it has any or not.
const CONTINUATION_ENTRY: &str = "jdk.internal.vm.Continuation.enterSpecial";

/// The fields that tell where an `nmethod`'s tables are.
enum Tables {
    /// After its code, at distances from its start. From 9 on, the scopes have an address instead.
    Inside { scopes_have_address: bool, scopes: u32, places: u32, places_end: u32, metadata: u32 },
    /// Since 25, in two allocations of their own.
    Outside {
        fixed: u32,
        fixed_size: u32,
        places: u32,
        scopes: u32,
        mutable: u32,
        relocations: u32,
    },
}

pub struct Compiled {
    encoding: Encoding,
    tables: Tables,
    method: u32,
    /// A `PcDesc`: its size, and its fields.
    place_size: u32,
    place_offset: u32,
    place_scope: u32,
}

impl Compiled {
    pub fn new(structs: &Structs, encoding: Encoding) -> Option<Self> {
        let places = structs.get("nmethod::_scopes_pcs_offset")?;
        let address = structs.get("CompiledMethod::_scopes_data_begin");
        let tables = match structs.get("nmethod::_immutable_data") {
            Some(fixed) => Tables::Outside {
                fixed,
                fixed_size: structs.get("nmethod::_immutable_data_size")?,
                places,
                scopes: structs.get("nmethod::_scopes_data_offset")?,
                mutable: structs.get("CodeBlob::_mutable_data")?,
                relocations: structs.get("CodeBlob::_relocation_size")?,
            },
            None => Tables::Inside {
                scopes_have_address: address.is_some(),
                scopes: address.or(structs.get("nmethod::_scopes_data_offset"))?,
                places,
                places_end: structs.get("nmethod::_dependencies_offset")?,
                metadata: structs.get("nmethod::_metadata_offset")?,
            },
        };
        Some(Self {
            encoding,
            tables,
            method: structs.get("nmethod::_method").or(structs.get("CompiledMethod::_method"))?,
            place_size: structs.get("PcDesc").filter(|&size| size >= 8)?,
            place_offset: structs.get("PcDesc::_pc_offset")?,
            place_scope: structs.get("PcDesc::_scope_decode_offset")?,
        })
    }

    /// Its offsets count from the start of the blob.
    pub fn read(
        &self,
        memory: &mut LiveMemory,
        layouts: &Layouts,
        methods: &mut Methods,
        blob: u64,
    ) -> Option<Code> {
        let method = memory.field(blob, self.method);
        let function = methods.get(memory, layouts, method)?.function.clone();
        let mut code = Code::hidden(LANGUAGE, blob);
        if *function.name == *CONTINUATION_ENTRY {
            return Some(code);
        }
        code.scopes.push(Scope { function, line: 0, caller: None });
        let (places, stream, metadata) = self.tables(memory, blob)?;
        let first = layouts.hotspot.code_offset(blob, memory) as u32;

        // By their offsets in the stream, where 0 is none; and by their contents.
        let mut decoded = Map::from_iter([(0, None)]);
        let mut distinct = Map::default();
        let number = |place: &[u8], at: u32| {
            Some(u32::from_le_bytes(*place.get(at as usize..)?.first_chunk()?))
        };
        let places = places.chunks_exact(self.place_size as usize);
        let (mut seen, mut used) = (BTreeSet::from([0]), BTreeSet::new());
        for place in places.clone() {
            let mut at = number(place, self.place_scope)?;
            while seen.insert(at) {
                let (caller, index, _) = self.scope(&stream, at)?;
                used.insert(index);
                at = caller;
            }
        }
        let inlined = read_methods(memory, layouts, methods, metadata, &Vec::from_iter(used))?;
        for place in places {
            // The first and the last place are sentinels.
            let (offset, mut at @ 1..) =
                (number(place, self.place_offset)?, number(place, self.place_scope)?)
            else {
                continue;
            };
            let mut new = Vec::new();
            while !decoded.contains_key(&at) {
                let (caller, index, bytecode) =
                    self.scope(&stream, at).filter(|_| new.len() < MAX_INLINING)?;
                new.push((at, index, bytecode));
                at = caller;
            }
            let mut caller = decoded[&at];
            for (at, index, bytecode) in new.into_iter().rev() {
                let method = inlined.get(&index).filter(|_| code.scopes.len() < MAX_SCOPES)?;
                let line = method.line(bytecode);
                caller = Some(*distinct.entry((index, line, caller)).or_insert_with(|| {
                    code.scopes.push(Scope { function: method.function.clone(), line, caller });
                    code.scopes.len() as u32 - 1
                }));
                decoded.insert(at, caller);
            }
            let scope = caller?;
            code.ranges.pop_if(|last| last.1 == scope);
            code.ranges.push((first.wrapping_add(offset), scope));
        }
        Some(code)
    }

    /// Where the caller's scope is in the stream, the index of the method, and the bytecode.
    fn scope(&self, stream: &[u8], at: u32) -> Option<(u32, u32, u32)> {
        let mut rest = stream.get(at as usize..)?;
        let [caller, method, bytecode] = [(); 3].map(|()| self.encoding.unsigned(&mut rest));
        // Both count from 1, and the bytecode 0 is the method's entry.
        let index = method?.checked_sub(1).filter(|&it| it < MAX_METHODS)?;
        Some((caller?, index, bytecode?.saturating_sub(1)))
    }

    /// Its places, its stream of scopes, and the address of the methods that they refer to.
    fn tables(&self, memory: &mut LiveMemory, blob: u64) -> Option<(Vec<u8>, Vec<u8>, u64)> {
        let mut word = |field| memory.field(blob, field);
        let from = |base: u64, distance: u64| base.wrapping_add(distance & 0xffff_ffff);
        let (places, scopes, metadata) = match self.tables {
            Tables::Inside { scopes_have_address, scopes, places, places_end, metadata } => {
                let places = from(blob, word(places))..from(blob, word(places_end));
                let scopes =
                    if scopes_have_address { word(scopes) } else { from(blob, word(scopes)) };
                (places.clone(), scopes..places.start, from(blob, word(metadata)))
            }
            Tables::Outside { fixed, fixed_size, places, scopes, mutable, relocations } => {
                let [places, scopes, end] =
                    [places, scopes, fixed_size].map(|it| from(word(fixed), word(it)));
                (places..scopes, scopes..end, from(word(mutable), word(relocations)))
            }
        };
        let [places, scopes] = [places, scopes].map(|table| {
            memory.bytes(table.start, table.end.saturating_sub(table.start).min(MAX_TABLE) as usize)
        });
        Some((places?, scopes?, metadata))
    }
}

/// The methods at these indexes of a blob's metadata.
fn read_methods(
    memory: &mut LiveMemory,
    layouts: &Layouts,
    methods: &mut Methods,
    metadata: u64,
    indexes: &[u32],
) -> Option<Map<u32, Arc<Method>>> {
    let (mut found, mut bytes) = (Map::default(), 0);
    for indexes in indexes.chunks(METHODS_AT_ONCE) {
        let addresses =
            Vec::from_iter(indexes.iter().map(|index| memory.field(metadata, index * 8)));
        methods.prefetch(memory, layouts, &addresses);
        for (&index, address) in indexes.iter().zip(addresses) {
            let method =
                methods.get(memory, layouts, address).filter(|_| bytes < MAX_METHOD_BYTES)?;
            bytes += method.bytes();
            found.insert(index, method);
        }
    }
    Some(found)
}
