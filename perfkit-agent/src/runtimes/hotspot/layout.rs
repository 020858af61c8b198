//! What the steps through a JVM's frames need of its structures.

use bytemuck::Zeroable;
use perfkit_common::runtimes::hotspot::{CodeCache, Layout};

use super::Structs;
use crate::runtimes::LiveMemory;

pub fn of(structs: &Structs, version: u32, memory: &mut LiveMemory) -> Option<Layout> {
    let relative_code = structs.get("CodeBlob::_code_offset");
    let references = structs.get("Symbol::_refcount").unwrap_or(0);
    let mut layout = Layout {
        code_cache: code_cache(structs)?,
        symbol_references: 0xffff_u64.checked_shl(references.checked_mul(8)?)?,
        java_heap: structs.address("Universe::_collectedHeap")?,
        heap_collections: structs.get("CollectedHeap::_total_collections")?.into(),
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
        ..Layout::zeroed()
    };
    layout.locate_code(memory).then_some(layout)
}

fn code_cache(structs: &Structs) -> Option<CodeCache> {
    let (heaps, list_len, list_data) = match structs.address("CodeCache::_heaps") {
        Some(heaps) => (
            heaps,
            structs.get("GrowableArrayBase::_len").or(structs.get("GenericGrowableArray::_len"))?,
            structs.get("GrowableArray<int>::_data")?,
        ),
        None => (structs.address("CodeCache::_heap")?, 0, 0),
    };
    let bound = |space, bound| structs.get(space)?.checked_add(structs.get(bound)?);
    Some(CodeCache {
        call_stub: structs.address("StubRoutines::_call_stub_return_address")?,
        heaps,
        list_len,
        list_data,
        heap_start: bound("CodeHeap::_memory", "VirtualSpace::_low_boundary")?,
        heap_end: bound("CodeHeap::_memory", "VirtualSpace::_high_boundary")?,
        heap_segment_map: bound("CodeHeap::_segmap", "VirtualSpace::_low_boundary")?,
        heap_segment_bits: structs.get("CodeHeap::_log2_segment_size")?,
    })
}
