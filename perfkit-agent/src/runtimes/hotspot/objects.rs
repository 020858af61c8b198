//! The layout of Java's own objects, which depends on the flags of the process.

use perfkit_common::runtimes::Memory;
use perfkit_common::runtimes::hotspot::{Continuations, Layout, References};

use super::Structs;
use super::method::Methods;
use super::stream::Encoding;
use crate::profile::Map;
use crate::runtimes::LiveMemory;

const MAX_FLAGS: u64 = 1 << 12;
/// Of those that the JVM loads for itself.
const MAX_CLASSES: u32 = 256;
const MAX_FIELD_BYTES: u64 = 1 << 12;
/// Of a field in the stream: it has an initial value, a generic signature, or a group to contend in.
const OPTIONAL_PARTS: u32 = 0b1_0101;

/// The offsets of a class's fields, by their names.
pub type Fields = Map<String, u32>;

pub struct Objects<'a> {
    pub references: References,
    /// Where an array has its length, and its bytes.
    pub array_length: u32,
    pub array_bytes: u32,
    structs: &'a Structs,
    at: &'a Layout,
    methods: &'a Methods,
}

impl<'a> Objects<'a> {
    pub fn new(
        structs: &'a Structs,
        at: &'a Layout,
        methods: &'a Methods,
        memory: &mut LiveMemory,
    ) -> Option<Self> {
        let flags = true_flags(structs, memory)?;
        let has = |flag: &str| flags.iter().any(|it| it == flag);
        let mut variable = |part| {
            let names =
                ["CompressedOops::", "CompressedOops::_narrow_oop.", "Universe::_narrow_oop."];
            Some(
                memory
                    .peek(names.iter().find_map(|name| structs.address(&format!("{name}{part}")))?),
            )
        };
        let references = References {
            base: variable("_base")?,
            shift: variable("_shift")? as u32,
            is_compressed: has("UseCompressedOops").into(),
            is_coloured: (has("UseZGC") && (at.version > 21 || has("ZGenerational"))).into(),
        };
        let (array_length, array_bytes) = match () {
            () if has("UseCompactObjectHeaders") => (8, 12),
            () if has("UseCompressedClassPointers") => (12, 16),
            () => (16, if at.version > 21 { 20 } else { 24 }),
        };
        Some(Self { references, array_length, array_bytes, structs, at, methods })
    }

    /// The address of the variable that has one of the JVM's own classes, once that is loaded.
    pub fn variable_for(structs: &Structs, class: &str) -> Option<u64> {
        let names = [
            format!("vmClasses::_klasses[static_cast<int>(vmClassID::{class}_klass_knum)]"),
            format!("SystemDictionary::_well_known_klasses[SystemDictionary::{class}_klass_knum]"),
        ];
        names.iter().find_map(|name| structs.address(name))
    }

    pub fn fields_of(&self, class: &str, memory: &mut LiveMemory) -> Option<Fields> {
        let class = memory.peek(Self::variable_for(self.structs, class)?);
        self.fields(class, memory)
    }

    pub fn continuations(&self, memory: &mut LiveMemory) -> Option<Continuations> {
        let first = Self::variable_for(self.structs, "Object")?;
        let mut find = |wanted| {
            (0..MAX_CLASSES).find_map(|index| {
                let class = memory.field(first, index * 8);
                let name = memory.field(class, self.at.class_name);
                (self.methods.symbol(memory, name)? == wanted).then_some(class)
            })
        };
        let (continuation, chunk) =
            (find("jdk/internal/vm/Continuation")?, find("jdk/internal/vm/StackChunk")?);
        let fields = self.fields(chunk, memory)?;
        let field = |name: &str| fields.get(name).copied();
        Some(Continuations {
            references: self.references,
            tail: *self.fields(continuation, memory)?.get("tail")?,
            chunk_parent: field("parent")?,
            chunk_sp: field("sp")?,
            chunk_bottom: field("bottom").or(field("size"))?,
            chunk_arguments: field("argsize").unwrap_or(0),
            // The frames follow the fields. The low bit of an instance's size is a flag.
            chunk_stack: memory.field(chunk, self.structs.get("Klass::_layout_helper")?) as u32
                & !7,
        })
    }

    fn fields(&self, class: u64, memory: &mut LiveMemory) -> Option<Fields> {
        let get = |name| self.structs.get(name);
        let stream = get("InstanceKlass::_fieldinfo_stream");
        let array = memory.field(class, stream.or(get("InstanceKlass::_fields"))?);
        let len = (memory.peek(array) & 0xffff_ffff) * if stream.is_some() { 1 } else { 2 };
        let bytes = memory.bytes(array.wrapping_add(4), len.min(MAX_FIELD_BYTES) as usize)?;
        let places = if stream.is_some() {
            in_stream(&bytes, Encoding::of(self.at.version as u32))?
        } else {
            let count = memory.field(class, get("InstanceKlass::_java_fields_count")?) as u16;
            // Its flags, name, signature and initial value, and its offset above a tag of two bits.
            let place = |&entry: &[u8; 12]| {
                let [first, _, offset] = bytemuck::cast::<_, [u32; 3]>(entry);
                (first >> 16, offset >> 2)
            };
            bytes.as_chunks().0.iter().take(count.into()).map(place).collect()
        };
        let pool = memory.field(class, get("InstanceKlass::_constants")?);
        let named =
            |(name, offset)| Some((self.methods.pooled(memory, pool, name as u16)?, offset));
        places.into_iter().map(named).collect()
    }
}

/// The index of each field's name and its offset, as `FieldInfoStream` has them since Java 21.
fn in_stream(mut bytes: &[u8], encoding: Encoding) -> Option<Vec<(u32, u32)>> {
    let mut next = || encoding.unsigned(&mut bytes);
    let (declared, _injected) = (next()?, next()?);
    let field = |_| {
        let [name, _signature, offset, _access, flags] = [(); 5].map(|()| next());
        (0..(flags? & OPTIONAL_PARTS).count_ones()).for_each(|_| _ = next());
        name.zip(offset)
    };
    (0..declared).map(field).collect()
}

/// The names of the flags whose first byte is set, of those that may matter.
fn true_flags(structs: &Structs, memory: &mut LiveMemory) -> Option<Vec<String>> {
    let class = if structs.get("JVMFlag").is_some() { "JVMFlag" } else { "Flag" };
    let [first, count] = ["flags", "numFlags"].map(|it| structs.address(&format!("{class}::{it}")));
    let [size, name, value] =
        ["", "::_name", "::_addr"].map(|it| structs.get(&format!("{class}{it}")));
    let (first, count, size, name, value) =
        (memory.peek(first?), memory.peek(count?), size?, name?, value?);
    let flag = |index: u64| {
        let flag = first.wrapping_add(index * u64::from(size));
        let [name, value] = [name, value].map(|field| memory.field(flag, field));
        let name = Some(memory.c_string(name)).filter(|it| it.starts_with(['U', 'Z']))?;
        (memory.peek(value) as u8 == 1).then_some(name)
    };
    Some((0..count.min(MAX_FLAGS)).filter_map(flag).collect())
}
