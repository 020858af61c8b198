//! Parquet: one row for each thread, stack and time. docs/store.md is the schema's contract.

mod chunks;
mod columns;
mod encode;
mod folder;
mod read;
mod schema;
#[cfg(test)]
mod tests;
mod write;

pub use folder::read_folder;
pub use read::{MAGIC, read};
pub use write::{ParquetWriter, Purpose, Span};
