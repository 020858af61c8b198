//! The layouts of all runtimes in one process, and the stages that they call for.

use bytemuck::{Pod, Zeroable};

use super::{Memory, go, hotspot, python, v8};

/// The stages, in the order in which they run. The first finds the runtime of a program that is
/// known, those that list frames come before those that unwind, and the last follows the unwinding.
pub const STAGES: [&str; 5] = ["known", "python", "hotspot", "v8", "go"];

/// Where the runtimes of one process keep things. One that it does not have is all zero.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Layouts {
    /// Random, so that the ids of its code are no other process's, but for those that it forks.
    pub salt: u64,
    /// An address in the code of its only runtime, until the kernel has noted these layouts for
    /// other processes of the program. Otherwise 0.
    pub origin: u64,
    pub python: python::Layout,
    pub hotspot: hotspot::Layout,
    pub v8: v8::Layout,
    pub go: go::Layout,
}

impl Layouts {
    /// Which of the [`STAGES`] a sample of the process needs.
    #[inline(always)]
    pub fn stages(&self) -> [bool; STAGES.len()] {
        [
            self.origin != 0,
            self.python.interpreters != 0,
            self.hotspot.len != 0,
            self.has_v8(),
            self.go.goroutine_labels != 0,
        ]
    }

    /// Only one stage can unwind a stack.
    #[inline(always)]
    pub fn has_v8(&self) -> bool {
        self.v8.text_len != 0 && self.hotspot.len == 0
    }

    /// Whether its native stack has frames that only a runtime can step through.
    #[inline(always)]
    pub fn has_generated_code(&self) -> bool {
        (self.hotspot.len | self.v8.text_len) != 0
    }

    /// Whether [`super::list_interpreter_frames`] has an interpreter to look in.
    #[inline(always)]
    pub fn has_interpreter(&self) -> bool {
        self.python.interpreters != 0
    }

    /// Whether a runtime's names for its threads may be longer than the kernel's.
    pub fn has_thread_names(&self) -> bool {
        self.hotspot.len != 0
    }

    /// Moves their addresses along with the runtime's file, and forgets what holds only for one process.
    #[inline(always)]
    pub fn relocate(&mut self, shift: u64) {
        self.origin = 0;
        if self.python.interpreters != 0 {
            self.python.relocate(shift);
        }
        if self.hotspot.len != 0 {
            self.hotspot.relocate(shift);
        }
    }

    /// Fills in what a process has set up by itself. Returns false if it has not yet.
    #[inline(always)]
    pub fn complete(&mut self, memory: &mut impl Memory) -> bool {
        self.hotspot.len == 0 || self.hotspot.locate_code(memory)
    }
}
