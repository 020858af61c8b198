//! The long-running agent: drains the counts at each interval, and hands them to sinks.
//!
//! Draining, naming and each sink have a thread of their own, and none waits for a later one.

pub mod counters;
mod drain;
mod health;
mod interval;
mod labels;
mod outlet;
pub mod remote;
pub mod rows;
mod service;
mod spool;
mod stdout;
pub mod store;
mod symbolizing;
mod watched;

pub use drain::Drains;
pub use health::{Guarded, Health, SinkHealth};
pub use interval::{Interval, Sink};
pub use labels::{Labels, SERVICE_NAME, is_own_label};
pub use outlet::ShutdownGuard;
pub use stdout::Stdout;
pub use symbolizing::{NamedSink, Setup};

/// Opens a spool with one file, whose name is the first line, and reads the whole as a store's entry.
#[cfg(any(test, feature = "fuzz"))]
pub fn fuzz(data: &[u8]) {
    use std::os::unix::ffi::OsStrExt;

    let _ = store::envelope::unpack_interval(data.to_vec());
    let (name, content) = data.split_at(memchr::memchr(b'\n', data).map_or(0, |end| end + 1));
    let folder = tempfile::tempdir_in("/dev/shm").expect("a folder in memory");
    let name = std::ffi::OsStr::from_bytes(name.trim_ascii());
    if name.as_bytes().contains(&b'/') || std::fs::write(folder.path().join(name), content).is_err()
    {
        return;
    }
    let mut spool = spool::Spool::open(folder.path(), 200, Default::default()).expect("it opens");
    spool.push(b"more", 1);
    Vec::from_iter(spool.entries()).into_iter().for_each(|entry| _ = spool.read(entry));
    spool.settle(&spool.losses());
}
