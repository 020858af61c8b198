//! Counting events: the back ends, and the parser of `perf stat`'s text.
//!
//! A back end takes a [`Request`], and hands its [`Reading`]s to a sink one interval at a time.

mod native;
mod perf;
mod reading;
mod request;
pub mod text;
mod watch;

use anyhow::{Context, Result};

use crate::events::Ending;
pub use reading::{Count, Reading, Sink, Value};
pub use request::{Event, Request};
pub use watch::{Members, Watch};

/// Who does the counting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Backend {
    /// perfkit itself, or perf where that is refused
    Auto,
    /// perfkit itself
    Native,
    /// The installed `perf stat`
    Perf,
}

/// Counts until the run ends. If that is during the delay, the sink gets nothing.
pub async fn count(request: &Request, backend: Backend, sink: Sink<'_>) -> Result<Ending> {
    if backend == Backend::Perf {
        return perf::count(request, sink).await;
    }
    match native::Session::open(request) {
        Ok(session) => native::count(session, request, sink).await,
        Err(refusal) if backend == Backend::Auto => {
            log::warn!("{refusal:#}; falling back to `perf stat`");
            perf::count(request, sink).await.context("the fallback failed too")
        }
        Err(refusal) => Err(refusal),
    }
}
