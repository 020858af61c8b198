//! CPython 3.11 to 3.15.

mod lines;
mod offsets;

use std::sync::Arc;

use offsets::Offsets;
use perfkit_common::runtimes::{CodeRef, Layouts, Memory, kind, python};

use super::code::Function;
use super::{Code, Execution, LiveMemory, Refusal, Runtime};
use crate::binaries::Binary;
use crate::runtimes::code::Language;

const LANGUAGE: &Language = &Language { module: "[python]", frame_type: "cpython" };
const MAX_CHARACTERS: u64 = 1024;
const MAX_LINE_TABLE: u64 = 1 << 16;

#[derive(Clone)]
struct Python {
    /// The address of `_PyRuntime` in the file.
    runtime: u64,
    /// Or else the version that is not known.
    offsets: Result<Offsets, String>,
}

/// `_PyRuntime` has a section to itself, which stripping keeps.
pub fn recognise(binary: &Binary) -> Option<Box<dyn Runtime>> {
    let Some(section) = binary.elf().section(".PyRuntime") else {
        let is_older =
            binary.path.contains("python") && binary.addresses(["Py_GetVersion"])[0].is_some();
        return is_older
            .then(|| Box::new(Python { runtime: 0, offsets: Err("before 3.11".into()) }) as _);
    };
    let start = binary.read(section.offset, section.size.min(offsets::MAX_BYTES))?;
    let version = || {
        let [address] = binary.addresses(["Py_Version"]);
        Some(u64::from_le_bytes(*binary.read_mapped(address?, 8)?.first_chunk()?))
    };
    Some(Box::new(Python { runtime: section.address, offsets: Offsets::find(&start, version) }))
}

impl Runtime for Python {
    fn execution(&self) -> Execution {
        Execution::Interpreted
    }

    fn afresh(&self) -> Box<dyn Runtime> {
        Box::new(self.clone())
    }

    fn attach(
        &mut self,
        _: &mut LiveMemory,
        bias: u64,
        layouts: &mut Layouts,
    ) -> Result<(), Refusal> {
        let refuse = |version| {
            Refusal::Unsupported(format!(
                "a Python ({version}) shows only native frames: perfkit knows CPython 3.11 to 3.15"
            ))
        };
        let layout = self.offsets.as_ref().map_err(refuse)?.layout;
        let interpreters = bias.wrapping_add(self.runtime).wrapping_add(layout.interpreters);
        // A library that a static interpreter loads is never used.
        if layouts.python.interpreters == 0 {
            layouts.python = python::Layout { interpreters, ..layout };
        }
        Ok(())
    }

    fn identify(
        &self,
        memory: &mut LiveMemory,
        layouts: &Layouts,
        code: CodeRef,
    ) -> Option<CodeRef> {
        (code.kind == kind::PYTHON).then(|| python::identify(layouts, code.address, memory))?
    }

    fn read(&mut self, memory: &mut LiveMemory, _: &Layouts, code: CodeRef) -> Option<Code> {
        let (at, code) = (self.offsets.as_ref().ok()?, code.address);
        let class = memory.field(code, at.object_type);
        let class_name = memory.field(class, at.type_name);
        if memory.c_string(class_name) != "code" {
            return None;
        }
        let name = text(memory, at, code, at.layout.code_name)?;
        let file = text(memory, at, code, at.layout.code_file).unwrap_or_default();
        // Since 3.13 the interpreter puts a frame of its own above a constructor.
        if (&*name, &*file) == ("__init__", "__init__") {
            return Some(Code {
                language: LANGUAGE,
                start: 0,
                scopes: Vec::new(),
                ranges: Vec::new(),
            });
        }
        let table = memory.field(code, at.layout.code_lines);
        let len = memory.field(table, at.bytes_length).min(MAX_LINE_TABLE);
        let table = memory.bytes(table.wrapping_add(at.bytes_data.into()), len as usize)?;
        let first_line = memory.field(code, at.layout.code_first_line) as u32;
        Some(Code::of_lines(
            LANGUAGE,
            Arc::new(Function { name, file }),
            lines::decode(&table, first_line),
        ))
    }
}

/// The string in a field. Its characters follow its header, each of one, two or four bytes.
fn text(memory: &mut LiveMemory, at: &Offsets, object: u64, field: u32) -> Option<Box<str>> {
    let text = memory.field(object, field);
    let state = memory.field(text, at.text_state) >> at.interned_bits;
    let (width, is_compact, is_ascii) = (state as usize & 7, state & 8 != 0, state & 16 != 0);
    if !is_compact || ![1, 2, 4].contains(&width) {
        return None;
    }
    let len = memory.field(text, at.layout.text_length).min(MAX_CHARACTERS) as usize;
    let header = if is_ascii { at.layout.ascii_header } else { at.compact_header };
    let bytes = memory.bytes(text.wrapping_add(header.into()), len * width)?;
    let character = |bytes: &[u8]| {
        let number = bytes.iter().rfold(0, |number, &byte| number << 8 | u32::from(byte));
        char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    Some(bytes.chunks(width).map(character).collect())
}

#[cfg(any(test, feature = "fuzz"))]
pub fn imagined(layouts: &mut Layouts) -> Box<dyn Runtime> {
    let offsets = Offsets::find(&[], || Some(0x030c_00f0));
    layouts.python = offsets.as_ref().expect("3.12 is known").layout;
    Box::new(Python { runtime: 0, offsets })
}
