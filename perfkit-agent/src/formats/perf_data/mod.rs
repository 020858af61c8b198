//! perf's own file format, with perfkit's symbols in records that perf skips.
//!
//! `docs/perf-data.md` gives the layout. Everything is in this machine's byte order, as perf's is.

mod header;
mod read;
mod record;
mod schema;
mod space;
mod tables;
mod tasks;
#[cfg(test)]
mod tests;
mod writer;

pub use read::{is_folder, is_perf_data, read, read_folder};
pub use writer::PerfDataWriter;
