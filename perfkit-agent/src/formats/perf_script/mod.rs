//! The text that `perf script` prints: a header line for each sample, then its frames, leaf first.

mod write;

pub use write::PerfScriptWriter;
