//! What each runtime provides.

use perfkit_common::runtimes::{CodeRef, Layouts};

use super::{Code, LiveMemory};

/// How a runtime's functions show on the native stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Execution {
    /// Not at all: only the interpreter's do.
    Interpreted,
    /// As frames of machine code that is in no file.
    Generated,
}

/// One runtime in one process.
pub trait Runtime: Send {
    fn execution(&self) -> Execution;

    /// The same, for a process that has only just been met.
    fn afresh(&self) -> Box<dyn Runtime>;

    /// Fills in its part of `layouts`. Its file is loaded `bias` bytes above its own addresses.
    fn attach(
        &mut self,
        memory: &mut LiveMemory,
        bias: u64,
        layouts: &mut Layouts,
    ) -> Result<(), Refusal>;

    /// What is at the address of `code` now, if it is of this runtime's kinds.
    fn identify(
        &self,
        memory: &mut LiveMemory,
        layouts: &Layouts,
        code: CodeRef,
    ) -> Option<CodeRef>;

    fn read(&mut self, memory: &mut LiveMemory, layouts: &Layouts, code: CodeRef) -> Option<Code>;
}

pub enum Refusal {
    /// It has not set itself up yet.
    Starting,
    /// With what to tell the user.
    Unsupported(String),
}
