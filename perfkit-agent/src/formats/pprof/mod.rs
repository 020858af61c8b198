//! pprof: a gzipped `perftools.profiles.Profile` message.

mod locations;
mod proto;
mod read;
mod sample_types;
mod tables;
#[cfg(test)]
mod tests;
mod write;

pub use read::{read, starts};
pub use write::{PprofWriter, message, write_pprof};
