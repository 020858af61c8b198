//! The layouts of all runtimes in one process, and the stages that they call for.

use bytemuck::{Pod, Zeroable};

use super::{hotspot, python};

/// The stages, in the order in which they run. Those that list frames come before those that unwind.
pub const STAGES: [&str; 2] = ["python", "hotspot"];

/// Where the runtimes of one process keep things. One that it does not have is all zero.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Layouts {
    /// Random, so that the ids of its code are no other process's, but for those that it forks.
    pub salt: u64,
    pub python: python::Layout,
    pub hotspot: hotspot::Layout,
}

impl Layouts {
    /// Which of the [`STAGES`] a sample of the process needs.
    #[inline(always)]
    pub fn stages(&self) -> [bool; STAGES.len()] {
        [self.python.interpreters != 0, self.hotspot.len != 0]
    }

    /// Whether its native stack has frames that only a runtime can step through.
    #[inline(always)]
    pub fn has_generated_code(&self) -> bool {
        self.hotspot.len != 0
    }

    /// Whether [`super::list_interpreter_frames`] has an interpreter to look in.
    #[inline(always)]
    pub fn has_interpreter(&self) -> bool {
        self.python.interpreters != 0
    }
}
