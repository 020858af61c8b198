//! The part of the kernel, and the function, that an address lies in.

use std::ops::Range;

use crate::profile::{Module, ModuleId, Profile};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function<'a> {
    pub name: &'a str,
    /// From its start to the address.
    pub offset: u32,
}

/// The kernel itself, a module, or one piece of generated code.
#[derive(Clone, Debug, Default)]
pub struct Home {
    /// As perf spells it.
    pub path: String,
    pub build_id: String,
    pub text: Range<u64>,
}

impl Home {
    pub fn intern(&self, profile: &mut Profile) -> ModuleId {
        let (path, build_id) = (profile.text(&self.path), profile.text(&self.build_id));
        profile.modules.intern(Module {
            path,
            build_id,
            start: self.text.start,
            end: self.text.end,
        })
    }
}
