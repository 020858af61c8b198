//! A name of limited length.

use std::fmt::{self, Write};

/// Back-references let a short symbol stand for an endless name, so a longer one is cut.
pub const MAX_NAME: usize = 8192;

/// Text that refuses to grow past [`MAX_NAME`], which also ends a demangler's work.
#[derive(Default)]
pub struct Bounded {
    text: String,
    cut: bool,
}

impl Bounded {
    pub fn collect(write: impl FnOnce(&mut Self) -> fmt::Result) -> Option<String> {
        let mut name = Self::default();
        let whole = write(&mut name).is_ok();
        let ending = if name.cut { "..." } else { "" };
        (!name.text.is_empty() && (whole || name.cut)).then(|| name.text + ending)
    }
}

impl Write for Bounded {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        self.cut |= self.text.len() + part.len() > MAX_NAME;
        if self.cut {
            return Err(fmt::Error);
        }
        self.text.push_str(part);
        Ok(())
    }
}
