//! The V8 of Node.js 18 to 26.

mod compiled;
mod function;
mod offsets;
mod positions;
mod script;
mod source;
mod strings;

use std::sync::Arc;

use function::{Functions, LANGUAGE};
pub use offsets::MAJOR as EXPORT;
use offsets::Offsets;
use perfkit_common::runtimes::v8::{self, Tier};
use perfkit_common::runtimes::{CodeRef, Layouts, kind};
use script::Scripts;

use super::code::{Function, Scope};
use super::{Code, Execution, LiveMemory, Refusal, Runtime, Wanted};
use crate::binaries::Binary;

struct V8 {
    /// Or else what describes the build that is not known.
    offsets: Result<Arc<Offsets>, String>,
    scripts: Scripts,
}

pub fn recognise(binary: &Binary, _: &Wanted) -> Option<Box<dyn Runtime>> {
    let offsets = Offsets::of(binary)?.map(Arc::new);
    Some(Box::new(V8 { offsets, scripts: Scripts::default() }))
}

impl Runtime for V8 {
    fn execution(&self) -> Execution {
        Execution::Mixed
    }

    fn afresh(&self) -> Box<dyn Runtime> {
        Box::new(Self { offsets: self.offsets.clone(), scripts: Scripts::default() })
    }

    fn attach(&mut self, _: &mut LiveMemory, _: u64, layouts: &mut Layouts) -> Result<(), Refusal> {
        let refuse = |build| {
            Refusal::Unsupported(format!(
                "a Node.js ({build}) shows only native frames: perfkit knows Node.js 18 to 26"
            ))
        };
        layouts.v8 = self.offsets.as_ref().map_err(refuse)?.layout;
        Ok(())
    }

    fn identify(
        &self,
        memory: &mut LiveMemory,
        layouts: &Layouts,
        code: CodeRef,
    ) -> Option<CodeRef> {
        let at = &self.offsets.as_ref().ok()?.layout;
        let found = match code.kind {
            kind::V8_FUNCTION => v8::identify_function(layouts, code.owner, code.address, memory),
            kind::V8_CODE => {
                let object =
                    Some(at.code_starting_at(code.address, memory)).filter(|&it| it != 0)?;
                let compiled = at.compiled(object, memory);
                v8::identify_code(layouts, code.address, compiled, code.owner, memory)
            }
            _ => return None,
        };
        Some(CodeRef {
            witness: v8::witness(at, code.owner, memory),
            ..found.in_variant(code.variant)
        })
    }

    fn read(&mut self, memory: &mut LiveMemory, _: &Layouts, code: CodeRef) -> Option<Code> {
        let at = &**self.offsets.as_ref().ok()?;
        self.scripts.begin();
        let mut functions = Functions { at, scripts: &mut self.scripts, memory };
        if code.kind == kind::V8_FUNCTION {
            return compiled::interpreted(&mut functions, code.owner, code.address);
        }
        let object = at.layout.code_starting_at(code.address, functions.memory);
        let compiled = at.layout.compiled(object, functions.memory);
        let read = match compiled.tier {
            Tier::Baseline => compiled::baseline(&mut functions, code.owner, compiled)?,
            Tier::Optimized => compiled::optimized(&mut functions, compiled)?,
            Tier::Other => {
                let name = if at.is_regular_expression(object, memory) { "RegExp" } else { "stub" };
                let function = Arc::new(Function { name: name.into(), ..Function::default() });
                let scopes = vec![Scope { function, line: 0, caller: None }];
                Code { may_be_published: true, scopes, ..Code::hidden(LANGUAGE, 0) }
            }
        };
        Some(Code { start: code.address, ..read })
    }
}

#[cfg(any(test, feature = "fuzz"))]
pub fn imagined(seed: u64, layouts: &mut Layouts) -> Box<dyn Runtime> {
    let offsets = Offsets::imagined(10 + seed as u32 % 5);
    layouts.v8 = offsets.layout;
    Box::new(V8 { offsets: Ok(Arc::new(offsets)), scripts: Scripts::default() })
}

#[cfg(any(test, feature = "fuzz"))]
pub fn fuzz(data: &[u8]) {
    let source = source::Source::of(data.iter().map(|&byte| byte.into()));
    (0..data.len() as u32).step_by(7).for_each(|at| _ = (source.line(at), source.class(at)));
    [10, 14].into_iter().for_each(|version| _ = positions::decode(data, version).count());
    let (sizes, rest) = data.split_at(data.len() / 3);
    positions::baseline_ends(rest, rest, sizes).count();
}
