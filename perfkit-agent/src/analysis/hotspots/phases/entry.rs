//! Phases as a file gives them, with the places that errors name.

use anyhow::anyhow;

/// A text of the file, and the offset at which it stands.
#[derive(Default)]
pub struct Placed {
    pub text: String,
    pub at: usize,
}

/// A phase as either format gives it, before any check.
#[derive(Default)]
pub struct Entry {
    pub at: usize,
    pub name: Option<Placed>,
    pub stack: Option<Placed>,
    pub functions: Option<Vec<Placed>>,
}

pub fn line(source: &str, at: usize) -> usize {
    1 + source.bytes().take(at).filter(|&byte| byte == b'\n').count()
}

pub fn fault(source: &str, at: usize, cause: String) -> anyhow::Error {
    anyhow!("line {}: {cause}", line(source, at))
}
