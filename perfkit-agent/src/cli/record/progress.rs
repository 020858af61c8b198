//! The line that shows a recording's progress on a terminal.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use crate::capture::Tally;

/// Dropping it erases the line.
pub struct Progress;

impl Progress {
    pub fn show(elapsed: Option<Duration>, tally: &Tally) {
        draw(&match elapsed {
            None => "perfkit: waiting for the delay to end".to_owned(),
            Some(time) => {
                let (seconds, samples, lost) =
                    (time.as_secs_f64(), tally.samples, tally.all_lost());
                format!("perfkit: {seconds:.1}s, {samples} samples, {lost} lost (Ctrl-C ends)")
            }
        });
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        draw("");
    }
}

/// The cursor goes back to the start, so that a launched command's output overwrites the line.
fn draw(line: &str) {
    let mut stderr = std::io::stderr();
    if stderr.is_terminal() && log::log_enabled!(log::Level::Info) {
        let _ = stderr.write_all(format!("\r\x1b[K{line}\r").as_bytes());
    }
}
