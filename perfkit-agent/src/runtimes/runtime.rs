//! What each runtime provides.

use perfkit_common::runtimes::{CodeRef, Layouts};

use super::{Code, LiveMemory};
use crate::binaries::Binary;

/// A program with a runtime built in exports that runtime's interface to its extensions.
const MANY_EXPORTS: u64 = 1000;
const SYMBOL_BYTES: u64 = 24;

/// What is read only if the user asks for it.
#[derive(Clone, Default)]
pub struct Wanted {
    /// The keys of a goroutine's labels.
    pub go_labels: Vec<String>,
}

/// How a runtime's functions show on the native stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Execution {
    /// Not at all: only the interpreter's do.
    Interpreted,
    /// As frames of machine code that is in no file.
    Generated,
    /// Both ways.
    Mixed,
    /// As those of any compiled program.
    Native,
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

    /// The name of the class that is described at an address.
    fn class_name(&self, _: &mut LiveMemory, _: &Layouts, _class: u64) -> Option<String> {
        None
    }

    /// Its own name for a thread, by the id that the process knows that by.
    fn thread_name(&mut self, _: &mut LiveMemory, _: &Layouts, _tid: u32) -> Option<String> {
        None
    }
}

/// Whether the symbols of a file are worth searching.
pub fn exports_much(binary: &Binary) -> bool {
    binary.elf().section(".dynsym").is_some_and(|it| it.size / SYMBOL_BYTES >= MANY_EXPORTS)
}

pub enum Refusal {
    /// It has not set itself up yet.
    Starting,
    /// With what to tell the user.
    Unsupported(String),
    /// Its memory makes no sense, as also happens while it ends. With what to tell the user if that lasts.
    Unexpected(String),
}
