//! HotSpot 17, 21 and 25.

mod compiled;
mod method;
mod stream;
mod structs;

use std::sync::Arc;

use compiled::Compiled;
use method::{LANGUAGE, Methods};
use perfkit_common::runtimes::hotspot::{self, Heap, Layout, MAX_HEAPS, name};
use perfkit_common::runtimes::{CodeRef, Layouts, Memory, kind};
use stream::Encoding;
use structs::{Exports, Structs};

use super::code::{Function, Scope};
use super::{Code, Execution, LiveMemory, Refusal, Runtime};
use crate::binaries::Binary;

const VERSIONS: [u32; 3] = [17, 21, 25];
/// Set when the first stubs are generated, which is after the code cache is.
const CALL_STUB: &str = "StubRoutines::_call_stub_return_address";

struct HotSpot {
    exports: Exports,
    /// The address of [`CALL_STUB`], once that is known.
    started: Option<u64>,
    reader: Option<Reader>,
}

struct Reader {
    methods: Methods,
    compiled: Compiled,
    /// Where Java code returns to when native code has called it.
    call_stub: u64,
    /// The flag in the header before a blob.
    block_used: u32,
}

impl Reader {
    fn of(
        structs: &Structs,
        version: u32,
        call_stub: u64,
        memory: &mut LiveMemory,
    ) -> Option<(Layout, Option<Self>)> {
        let encoding = VERSIONS.contains(&version).then(|| Encoding::of(version))?;
        let (methods, compiled) =
            (Methods::new(structs, encoding)?, Compiled::new(structs, encoding)?);
        let block_used = structs.get("HeapBlock::Header::_used")?;
        Some((
            layout(structs, version, memory)?,
            Some(Self { methods, compiled, call_stub, block_used }),
        ))
    }
}

pub fn recognise(binary: &Binary) -> Option<Box<dyn Runtime>> {
    let exports = binary.path.contains("libjvm").then(|| Exports::of(binary))??;
    Some(Box::new(HotSpot { exports, started: None, reader: None }))
}

impl Runtime for HotSpot {
    fn execution(&self) -> Execution {
        Execution::Generated
    }

    fn afresh(&self) -> Box<dyn Runtime> {
        Box::new(Self { exports: self.exports, started: None, reader: None })
    }

    fn attach(
        &mut self,
        memory: &mut LiveMemory,
        bias: u64,
        layouts: &mut Layouts,
    ) -> Result<(), Refusal> {
        if self.started.is_none() {
            self.started = Structs::read(memory, &self.exports, bias).address(CALL_STUB);
        }
        let call_stub = self.started.map(|address| memory.peek(address));
        let call_stub = call_stub.filter(|&stub| stub != 0).ok_or(Refusal::Starting)?;
        memory.refresh();
        let structs = Structs::read(memory, &self.exports, bias);
        let version = java_version(&structs, memory);
        (layouts.hotspot, self.reader) = Reader::of(&structs, version, call_stub, memory)
            .ok_or_else(|| {
                Refusal::Unsupported(format!(
                    "a JVM (Java {version}) shows only native frames: perfkit knows 17, 21 and 25"
                ))
            })?;
        Ok(())
    }

    fn identify(
        &self,
        memory: &mut LiveMemory,
        layouts: &Layouts,
        code: CodeRef,
    ) -> Option<CodeRef> {
        match code.kind {
            kind::JAVA_METHOD => hotspot::identify_method(layouts, code.address, memory),
            kind::JAVA_BLOB => {
                // A blob that has been freed looks the same, but its methods may be others by now.
                let block = code.address.wrapping_sub(layouts.hotspot.block_header.into());
                if memory.field(block, self.reader.as_ref()?.block_used) as u8 == 0 {
                    return None;
                }
                let name = layouts.hotspot.name_of(code.address, memory);
                Some(hotspot::identify_blob(layouts, code.address, name, memory))
            }
            _ => None,
        }
    }

    fn read(&mut self, memory: &mut LiveMemory, layouts: &Layouts, code: CodeRef) -> Option<Code> {
        let Reader { methods, compiled, call_stub, .. } = self.reader.as_mut()?;
        let (at, address) = (&layouts.hotspot, code.address);
        if code.kind == kind::JAVA_METHOD {
            return Some(methods.get(memory, layouts, address)?.interpreted());
        }
        if matches!(at.name_of(address, memory), name::COMPILED | name::NATIVE_WRAPPER) {
            return compiled.read(memory, layouts, methods, address);
        }
        let name = memory.field(address, at.blob_name);
        let mut stub =
            Code { language: LANGUAGE, start: address, scopes: Vec::new(), ranges: Vec::new() };
        for name in [memory.c_string(name), "call_stub".into()] {
            let function = Arc::new(Function { name: name.into(), ..Function::default() });
            stub.scopes.push(Scope { function, line: 0, caller: None });
        }
        // The call stub shares its blob with others.
        if let Ok(end @ 1..) = u32::try_from(call_stub.wrapping_sub(address)) {
            stub.ranges = vec![(end - 1, 0), (end, 1)];
        }
        Some(stub)
    }
}

/// Until Java 9, which added the security version, HotSpot had numbers of its own: Java 8's is 25.
fn java_version(structs: &Structs, memory: &mut LiveMemory) -> u32 {
    let major = structs.address("Abstract_VM_Version::_vm_major_version");
    let major = major.map_or(0, |address| memory.peek(address) as u32);
    match (structs.address("Abstract_VM_Version::_vm_security_version"), major) {
        (Some(_), _) => major,
        (None, 25) => 8,
        (None, 21..=24) => 7,
        (None, _) => 6,
    }
}

fn layout(structs: &Structs, version: u32, memory: &mut LiveMemory) -> Option<Layout> {
    let list = memory.peek(structs.address("CodeCache::_heaps")?);
    let count = memory.field(list, structs.get("GrowableArrayBase::_len")?) as u32;
    let list = memory.field(list, structs.get("GrowableArray<int>::_data")?);
    let mut heaps = [Heap { start: 0, len: 0, segment_map: 0 }; MAX_HEAPS];
    let mut segment_bits = 0;
    for (index, place) in (0..count).zip(&mut heaps) {
        let heap = memory.field(list, index * 8);
        let mut bound = |space, bound| {
            Some(memory.field(heap.wrapping_add(structs.get(space)?.into()), structs.get(bound)?))
        };
        place.start = bound("CodeHeap::_memory", "VirtualSpace::_low_boundary")?;
        place.len =
            bound("CodeHeap::_memory", "VirtualSpace::_high_boundary")?.checked_sub(place.start)?;
        place.segment_map = bound("CodeHeap::_segmap", "VirtualSpace::_low_boundary")?;
        segment_bits = memory.field(heap, structs.get("CodeHeap::_log2_segment_size")?) as u32;
    }
    let start = memory.peek(structs.address("CodeCache::_low_bound")?);
    let relative_code = structs.get("CodeBlob::_code_offset");
    Some(Layout {
        start,
        len: memory.peek(structs.address("CodeCache::_high_bound")?).checked_sub(start)?,
        heaps,
        java_heap: structs.address("Universe::_collectedHeap")?,
        heap_collections: structs.get("CollectedHeap::_total_collections")?.into(),
        segment_bits,
        block_header: structs.get("HeapBlock")?,
        blob_name: structs.get("CodeBlob::_name")?,
        blob_frame_words: structs.get("CodeBlob::_frame_size")?,
        blob_frame_complete: structs.get("CodeBlob::_frame_complete_offset")?,
        blob_code: relative_code.or(structs.get("CodeBlob::_code_begin"))?,
        code_is_relative: relative_code.is_some().into(),
        compile_id: structs.get("nmethod::_compile_id")?,
        method_const: structs.get("Method::_constMethod")?,
        const_pool: structs.get("ConstMethod::_constants")?,
        const_code_size: structs.get("ConstMethod::_code_size")?,
        const_size: structs.get("ConstMethod")?,
        pool_class: structs.get("ConstantPool::_pool_holder")?,
        class_name: structs.get("Klass::_name")?,
        version: version.into(),
    })
}

#[cfg(any(test, feature = "fuzz"))]
pub fn imagined(
    seed: u64,
    memory: &mut LiveMemory,
    layouts: &mut Layouts,
) -> Option<Box<dyn Runtime>> {
    let version = VERSIONS[seed as usize % VERSIONS.len()];
    let reader;
    (layouts.hotspot, reader) = Reader::of(&Structs::imagined(version), version, seed, memory)?;
    Some(Box::new(HotSpot { exports: Exports::default(), started: None, reader }))
}
