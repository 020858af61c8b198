//! HotSpot 8, 11, 17, 21 and 25.

mod compiled;
mod layout;
mod method;
mod objects;
mod stream;
mod structs;
mod threads;

use std::sync::Arc;

use compiled::Compiled;
use method::{LANGUAGE, Methods};
use objects::Objects;
use perfkit_common::runtimes::hotspot::{self, Layout, name};
use perfkit_common::runtimes::{CodeRef, Layouts, Memory, kind};
use stream::Encoding;
use structs::{Exports, Structs};
use threads::Threads;

use super::code::{Function, Scope};
use super::{Code, Execution, LiveMemory, Refusal, Runtime, Wanted};
use crate::binaries::Binary;

const VERSIONS: [u32; 5] = [8, 11, 17, 21, 25];
const FIRST_WITH_VIRTUAL_THREADS: u32 = 21;

struct HotSpot {
    exports: Exports,
    /// Kept from when they are whole until the JVM has started.
    structs: Option<Structs>,
    reader: Option<Reader>,
}

struct Reader {
    methods: Methods,
    compiled: Compiled,
    threads: Option<Threads>,
    /// Where Java code returns to when native code has called it.
    call_stub: u64,
    /// The flag in the header before a blob.
    block_used: u32,
}

impl Reader {
    /// Also tells whether all of the JVM's own classes that matter were found.
    fn of(
        structs: &Structs,
        version: u32,
        memory: &mut LiveMemory,
    ) -> Option<(Layout, Self, bool)> {
        let encoding = VERSIONS.contains(&version).then(|| Encoding::of(version))?;
        let (methods, compiled) =
            (Methods::new(structs, encoding)?, Compiled::new(structs, encoding)?);
        let mut layout = layout::of(structs, version, memory)?;
        let objects = Objects::new(structs, &layout, &methods, memory);
        let threads = objects.as_ref().and_then(|objects| Threads::new(structs, objects, memory));
        let continuations = match version {
            FIRST_WITH_VIRTUAL_THREADS.. => objects.and_then(|it| it.continuations(memory)),
            _ => Some(layout.continuations),
        };
        let is_whole = threads.is_some() && continuations.is_some();
        layout.continuations = continuations.unwrap_or(layout.continuations);
        let call_stub = memory.peek(layout.code_cache.call_stub);
        let block_used = structs.get("HeapBlock::Header::_used")?;
        Some((layout, Self { methods, compiled, threads, call_stub, block_used }, is_whole))
    }
}

pub fn recognise(binary: &Binary, _: &Wanted) -> Option<Box<dyn Runtime>> {
    let exports = binary.path.contains("libjvm").then(|| Exports::of(binary))??;
    Some(Box::new(HotSpot { exports, structs: None, reader: None }))
}

impl Runtime for HotSpot {
    fn execution(&self) -> Execution {
        Execution::Generated
    }

    fn afresh(&self) -> Box<dyn Runtime> {
        Box::new(Self { exports: self.exports, structs: None, reader: None })
    }

    /// It waits for the classes that the JVM loads before it runs any Java.
    fn attach(
        &mut self,
        memory: &mut LiveMemory,
        bias: u64,
        layouts: &mut Layouts,
    ) -> Result<(), Refusal> {
        let structs =
            self.structs.take().unwrap_or_else(|| Structs::read(memory, &self.exports, bias));
        let threads = structs.address("Threads::_number_of_threads").ok_or(Refusal::Starting)?;
        let is_running = memory.peek(threads) as u32 > 1;
        let class = Objects::variable_for(&structs, "Thread");
        if !is_running && class.is_none_or(|class| memory.peek(class) == 0) {
            self.structs = Some(structs).filter(|_| class.is_some());
            return Err(Refusal::Starting);
        }
        // The tables may have been read while libjvm's constructors were filling them.
        memory.refresh();
        let structs = Structs::read(memory, &self.exports, bias);
        let version = java_version(&structs, memory);
        let (layout, reader, is_whole) = Reader::of(&structs, version, memory).ok_or_else(|| {
            let is_other = !VERSIONS.contains(&version) && !memory.is_gone();
            let refuse = if is_other { Refusal::Unsupported } else { Refusal::Unexpected };
            refuse(format!(
                "a JVM (Java {version}) shows only native frames: perfkit knows 8, 11, 17, 21 and 25"
            ))
        })?;
        if !is_whole && !is_running {
            self.structs = Some(structs);
            return Err(Refusal::Starting);
        }
        (layouts.hotspot, self.reader) = (layout, Some(reader));
        Ok(())
    }

    fn thread_name(&mut self, memory: &mut LiveMemory, _: &Layouts, tid: u32) -> Option<String> {
        self.reader.as_ref()?.threads.as_ref()?.name(tid, memory)
    }

    fn class_name(&self, memory: &mut LiveMemory, layouts: &Layouts, class: u64) -> Option<String> {
        let name = memory.field(class, layouts.hotspot.class_name);
        self.reader.as_ref()?.methods.symbol(memory, name).map(|name| method::class_name(&name))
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
        let mut stub = Code::hidden(LANGUAGE, address);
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

#[cfg(any(test, feature = "fuzz"))]
pub fn imagined(
    seed: u64,
    memory: &mut LiveMemory,
    layouts: &mut Layouts,
) -> Option<Box<dyn Runtime>> {
    let version = VERSIONS[seed as usize % VERSIONS.len()];
    let (layout, reader, _) = Reader::of(&Structs::imagined(version), version, memory)?;
    layouts.hotspot = layout;
    Some(Box::new(HotSpot { exports: Exports::default(), structs: None, reader: Some(reader) }))
}
