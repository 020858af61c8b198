//! The event loop of a subcommand.

use anyhow::{Context, Result};

/// Runs `work` to its end on this thread, with tokio's timers and I/O.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.context("cannot start the event loop")?.block_on(work)
}
