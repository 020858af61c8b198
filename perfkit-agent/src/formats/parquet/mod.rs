//! Parquet: one row for each thread, stack and time. docs/store.md is the schema's contract.

mod chunks;
mod columns;
mod encode;
pub mod name;
mod pages;
mod read;
mod schema;
mod scope;
mod span;
#[cfg(test)]
mod tests;
mod write;

pub use chunks::{Chunks, FOREIGN, Interruption, MAGIC, Ranges};
pub use read::{group, read, stored_frame};
pub use scope::{Needs, Scope};
pub use span::Span;
pub use write::{ParquetWriter, Purpose};
