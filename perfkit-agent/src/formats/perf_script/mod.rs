//! The text that `perf script` prints: a header line for each sample, then its frames, leaf first.

mod extras;
mod frame;
mod header;
mod read;
mod waits;
mod write;

pub use read::{is_typical, read};
pub use write::PerfScriptWriter;
