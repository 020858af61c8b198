//! Folded stacks: one `comm;root;…;leaf COUNT` line for each distinct stack.

mod read;
mod write;

pub use read::{has_frames, is_comment, is_typical, read};
pub use write::FoldedWriter;
