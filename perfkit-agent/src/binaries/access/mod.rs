//! Access to the files and the memory of profiled processes, with a deadline.
//!
//! Any call on a FUSE or network file can wait for ever, even `close`, and so can one that needs a
//! process's mmap lock. A thread in such a call cannot be killed, and keeps its process from exiting.
//! So a child process makes these calls, and parses nothing. It hands over the files of local file
//! systems, which perfkit then reads by itself.
//!
//! A call that gets no answer in time fails with [`io::ErrorKind::TimedOut`]. Until the answer comes,
//! so do all others on its [`Subject`], at once.

mod client;
mod file;
mod protocol;
mod server;
mod stalls;

use std::io;

pub use client::{limit_waits, start, stop};
pub use file::{Cursor, ForeignFile, Handle, read_link, read_of_process};
pub use protocol::{PAGE, Stat, Version};
pub use server::{NAME_ONLY, reopen, serve_if_server};
pub use stalls::{Subject, is_stalled};

pub fn is_timeout(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::TimedOut
}
