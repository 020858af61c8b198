//! What went wrong with some of several outputs, while the others go on.

use std::io;

use anyhow::{Error, Result, anyhow};

/// The outputs that could not be written. A pipe that its reader closed is not among them.
#[derive(Default)]
pub struct Failures(Vec<Error>);

impl Failures {
    /// The value, or else the error is kept for [`result`](Self::result).
    pub fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        let keep = |error: Error| {
            // Outputs may fail for one reason that names none of them.
            let is_known = self.0.iter().any(|known| format!("{known:#}") == format!("{error:#}"));
            if !is_known && !is_closed_pipe(&error) {
                self.0.push(error);
            }
        };
        outcome.map_err(keep).ok()
    }

    /// One error that names them all, if there are any.
    pub fn combined(&self) -> Option<Error> {
        let messages = Vec::from_iter(self.0.iter().map(|error| format!("{error:#}")));
        (!messages.is_empty()).then(|| anyhow!(messages.join("; ")))
    }

    /// A single error keeps its type, which decides the exit status.
    pub fn result(mut self) -> Result<()> {
        if self.0.len() == 1 { self.0.pop() } else { self.combined() }.map_or(Ok(()), Err)
    }
}

/// Writes every output, whatever becomes of those before it, and fails if any did.
pub fn write_each<T>(
    outputs: impl IntoIterator<Item = T>,
    mut write: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let mut failures = Failures::default();
    for output in outputs {
        failures.note(write(output));
    }
    failures.result()
}

/// Whether the reader of an output has had enough, as `head` does.
pub fn is_closed_pipe(error: &Error) -> bool {
    error.chain().any(|cause| {
        let kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
        let kind = kind.or_else(|| cause.downcast_ref::<serde_json::Error>()?.io_error_kind());
        kind == Some(io::ErrorKind::BrokenPipe)
    })
}
