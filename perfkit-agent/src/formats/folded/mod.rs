//! Folded stacks: one `comm;root;…;leaf COUNT` line for each distinct stack.

mod write;

pub use write::FoldedWriter;
