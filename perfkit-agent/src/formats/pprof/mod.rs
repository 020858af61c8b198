//! pprof: a gzipped `perftools.profiles.Profile` message.

mod locations;
mod proto;
#[cfg(test)]
mod tests;
mod write;

pub use write::PprofWriter;
