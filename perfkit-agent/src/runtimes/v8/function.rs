//! The name, the file and the first line of a function.

use std::sync::Arc;

use perfkit_common::runtimes::Memory;

use super::offsets::{ELEMENTS, Offsets};
use super::script::{Script, Scripts};
use super::strings;
use crate::runtimes::LiveMemory;
use crate::runtimes::code::{Function, Language};

pub const LANGUAGE: &Language = &Language::new("[javascript]", "v8js");
const MAX_TABLE: u64 = 1 << 20;
/// An array's length, and in newer versions where a `ScopeInfo` has the start of its function.
const LENGTH: u32 = 7;
const SCOPE_START: u32 = 31;

#[derive(Clone)]
pub struct Described {
    pub function: Arc<Function>,
    pub script: Arc<Script>,
    pub first_line: u32,
}

/// What reading the functions of one process takes.
pub struct Functions<'a> {
    pub at: &'a Offsets,
    pub scripts: &'a mut Scripts,
    pub memory: &'a mut LiveMemory,
}

impl Functions<'_> {
    /// A `SharedFunctionInfo` that has been compiled.
    pub fn describe(&mut self, shared: u64) -> Option<Described> {
        let Self { at, scripts, memory } = self;
        let layout = &at.layout;
        let scope = memory.field(shared, layout.shared_scope);
        let types = [shared, scope].map(|object| layout.type_of(object, *memory));
        (types == [layout.shared_type, layout.scope_type]).then_some(())?;
        let [own, inferred, rest] = layout.name_slots(scope, *memory);
        let start = if at.has_position_first {
            memory.field(scope, SCOPE_START)
        } else {
            memory.peek(rest)
        };
        // A module has one more field in V8 12.4, and so seems to start at -1.
        let (start, script) =
            (((start >> 32) as i32).max(0) as u32, scripts.of(shared, at, memory)?);
        let mut name = |slot| {
            let string = Some(slot).filter(|&slot| slot != 0).map(|slot| memory.peek(slot))?;
            strings::name(string, layout, memory).filter(|name| !name.is_empty())
        };
        let first_line = script.line(start);
        let name = match (name(own), script.class(start)) {
            (Some(name), Some(class)) if name == class => format!("new {class}"),
            (Some(name), Some(class)) => format!("{class}.{name}"),
            (Some(name), None) => name,
            (None, _) => name(inferred).unwrap_or_else(|| format!("<anonymous>:{first_line}")),
        };
        let function = Arc::new(Function { name: name.into(), file: script.file.clone() });
        Some(Described { function, script, first_line })
    }

    /// The array of bytes in a field. V8 has other values there for an array that it lacks.
    pub fn table(&mut self, object: u64, field: u32) -> Option<Vec<u8>> {
        let array = self.memory.field(object, field);
        if !self.at.byte_array_types.contains(&self.at.layout.type_of(array, self.memory)) {
            return Some(Vec::new());
        }
        self.contents(array, ELEMENTS)
    }

    /// The bytes of an array, which start at `first`.
    pub fn contents(&mut self, array: u64, first: u32) -> Option<Vec<u8>> {
        let len = (self.memory.field(array, LENGTH) >> 32).min(MAX_TABLE);
        self.memory.bytes(array.wrapping_add(first.into()), len as usize)
    }
}
