//! PHP 8.0 to 8.5.

mod offsets;

use std::sync::Arc;

use perfkit_common::runtimes::php::{self, Layout};
use perfkit_common::runtimes::{CodeRef, Evaluator, Layouts, Memory, Runtime as _, kind};

use super::code::{Function, Language};
use super::{Code, Execution, LiveMemory, Refusal, Runtime, Wanted};
use crate::binaries::Binary;

const LANGUAGE: &Language = &Language { counts_lines: true, ..Language::new("[php]", "php") };
/// In `HashTable` and `zend_module_entry`, which have been the same since PHP 7.
const TABLE_BUCKETS: u32 = 16;
const TABLE_USED: u32 = 24;
const MODULE_API: u32 = 4;
const MODULE_IS_DEBUG: u32 = 8;
const MODULE_VERSION: u32 = 88;

#[derive(Clone)]
struct Php {
    /// With the file's own addresses, and no offsets.
    layout: Layout,
    /// The address of `module_registry`.
    modules: u64,
}

pub fn recognise(binary: &Binary, _: &Wanted) -> Option<Box<dyn Runtime>> {
    let names = [
        "execute_ex",
        "module_registry",
        "executor_globals",
        "executor_globals_offset",
        "php_pcre2_jit_match",
    ];
    let [hot, modules, globals, own_globals, matcher] =
        binary.symbols(&names, false).try_into().ok()?;
    let (hot, imported) =
        (hot?, matcher.is_none().then(|| binary.import("pcre2_jit_match_8")).flatten());
    let cold = binary.cold_part(hot.start).unwrap_or_default().into();
    let layout = Layout {
        in_evaluator: binary.calls(hot.start).return_address?,
        evaluator: Evaluator { hot: hot.into(), cold, is_called_late: 1, ..Evaluator::NONE },
        is_thread_safe: globals.is_none().into(),
        globals: globals.or(own_globals)?.start,
        is_matcher_imported: imported.is_some().into(),
        matcher: matcher.map(|it| it.start).or(imported).unwrap_or(0),
        offsets: bytemuck::Zeroable::zeroed(),
    };
    Some(Box::new(Php { layout, modules: modules?.start }))
}

/// From the names of a function, its class and its file.
pub fn from_texts(texts: [&[u8]; 3]) -> Code {
    // An anonymous class has its place after a null.
    let [name, class, file] = texts
        .map(|text| String::from_utf8_lossy(text.split(|&byte| byte == 0).next().unwrap_or(text)));
    let name = match (&*class, &*name) {
        (_, "") => "{main}".into(),
        ("", _) => name.into(),
        _ => format!("{class}::{name}").into(),
    };
    Code::of_lines(LANGUAGE, Arc::new(Function { name, file: file.into() }), [])
}

impl Runtime for Php {
    fn execution(&self) -> Execution {
        Execution::Interpreted
    }

    fn afresh(&self) -> Box<dyn Runtime> {
        Box::new(self.clone())
    }

    /// The first module is PHP's own, and has the number of the interface that it was built for.
    fn attach(
        &mut self,
        memory: &mut LiveMemory,
        bias: u64,
        layouts: &mut Layouts,
    ) -> Result<(), Refusal> {
        let modules = self.modules.wrapping_add(bias);
        let buckets = memory.field(modules, TABLE_BUCKETS);
        let core = memory.peek(buckets);
        if memory.field(modules, TABLE_USED) as u32 == 0 || core == 0 {
            return Err(Refusal::Starting);
        }
        let (api, is_debug) =
            (memory.field(core, MODULE_API) as u32, memory.field(core, MODULE_IS_DEBUG) as u8 != 0);
        let Some(&(_, offsets)) = offsets::VERSIONS.iter().find(|it| it.0 == api && !is_debug)
        else {
            // It is that of the engine at first, and then PHP's own.
            let version = memory.field(core, MODULE_VERSION);
            let (version, build) =
                (memory.c_string(version), if is_debug { ", a debug build" } else { "" });
            let is_date = (20_000_000..30_000_000).contains(&api);
            let refuse = if is_date { Refusal::Unsupported } else { Refusal::Unexpected };
            return Err(refuse(format!(
                "a PHP (core {}{build}) shows only native frames: perfkit knows PHP 8.0 to 8.5",
                version.escape_debug()
            )));
        };
        layouts.php = Layout { offsets, ..self.layout };
        layouts.php.relocate(bias);
        Ok(())
    }

    fn identify(&self, memory: &mut LiveMemory, _: &Layouts, mut code: CodeRef) -> Option<CodeRef> {
        let readable = (code.kind == kind::PHP).then_some(code.witness)?;
        php::identify(&mut code, readable, memory);
        Some(code)
    }

    /// This is for texts that the kernel has not copied, as from a page that the process has yet to touch.
    fn read(&mut self, memory: &mut LiveMemory, _: &Layouts, mut code: CodeRef) -> Option<Code> {
        php::identify(&mut code, u64::MAX, memory);
        let [name, class, file] = code.texts().map(|(at, len)| match at {
            0 => Some(Vec::new()),
            _ => memory.bytes(at, len as usize).filter(|text| !text.is_empty()),
        });
        Some(from_texts([&name?, &class?, &file?]))
    }
}

#[cfg(any(test, feature = "fuzz"))]
pub fn imagined() -> Box<dyn Runtime> {
    Box::new(Php { layout: bytemuck::Zeroable::zeroed(), modules: 0 })
}
