//! The list of runtimes, and their layouts in one process.

use bytemuck::{Pod, Zeroable};

/// Gives a macro the name of each runtime's module, which has its `Layout` and its `Cursor`.
macro_rules! with_runtimes {
    ($take:ident) => {
        $take!(python, hotspot, v8, dotnet, ruby, php, go);
    };
}

macro_rules! layouts {
    ($($name:ident),*) => {
        /// In the order in which they run. The first finds the runtime of a program that is known,
        /// one that only lists frames comes before those that unwind, and the last follows the unwinding.
        pub const STAGES: &[&str] = &["known", $(stringify!($name)),*];

        #[allow(non_camel_case_types)]
        pub(super) enum Stage {
            known,
            $($name),*
        }

        /// Where the runtimes of one process keep things. One that it does not have is all zero.
        #[repr(C)]
        #[derive(Clone, Copy, Pod, Zeroable)]
        pub struct Layouts {
            /// Random, so that the ids of its code are no other process's, but for those that it forks.
            pub salt: u64,
            /// An address in the code of its only runtime, until the kernel has noted these layouts for
            /// other processes of the program. Otherwise 0.
            pub origin: u64,
            /// A bit for each of the [`STAGES`] that has a runtime to serve.
            pub chosen: u32,
            /// That of the one that steps.
            pub stepping: u32,
            $(pub $name: super::$name::Layout),*
        }
    };
}

pub(super) use with_runtimes;
with_runtimes!(layouts);

impl Layouts {
    /// A bit for each of the [`STAGES`] that a sample of the process needs.
    #[inline(always)]
    pub fn stages(&self) -> u32 {
        self.chosen | u32::from(self.origin != 0) << Stage::known as u32
    }

    /// Whether its native stack has frames that only a runtime can step through.
    #[inline(always)]
    pub fn has_generated_code(&self) -> bool {
        self.stepping != 0
    }

    /// Whether a runtime's names for its threads may be longer than the kernel's.
    pub fn has_thread_names(&self) -> bool {
        self.hotspot.len != 0
    }
}
