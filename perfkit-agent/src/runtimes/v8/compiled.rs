//! The functions and lines at each offset of a function's code, in each of V8's tiers.

use perfkit_common::frame::Frame;
use perfkit_common::runtimes::Memory;
use perfkit_common::runtimes::v8::Compiled;

use super::function::{Described, Functions, LANGUAGE};
use super::offsets::ELEMENTS;
use super::positions::{self, Position};
use crate::profile::Map;
use crate::runtimes::Code;
use crate::runtimes::code::Scope;

const MAX_INLINED: usize = 1 << 10;
const MAX_SCOPES: usize = 1 << 15;
/// An `InliningPosition`: that of the call, and the index of the function among the literals.
const CALL_BYTES: usize = 16;
/// The second bit of a reference says that it is weak.
const WEAK: u64 = 2;

/// Puts together a [`Code`] from its first offset to its last.
struct Builder {
    code: Code,
    distinct: Map<(Option<usize>, u32), u32>,
}

impl Builder {
    /// What no range has is at the function's first line.
    fn new(outermost: &Described) -> Self {
        let scope = Scope {
            function: outermost.function.clone(),
            line: outermost.first_line,
            caller: None,
        };
        Self {
            code: Code { scopes: vec![scope], ..Code::hidden(LANGUAGE, 0) },
            distinct: Map::default(),
        }
    }

    /// `caller` must be the same for all positions of one inlined call.
    fn scope(
        &mut self,
        function: &Described,
        position: Position,
        caller: Option<u32>,
    ) -> Option<u32> {
        let line = position.offset().map_or(function.first_line, |at| function.script.line(at));
        let scopes = Some(&mut self.code.scopes).filter(|it| it.len() < MAX_SCOPES)?;
        Some(*self.distinct.entry((position.inlined(), line)).or_insert_with(|| {
            scopes.push(Scope { function: function.function.clone(), line, caller });
            scopes.len() as u32 - 1
        }))
    }

    /// Given the offset at which each scope starts.
    fn finish(mut self, starts: impl IntoIterator<Item = (u32, u32)>) -> Code {
        let mut scope = 0;
        for (start, next) in starts.into_iter().chain([(Frame::MAX_CODE_OFFSET as u32, 0)]) {
            if next != scope {
                self.code.ranges.push((start, std::mem::replace(&mut scope, next)));
            }
        }
        self.code
    }
}

/// Its offsets are those of the bytecodes. V8 gives them positions only once it has optimized the
/// function, or has needed it in a backtrace.
pub fn interpreted(functions: &mut Functions, shared: u64, bytecode: u64) -> Option<Code> {
    let function = functions.describe(shared)?;
    let table = functions.table(bytecode, functions.at.layout.bytecode_positions)?;
    let mut builder = Builder::new(&function);
    let starts = positions::decode(&table, functions.at.major)
        .map(|(start, position)| Some((start, builder.scope(&function, position, None)?)));
    let starts: Vec<_> = starts.collect::<Option<_>>()?;
    Some(builder.finish(starts))
}

pub fn baseline(functions: &mut Functions, shared: u64, compiled: Compiled) -> Option<Code> {
    let (mut code, at) = (interpreted(functions, shared, compiled.data)?, functions.at);
    let by_bytecode = std::mem::take(&mut code.ranges);
    if by_bytecode.is_empty() {
        return Some(code);
    }
    let table = functions.table(compiled.object, at.code_positions)?;
    let bytecodes = functions.contents(compiled.data, at.layout.bytecode_start)?;
    for (end, offset) in positions::baseline_ends(&table, &bytecodes, &at.bytecode_sizes) {
        let range = by_bytecode.get(by_bytecode.partition_point(|range| range.0 <= offset));
        let scope = range.map_or(0, |range| range.1);
        code.ranges.pop_if(|last| last.1 == scope);
        code.ranges.push((end, scope));
    }
    Some(code)
}

pub fn optimized(functions: &mut Functions, compiled: Compiled) -> Option<Code> {
    let at = functions.at;
    let shared = at.layout.outermost(compiled.data, functions.memory);
    let outermost = functions.describe(shared)?;
    let table = functions.table(compiled.object, at.code_positions)?;
    let calls = functions.table(compiled.data, at.data_inlined)?;
    let literals = functions.memory.field(compiled.data, at.data_literals);
    let (mut builder, mut described) = (Builder::new(&outermost), Map::default());
    // Each inlined call's function, and the scope of the call. A caller comes before its callees.
    let mut inlined: Vec<(Described, u32)> = Vec::new();
    let scope =
        |builder: &mut Builder, inlined: &[(Described, u32)], position: Position| match position
            .inlined()
            .map(|index| inlined.get(index))
        {
            None => builder.scope(&outermost, position, None),
            Some(call) => builder.scope(&call?.0, position, Some(call?.1)),
        };
    for call in calls.as_chunks::<CALL_BYTES>().0.iter().take(MAX_INLINED) {
        let [position, index] = bytemuck::cast::<_, [u64; 2]>(*call);
        let callee = match u32::try_from(index as i32) {
            Ok(index) => {
                functions.memory.field(literals.wrapping_add(u64::from(index) * 8), ELEMENTS)
                    & !WEAK
            }
            Err(_) => shared,
        };
        let callee =
            described.entry(callee).or_insert_with(|| functions.describe(callee)).clone()?;
        inlined.push((callee, scope(&mut builder, &inlined, Position(position))?));
    }
    let starts = positions::decode(&table, at.major)
        .map(|(start, position)| Some((start, scope(&mut builder, &inlined, position)?)));
    let starts: Vec<_> = starts.collect::<Option<_>>()?;
    Some(builder.finish(starts))
}
