//! Calls on all the runtimes of a process. In the kernel, a stage lists and steps for only its own.

use bytemuck::{Pod, Zeroable};

use super::layouts::{Stage, with_runtimes};
use super::{InterpreterFrames, Layouts, Memory, Runtime, Sampled, Thread};
use crate::unwind::{Step, UnwindState};

macro_rules! dispatch {
    ($($name:ident),*) => {
        /// What the runtimes remember between samples, and work in.
        #[repr(C)]
        #[derive(Clone, Copy, Pod, Zeroable)]
        pub struct Workspace {
            $(pub $name: super::$name::Cursor),*
        }

        impl Layouts {
            #[inline(always)]
            fn has(&self, stage: Stage) -> bool {
                self.chosen >> stage as u32 & 1 != 0
            }

            /// Must follow any change of the runtimes that are present.
            pub fn choose_stages(&mut self) {
                use super::{$($name),*};
                let all = [$((Stage::$name, self.$name.is_present(), $name::Layout::LISTS, $name::Layout::STEPS)),*];
                let mut is_listed = false;
                (self.chosen, self.stepping) = (0, 0);
                for (stage, is_present, lists, steps) in all {
                    if is_present && !(lists && is_listed) && !(steps && self.stepping != 0) {
                        let bit = 1 << stage as u32;
                        self.chosen |= bit;
                        self.stepping |= if steps { bit } else { 0 };
                        is_listed |= lists;
                    }
                }
            }

            /// Whether a runtime has no stage, since another lists or steps in its place.
            pub fn leaves_one_out(&self) -> bool {
                $(self.$name.is_present() && !self.has(Stage::$name))||*
            }

            /// Moves their addresses along with the runtime's file, and forgets what holds only for one process.
            #[inline(always)]
            pub fn relocate(&mut self, shift: u64) {
                self.origin = 0;
                // The addresses of one that is absent are never used.
                $(self.$name.relocate(shift);)*
            }

            /// See [`Runtime::complete`], and so for the rest.
            #[inline(always)]
            pub fn complete(&mut self, memory: &mut impl Memory) -> bool {
                $((!self.has(Stage::$name) || self.$name.complete(memory)))&&*
            }

            #[inline(always)]
            pub fn epoch(&self, memory: &mut impl Memory) -> u64 {
                $((if self.has(Stage::$name) { self.$name.epoch(memory) } else { 0 }))^*
            }

            /// Also gives `label` the words of the thread's labels.
            pub fn list(
                &self,
                workspace: &mut Workspace,
                sampled: Sampled,
                walk: &UnwindState,
                interpreted: &mut InterpreterFrames,
                thread: &mut impl Thread,
                mut label: impl FnMut(u64),
            ) -> bool {
                let mut is_listed = false;
                $(if self.has(Stage::$name) {
                    let cursor = &mut workspace.$name;
                    is_listed |= super::$name::Layout::list(self, cursor, sampled, walk, interpreted, thread);
                    super::$name::Layout::labels(self, cursor, sampled, walk, thread, |_, word| label(word));
                })*
                is_listed
            }

            /// `None` if no runtime has a step.
            pub fn step(
                &self,
                walk: &mut UnwindState,
                workspace: &mut Workspace,
                thread: &mut impl Thread,
            ) -> Option<Step> {
                $(if self.stepping == 1 << Stage::$name as u32 {
                    return Some(super::$name::Layout::step(walk, self, &mut workspace.$name, thread));
                })*
                None
            }
        }

        impl Workspace {
            /// See [`Runtime::begin`].
            pub fn begin(&mut self) {
                $(super::$name::Layout::begin(&mut self.$name);)*
            }
        }
    };
}

with_runtimes!(dispatch);
