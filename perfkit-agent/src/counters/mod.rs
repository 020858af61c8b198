//! Counting events: the back ends, and the parser of `perf stat`'s text.
//!
//! A back end takes a [`Request`], and hands its [`Reading`]s to a sink one interval at a time.

mod perf;
mod reading;
mod request;
pub mod text;

use anyhow::{Result, bail};

use crate::events::Ending;
pub use reading::{Count, Reading, Value};
pub use request::{Event, Request};

/// Takes the readings of one interval, or of the whole run. An error ends the run.
pub type Sink<'a> = &'a mut dyn FnMut(&[Reading]) -> Result<()>;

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
    match backend {
        Backend::Native => bail!("this build has no native back end; try --backend perf"),
        Backend::Auto | Backend::Perf => perf::count(request, sink).await,
    }
}
