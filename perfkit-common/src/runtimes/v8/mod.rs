//! Steps through the frames of V8: interpreted and compiled functions, and builtins.
//!
//! All of them keep a frame pointer. That of a function leads to the function and, unless it is
//! optimized, to its bytecode. Compiled code is found by its header, which precedes it.

mod identify;
mod layout;
mod step;

pub use identify::{identify_code, identify_function, witness};
pub use layout::{Compiled, Layout, Tier, is_object};
pub use step::{Cursor, note_functions};
