//! Parquet: one row for each thread, stack and time. docs/store.md is the schema's contract.

mod chunks;
mod columns;
mod encode;
pub mod name;
mod pages;
mod place;
mod read;
mod scan;
mod schema;
mod scope;
#[cfg(test)]
mod tests;
mod write;

pub use read::{MAGIC, read, stored_frame};
pub use scan::{Scan, Step};
pub use scope::{Needs, Scope};
pub use write::{ParquetWriter, Purpose, Span};
