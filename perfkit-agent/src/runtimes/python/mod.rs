//! CPython 3.8 to 3.15.

mod lines;
mod offsets;

use std::sync::Arc;

use offsets::Offsets;
use perfkit_common::runtimes::{CodeRef, Evaluator, Layouts, Memory, Runtime as _, kind, python};

use super::code::Function;
use super::runtime::exports_much;
use super::{Code, Execution, LiveMemory, Refusal, Runtime, Wanted};
use crate::binaries::Binary;
use crate::runtimes::code::Language;

const LANGUAGE: &Language = &Language::new("[python]", "cpython");
const MAX_CHARACTERS: u64 = 1024;
const MAX_LINE_TABLE: u64 = 1 << 16;

#[derive(Clone)]
struct Python {
    /// The address of `_PyRuntime` in the file.
    runtime: u64,
    /// Or else the version that is not known.
    offsets: Result<Offsets, String>,
}

/// Since 3.10, `_PyRuntime` has a section to itself, which stripping keeps.
pub fn recognise(binary: &Binary, _: &Wanted) -> Option<Box<dyn Runtime>> {
    let section = binary.elf().section(".PyRuntime");
    if section.is_none() && !binary.path.contains("python") && !exports_much(binary) {
        return None;
    }
    let names = ["Py_Version", "Py_GetVersion", "_PyRuntime", "_PyEval_EvalFrameDefault"];
    // These are new in 3.8 and in 3.10. Before 3.11 no variable has the version.
    let names = [&names[..], &["PyConfig_Read", "PyCodec_Unregister"]].concat();
    let [version, any, runtime, evaluator, since_8, since_10] =
        binary.symbols(&names, false).try_into().ok()?;
    if let Some(section) = section.filter(|_| version.is_some() || since_10.is_none()) {
        let start = binary.read(section.offset, section.size.min(offsets::MAX_BYTES))?;
        let offsets = Offsets::find(&start, || Some(binary.integer(version?.start)? as u64));
        return Some(Box::new(Python { runtime: section.address, offsets }));
    }
    let (Some(runtime), Some(hot), Some(_), None) = (runtime, evaluator, since_8, version) else {
        return any
            .map(|_| Box::new(Python { runtime: 0, offsets: Err("before 3.8".into()) }) as _);
    };
    let mut offsets = if since_10.is_some() { offsets::V3_10 } else { offsets::V3_8 };
    let cold = binary.cold_part(hot.start).unwrap_or_default();
    offsets.layout.evaluator = Evaluator { hot: hot.into(), cold: cold.into(), ..Evaluator::NONE };
    Some(Box::new(Python { runtime: runtime.start, offsets: Ok(offsets) }))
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
                "a Python ({version}) shows only native frames: perfkit knows CPython 3.8 to 3.15"
            ))
        };
        let layout = self.offsets.as_ref().map_err(refuse)?.layout;
        let interpreters = self.runtime.wrapping_add(layout.interpreters);
        // A library that a static interpreter loads is never used.
        if layouts.python.interpreters == 0 {
            layouts.python = python::Layout { interpreters, ..layout };
            layouts.python.relocate(bias);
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
            return Some(Code::hidden(LANGUAGE, 0));
        }
        let table = memory.field(code, at.layout.code_lines);
        let len = memory.field(table, at.bytes_length).min(MAX_LINE_TABLE);
        let table = memory.bytes(table.wrapping_add(at.bytes_data.into()), len as usize)?;
        let first_line = memory.field(code, at.layout.code_first_line) as u32;
        Some(Code::of_lines(
            LANGUAGE,
            Arc::new(Function { name, file }),
            lines::decode(at.lines, &table, first_line),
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
pub fn imagined(seed: u64, layouts: &mut Layouts) -> Box<dyn Runtime> {
    let newer = Offsets::find(&[], || Some(0x030c_00f0)).expect("3.12 is known");
    let offsets = [offsets::V3_8, offsets::V3_10, newer][seed as usize % 3];
    layouts.python = offsets.layout;
    Box::new(Python { runtime: 0, offsets: Ok(offsets) })
}
