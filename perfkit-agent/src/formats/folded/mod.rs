//! Folded stacks: one `comm;root;…;leaf COUNT` line for each distinct stack.

mod dialect;
mod line;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub use line::{has_frames, is_comment, is_typical};
pub use read::{AFTER, BEFORE, read};
pub use write::FoldedWriter;
