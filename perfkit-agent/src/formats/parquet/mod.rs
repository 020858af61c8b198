//! Parquet: one row for each thread, stack and time. docs/store.md is the schema's contract.

mod chunks;
mod columns;
mod encode;
pub mod name;
mod pages;
mod read;
mod schema;
mod scope;
#[cfg(test)]
mod tests;
mod write;

pub use chunks::{Chunks, FOREIGN, Interruption, Ranges};
pub use read::{MAGIC, group, read, stored_frame};
pub use scope::{Needs, Scope};
pub use write::{ParquetWriter, Purpose, Span};
