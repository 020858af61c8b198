//! The binary service: a worker process that parses binaries without privileges, and its client.
//!
//! Each thread that asks has a worker of its own, so that names never hold up unwind tables, and
//! another for DWARF. Every request has a deadline. A worker that dies or is late is replaced.

mod client;
mod deadline;
mod protocol;
mod server;
mod stored;

pub use client::{Failure, ask, stop};
pub use protocol::Question;
pub use server::serve_if_worker;
pub use stored::{Stored, about};
