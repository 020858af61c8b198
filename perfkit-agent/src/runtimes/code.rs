//! What is known of one piece of a runtime's code. It outlasts the code and the process.

use std::sync::Arc;

/// HotSpot stops at 15 levels, and goes deeper only through method handles.
pub const MAX_INLINING: usize = 128;

#[derive(Debug, Default, PartialEq)]
pub struct Function {
    pub name: Box<str>,
    pub file: Box<str>,
}

/// A place in a function, which may be inlined at another.
pub struct Scope {
    pub function: Arc<Function>,
    pub line: u32,
    /// Always an earlier scope.
    pub caller: Option<u32>,
}

/// What a runtime's frames are called.
pub struct Language {
    /// Stands in for a file's name.
    pub module: &'static str,
    /// OpenTelemetry's `profile.frame.type`.
    pub frame_type: &'static str,
    /// Whether a frame's offset is its line.
    pub counts_lines: bool,
}

pub struct Code {
    pub language: &'static Language,
    /// The address of offset 0, or 0 if the offsets are not those of machine code.
    pub start: u64,
    /// Whether the process may publish a better name for it.
    pub may_be_published: bool,
    /// The first stands for the offsets that no range has. Without any, the code has no frame.
    pub(super) scopes: Vec<Scope>,
    /// The end of each range of offsets, ascending, and its scope.
    pub(super) ranges: Vec<(u32, u32)>,
}

impl Language {
    pub const fn new(module: &'static str, frame_type: &'static str) -> Self {
        Self { module, frame_type, counts_lines: false }
    }
}

impl Code {
    /// Code that has no frame, until it is given scopes.
    pub(super) fn hidden(language: &'static Language, start: u64) -> Self {
        Self { language, start, may_be_published: false, scopes: Vec::new(), ranges: Vec::new() }
    }

    /// The code of one function, given the end of each range of offsets and its line.
    pub(super) fn of_lines(
        language: &'static Language,
        function: Arc<Function>,
        lines: impl IntoIterator<Item = (u32, u32)>,
    ) -> Self {
        let scope = |line| Scope { function: function.clone(), line, caller: None };
        let mut code = Self { scopes: vec![scope(0)], ..Self::hidden(language, 0) };
        for (end, line) in lines {
            if code.scopes.last().is_some_and(|last| last.line != line) {
                code.scopes.push(scope(line));
            } else {
                code.ranges.pop();
            }
            code.ranges.push((end, code.scopes.len() as u32 - 1));
        }
        code
    }

    /// The scopes at an offset, innermost first.
    pub fn scopes_at(&self, offset: u32) -> impl Iterator<Item = &Scope> {
        let range = self.ranges.get(self.ranges.partition_point(|&(end, _)| end <= offset));
        let scope = |index: u32| self.scopes.get(index as usize);
        std::iter::successors(scope(range.map_or(0, |range| range.1)), move |it| scope(it.caller?))
            .take(MAX_INLINING)
    }

    /// At most, since other code may share its functions.
    pub fn bytes(&self) -> usize {
        let share = |it: &Scope| {
            let names = size_of::<Function>() + it.function.name.len() + it.function.file.len();
            size_of::<Scope>() + names / Arc::strong_count(&it.function)
        };
        size_of::<Self>()
            + size_of_val(&*self.ranges)
            + self.scopes.iter().map(share).sum::<usize>()
    }
}
